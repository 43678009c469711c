"""Work out the steps of a generator's encoder from its inputs and the files beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.bindings.encoders.tokenizer import load_tokenizer
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.core.layout import InputSpec, show_shape
from dxonnx.inputs.text.encoding import for_text, least_stated, special_token
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.stated.entry import LONGEST_TEXT
from dxonnx.model.stated_files import SideFile, read_json, side_file, transformers_config
from dxonnx.portable.arrays import Json

_CACHE, _SWITCH = re.compile(r"past(?!.*(length|len)$)"), "use_cache_branch"
_OF_ENCODER = re.compile(r"^encoder_(hidden|outputs?|attention)|^decoder_input|^past.*(enc|cross)")
_ARCHITECTURE = re.compile(r"ForCausalLM|LMHeadModel")
_SPECIAL = ("bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token")
_SHORTEST = 3  # tokens of a fixed length; a graph that takes fewer is one step of a generator


def is_generator(config: ModelConfig, inputs: Sequence[InputSpec]) -> bool:
    """By its cache, its entry or its config.json. Raises ModelError for an encoder-decoder."""
    if taken := [spec.name for spec in inputs if _OF_ENCODER.search(str(spec.name))]:
        raise ModelError(
            f"{config.path}: is an encoder-decoder, or the decoder of one: it takes {taken[0]!r}. "
            "Only decoder-only generators can be driven. An encoder's own file can be compared."
        )
    if config.task or config.pooling:
        return config.task == "generation"
    architectures = str(_model_config(config).get("architectures"))
    return any(map(_is_cache, inputs)) or _ARCHITECTURE.search(architectures) is not None


def for_prompts(config: ModelConfig, inputs: Sequence[InputSpec], space: TextSpace) -> Prompts:
    fed = [spec for spec in inputs if not _is_cache(spec) and spec.name != _SWITCH]
    caches = list(filter(_is_cache, inputs))
    _refuse_fixed(config, fed, caches)
    steps = for_text(config, fed, space).steps
    path = Path(steps["tokenizer"])
    tokenizer, own = load_tokenizer(path)[0], read_json(path.with_name("tokenizer_config.json"))
    model = _model_config(config)
    genai = side_file(config.path, "genai_config.json")
    genai = SideFile(genai.path, genai.get("model"))
    special = {key: token for key in _SPECIAL if (token := special_token(own, key))}
    context = _context(steps["length"], model, genai, own)
    steps |= {
        "context": context,
        "max_length": min(config.max_length or context, context),
        "truncation": "left",
        "padding": "right",  # to a fixed length: no token sees those after it
        "cache": {
            spec.name: {"shape": _empty(config, spec, model, genai), "dtype": spec.dtype.name}
            for spec in caches
        },
        "cache_switch": next((spec.name for spec in inputs if spec.name == _SWITCH), None),
        "chat_template": _template(path, own),
        "special_tokens": special,
        "end_ids": _end_ids(model, genai)
        or [at for at in [tokenizer.token_to_id(special.get("eos_token", ""))] if at is not None],
    }
    return Prompts(steps, tokenizer)


def _model_config(config: ModelConfig) -> SideFile:
    """A model that is code has no folder but its tokenizer's."""
    return transformers_config(config.path) or transformers_config(config.tokenizer or config.path)


def _is_cache(spec: InputSpec) -> bool:
    return spec.dtype.kind == "f" and _CACHE.match(str(spec.name)) is not None


def _refuse_fixed(
    config: ModelConfig, fed: Sequence[InputSpec], caches: Sequence[InputSpec]
) -> None:
    for spec in (each for each in fed if len(each.shape) == 2 and each.shape[1]):
        if caches and (spec.shape[1] or 0) < _SHORTEST:
            raise ModelError(
                f"{config.path}: takes one token at a time, so it cannot read a prompt. Give the "
                "graph that does both, such as model.onnx or decoder_model_merged.onnx."
            )
        if caches:
            raise ModelError(
                f"{config.path}: has a cache, and a fixed length in {spec.name!r}. Only a cache "
                "that grows can be driven, so export it with open lengths."
            )
    for spec in (each for each in fed if len(each.shape) == 2 and (each.shape[0] or 1) > 1):
        raise ModelError(
            f"{config.path}: takes {spec.shape[0]} prompts at a time. Export a generator with an "
            "open batch, or a batch of 1."
        )


def _empty(config: ModelConfig, spec: InputSpec, model: SideFile, genai: SideFile) -> list[int]:
    """The shape of one row of a cache before the first call."""
    sides = list(spec.shape[1:])
    if len(sides) == 3 and sides[1:] == [None, None]:  # onnxruntime-genai leaves the size open
        decoder = SideFile(genai.path, genai.get("decoder"))
        sides[2] = decoder.get("head_size") or model.get("head_dim")
    if sides.count(None) != 1 or spec.shape[0] not in (None, 1):
        raise ModelError(
            f"{config.path}: its cache {spec.name!r} has the shape {show_shape(spec.shape)}. Only "
            "a cache that has the batch first and grows along one open axis can be driven."
        )
    return [side or 0 for side in sides]


def _context(fixed: int | None, model: SideFile, genai: SideFile, own: SideFile) -> int:
    """How many tokens the model can see. A tokenizer's limit counts where no other is stated."""
    keys = "max_position_embeddings", "n_positions", "max_seq_len"
    stated = least_stated([genai.get("context_length"), *map(model.get, keys)])
    if fixed:
        return min(fixed, stated or fixed)
    return stated or least_stated([own.get("model_max_length")]) or LONGEST_TEXT


def _template(tokenizer: Path, own: SideFile) -> str:
    path = tokenizer.with_name("chat_template.jinja")
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        stated = own.get("chat_template")
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read: {error!s:.120}.") from None
    if isinstance(stated, list):
        named: list[Json] = [each for each in stated if isinstance(each, dict)]
        stated = next((e.get("template") for e in named if e.get("name") == "default"), None)
    return stated if isinstance(stated, str) else ""


def _end_ids(model: SideFile, genai: SideFile) -> list[int]:
    for file in (side_file(model.path, "generation_config.json"), genai, model):
        stated = file.get("eos_token_id")
        given = stated if isinstance(stated, list) else [stated]
        if ids := [each for each in given if type(each) is int]:
            return ids
    return []
