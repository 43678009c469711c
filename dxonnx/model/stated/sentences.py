"""What the files of sentence-transformers state: how a text is fed, and how it is pooled."""

import base64
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from dxonnx.core.config import relative_path
from dxonnx.core.errors import ModelError
from dxonnx.model.stated_files import SideFile, read_json, side_file
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.embedding import ACTIVATIONS, Module

NORMALIZE = "normalize"
# The flags of older files, in the order in which their vectors are joined.
_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def feeding_keys(file: SideFile) -> Json:
    """Of sentence_bert_config.json."""
    keys = {"max_length": file.get("max_seq_length"), "lowercase": file.get("do_lower_case")}
    return {key: value for key, value in keys.items() if value}


def prompt_keys(file: SideFile) -> Json:
    """Of config_sentence_transformers.json. `encode` uses no prompt but the default one."""
    name = file.get("default_prompt_name")
    return {"prompt": file.get("prompts")[name]} if name else {}


def pooling_file(model: Path) -> SideFile:
    listed = side_file(model, "modules.json")
    for module in listed.data if isinstance(listed.data, list) else ():
        if isinstance(module, dict) and str(module.get("type")).endswith(".Pooling"):
            return read_json(listed.path.parent / str(module.get("path")) / "config.json")
    return side_file(model, "1_Pooling/config.json")


def pooling_keys(file: SideFile) -> Json:
    flagged = [mode for flag, mode in _FLAGS.items() if file.get(f"pooling_mode_{flag}")]
    modes = file.get("pooling_mode") or flagged or "mean"
    keys = {"pooling": modes[0] if isinstance(modes, list) and len(modes) == 1 else modes}
    return keys if file.get("include_prompt", True) else keys | {"pool_prompt": False}


def module_keys(file: SideFile, model: Path) -> Json:
    """Of modules.json: what follows the pooling."""
    modules = []
    for module in file.data:
        kind = _kind(module)
        if kind == "Dense":
            folder = file.path.parent / module["path"]
            modules.append(relative_path(folder, model.parent) or str(folder))
        elif kind == "Normalize":
            modules.append(NORMALIZE)
        elif kind not in ("Transformer", "Pooling", "Dropout"):
            raise file.refusal(
                f"it lists the module {module['type']!r:.80}", "`modules = []`, to leave it out,"
            )
    return {"modules": modules}


def _kind(module: Json) -> str:
    package, _, name = module["type"].rpartition(".")
    return name if package.startswith("sentence_transformers") else module["type"]


def read_module(name: str, model: Path, width: int) -> Module:
    """An item of `modules`, with its weights. It is given vectors of `width` numbers."""
    if name == NORMALIZE:
        return NORMALIZE, width, ""
    folder = model.parent / name
    config, path = read_json(folder / "config.json"), folder / "model.safetensors"
    activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
    keys = "`modules = []`, to leave it out,"
    if activation not in ACTIVATIONS:
        raise config.refusal(f"its activation is {activation!r:.40}", keys)
    reads = config.get("module_input_name", "sentence_embedding")
    if config.get("use_residual") or reads != "sentence_embedding":
        raise config.refusal("it has a residual, or acts on something other than the pooling", keys)
    import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 in which many of these are saved)

    try:
        tensors = load_file(path)
        weight = tensors["linear.weight"].astype(np.float32)
        bias = tensors.get("linear.bias", np.zeros(len(weight))).astype(np.float32)
        table = np.vstack([weight.T, bias]).astype("<f4")
    except (OSError, SafetensorError, ValueError, LookupError, TypeError):
        raise ModelError(
            f"{path}: the weights of this Dense module are not there, or cannot be read. Saving "
            "the model again with sentence-transformers writes them."
        ) from None
    if len(table) != width + 1:
        raise ModelError(f"{path}: takes {len(table) - 1} numbers, but the pooling gives {width}.")
    return activation, len(weight), base64.b64encode(table.tobytes()).decode()
