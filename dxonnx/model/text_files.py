"""The files that Hugging Face keeps beside a text model, and whether a model takes text."""

import json
import os
import re
from pathlib import Path
from typing import Any

from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.portable.arrays import Json

TOKENIZER = "tokenizer.json"
_IDS_NAME = re.compile(r"(^|[^a-z])((input|token)_?(word_)?ids|tokens)($|[^a-z])", re.IGNORECASE)
_LARGEST_SETTINGS = 2**24  # bytes


def beside(model: Path, name: str) -> Path | None:
    """A file in a model's folder, or else one folder up, as where models lie in `onnx/`."""
    folder = model.absolute().parent
    above = folder.resolve().parent
    return next(filter(os.path.isfile, (folder / name, above / name)), None)


def settings_in(path: Path | None) -> Json:
    """The object in a JSON file. These files are optional, so an unreadable one says nothing."""
    try:
        if path is None or not path.is_file() or path.stat().st_size > _LARGEST_SETTINGS:
            return {}
        data: Any = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def tokenizer_path(config: ModelConfig) -> Path | None:
    return config.tokenizer or beside(config.path, TOKENIZER)


def could_be_ids(spec: InputSpec) -> bool:
    return spec.dtype.kind in "iu" and spec.dtype.itemsize >= 4 and len(spec.shape) <= 2


def is_named_as_ids(name: str) -> bool:
    return _IDS_NAME.search(str(name)) is not None


def takes_text(config: ModelConfig, spec: InputSpec) -> bool:
    """Whether a model's main input is token ids, by its tokenizer or by the input's name."""
    if config.tokenizer is not None:
        return True
    return could_be_ids(spec) and (is_named_as_ids(spec.name) or bool(tokenizer_path(config)))


def configured_names(model: Path) -> tuple[str, ...]:
    """The class names in config.json. LABEL_0, LABEL_1 and so on are no names."""
    numbered = settings_in(beside(model, "config.json")).get("id2label")
    if not isinstance(numbered, dict):
        return ()
    names = [numbered.get(str(number)) for number in range(len(numbered))]
    texts = [name for name in names if isinstance(name, str) and name]
    if len(texts) != len(names) or all(re.fullmatch(r"LABEL_\d+", text) for text in texts):
        return ()
    return tuple(text.encode(errors="replace").decode() for text in texts)


def is_token_classifier(model: Path) -> bool:
    """Whether config.json names an architecture such as BertForTokenClassification."""
    architectures = settings_in(beside(model, "config.json")).get("architectures")
    return "ForTokenClassification" in str(architectures)


def configured_pooling(model: Path) -> str | None:
    """The pooling that a sentence-transformers folder states, if it is one that is offered."""
    settings = settings_in(beside(model, "1_Pooling/config.json"))
    if settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls":
        return "cls"
    is_mean = settings.get("pooling_mode_mean_tokens") or settings.get("pooling_mode") == "mean"
    return "mean" if is_mean else None
