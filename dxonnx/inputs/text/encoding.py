"""Work out the steps of the tokenizer encoder from a model's entry, its inputs and its files."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.bindings.encoders.tokenizer import Tokenizer, load_tokenizer
from dxonnx.core.config import ModelConfig, relative_path
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.layout import InputSpec, is_mask, listing, show_shape
from dxonnx.inputs.base.affine_steps import IMAGE_KEYS
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.stated.entry import LONGEST_TEXT
from dxonnx.model.stated_files import SideFile, read_json, transformers_config
from dxonnx.model.text_files import TOKENIZER, could_be_ids, is_named_as_ids, tokenizer_path
from dxonnx.portable.arrays import Json

NUMERIC_KEYS = (*IMAGE_KEYS, "divide", "mean", "std", "layout")
_ROLES = {"types": "type|segment", "positions": "position|pos_ids", "length": r"length|(^|_)lens?$"}
_USUAL_LENGTH = 512  # tokens, where no file states a limit
# The keys of tokenizer_config.json that transformers lays over BERT's normaliser, by its names.
_NORMALISER = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# The families in transformers whose positions start after the id of the padding token.
_COUNTS_FROM_PADDING = re.compile(
    r"roberta|camembert|mpnet|longformer|data2vec.?text|layoutlmv3|markuplm|^(ibert|luke|xmod|lilt)"
    r"|^(esm|clap|bridgetower|altclip|bertweet|phobert)"
)


def for_text(config: ModelConfig, inputs: Sequence[InputSpec], space: TextSpace) -> Tokenizer:
    if given := [key for key in NUMERIC_KEYS if getattr(config, key) is not None]:
        raise ConfigError(f"{config.path}: `{given[0]}` does not apply to a model that takes text.")
    roles = _roles(config, inputs)
    path = tokenizer_path(config)
    if path is None:
        raise ModelError(
            f"{config.path}: takes token ids, but no {TOKENIZER} lies beside it or one folder up. "
            "Put the model's own there, or name it as `tokenizer` in its [[models]] entry. In "
            "Python, transformers.AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER) "
            "makes one from a vocab.txt."
        )
    try:
        tokenizer, digest = load_tokenizer(path)
    except ValueError as cause:
        raise ModelError(f"{cause}.") from None
    own = read_json(path.with_name("tokenizer_config.json"))
    model = transformers_config(config.path) or transformers_config(path)
    padding, truncation = tokenizer.padding or {}, tokenizer.truncation or {}
    pad_id = _pad_id(tokenizer, own, model)
    first_position = _first_position(tokenizer, own, model, pad_id)
    sequences = [spec for spec in inputs if roles[spec.name] != "length"]
    length = next((spec.shape[-1] for spec in sequences if spec.shape and spec.shape[-1]), None)
    if length is not None and length <= tokenizer.num_special_tokens_to_add(space.is_paired):
        raise ModelError(
            f"{config.path}: takes {length} token ids at a time, which leaves no room for a text. "
            "Export it with a longer or an open length."
        )
    steps: Json = {
        "tokenizer": str(path.absolute()),
        "relative_path": relative_path(path, config.path.parent),
        "sha256": digest,
        "inputs": {
            each.name: {"role": roles[each.name], "dtype": each.dtype.name} for each in inputs
        },
        "batched": len(sequences[0].shape) != 1,
        "length": length,
        "max_length": _max_length(config, length, truncation, own, model, first_position),
        "truncation": _side(own.get("truncation_side") or truncation.get("direction")),
        "padding": _side(own.get("padding_side") or padding.get("direction")),
        "pad_id": pad_id,
        "first_position": first_position,
    }
    steps |= {key: value for key in ("prompt", "lowercase") if (value := getattr(config, key))}
    if space.is_paired:
        steps["pairs"] = True
    if normaliser := _normaliser(tokenizer, own):
        steps["normaliser"] = normaliser
    return Tokenizer(steps, tokenizer)


def _roles(config: ModelConfig, inputs: Sequence[InputSpec]) -> dict[str, str]:
    """What each input takes, by its name. The one that its name leaves open takes the ids."""
    roles = {
        spec.name: "ids" if spec.name == config.input else _role(spec, inputs) for spec in inputs
    }
    unknown = [spec for spec in inputs if roles[spec.name] == "ids"]
    unknown.sort(key=lambda spec: (spec.name != config.input, not is_named_as_ids(spec.name)))
    # Keras takes ids as floats, which only a tokenizer in the entry can vouch for.
    takes_floats = config.tokenizer and any(each.dtype == np.float32 for each in unknown[:1])
    if not unknown or len(unknown[0].shape) > 2 or not (could_be_ids(unknown[0]) or takes_floats):
        spec = (unknown or inputs)[0]
        raise ModelError(
            f"{config.path}: cannot take text: its input {spec.name!r} is {spec.dtype.name} of "
            f"shape {show_shape(spec.shape)}, and token ids are whole numbers, [batch, length]."
        )
    others = unknown[1:] + [each for each in inputs if len(each.shape) > 2 and each not in unknown]
    if others:
        raise ConfigError(
            f"{config.path}: a tokenizer gives ids, a mask, type ids, positions and a length, "
            f"but it also takes {listing([each.name for each in others])}. Give such inputs a "
            "value under fixed_inputs in its [[models]] entry, and name the one for the ids as "
            "`input`."
        )
    return roles


def _role(spec: InputSpec, inputs: Sequence[InputSpec]) -> str:
    name = str(spec.name).lower()
    if is_mask(name):
        # PyTorch's padding mask is true at the padding, but that of Keras at the tokens.
        is_keras = any(each.name == "token_ids" for each in inputs)
        return "padding" if "pad" in name and not is_keras else "mask"
    role = next((role for role, pattern in _ROLES.items() if re.search(pattern, name)), "ids")
    return "ids" if role == "length" and len(spec.shape) > 1 else role


def _side(stated: Any) -> str:
    return "left" if stated == "left" else "right"


def _pad_id(tokenizer: Any, own: SideFile, model: SideFile) -> int:
    if tokenizer.padding:
        return tokenizer.padding["pad_id"]
    tokens = special_token(own, "pad_token"), "[PAD]", "<pad>"
    ids = [tokenizer.token_to_id(each) for each in tokens if each]
    ids.insert(len(ids) - 2, model.get("pad_token_id"))
    return next((each for each in ids if type(each) is int and 0 <= each < 2**31), 0)


def _first_position(tokenizer: Any, own: SideFile, model: SideFile, pad_id: int) -> int:
    """By the family that config.json names, or else by the tokenizer that such families use."""
    architectures = model.get("architectures")
    first = architectures[0] if isinstance(architectures, list) and architectures else None
    family = str(model.get("model_type") or first or own.get("tokenizer_class") or "").lower()
    if family and "pretrained" not in family:
        is_offset = _COUNTS_FROM_PADDING.search(family) is not None
    else:  # fairseq, from which they all descend, gives these tokens the first ids
        is_offset = [tokenizer.token_to_id(each) for each in ("<s>", "<pad>", "</s>")] == [0, 1, 2]
    stated = (model.get("pad_token_id"), tokenizer.token_to_id("<pad>"), pad_id)
    return 1 + next(each for each in stated if type(each) is int and each >= 0) if is_offset else 0


def _normaliser(tokenizer: Any, own: SideFile) -> Json:
    """Where tokenizer_config.json and the tokenizer differ."""
    if type(tokenizer.normalizer).__name__ != "BertNormalizer":
        return {}
    stated = {name: own.get(key) for key, name in _NORMALISER.items()}
    return {
        name: value
        for name, value in stated.items()
        if isinstance(value, bool) and value != getattr(tokenizer.normalizer, name)
    }


def _max_length(
    config: ModelConfig,
    fixed: int | None,
    truncation: Json,
    own: SideFile,
    model: SideFile,
    first_position: int,
) -> int:
    """The least of the stated limits. A saved truncation is only that of the tokenizer's last call,
    which transformers replaces, so it counts only where nothing else is stated."""
    if fixed:
        return min(fixed, config.max_length or fixed)
    positions = model.get("max_position_embeddings", model.get("n_positions"))
    limits = [config.max_length or own.get("model_max_length")]
    limits += [positions - first_position] if type(positions) is int else []
    return least_stated(limits) or least_stated([truncation.get("max_length")]) or _USUAL_LENGTH


def least_stated(limits: Sequence[Any]) -> int | None:
    """Of some counts of tokens. A file may state a huge one to say that it knows none."""
    return min((n for n in limits if type(n) is int and 2 < n <= LONGEST_TEXT), default=None)


def special_token(own: SideFile, key: str) -> str:
    token = own.get(key)
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""
