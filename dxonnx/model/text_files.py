"""Where a text model's tokenizer lies, and whether a model takes text."""

import re
from pathlib import Path

from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.model.stated_files import beside, transformers_config

TOKENIZER = "tokenizer.json"
_IDS_NAME = re.compile(r"(^|[^a-z])((input|token)_?(word_)?ids|tokens)($|[^a-z])", re.IGNORECASE)


def tokenizer_path(config: ModelConfig) -> Path | None:
    return config.tokenizer or beside(config.path, TOKENIZER)


def could_be_ids(spec: InputSpec) -> bool:
    return spec.dtype.kind in "iu" and spec.dtype.itemsize >= 4 and len(spec.shape) <= 2


def is_named_as_ids(name: str) -> bool:
    return _IDS_NAME.search(str(name)) is not None


def takes_text(config: ModelConfig, spec: InputSpec) -> bool:
    """Whether a model's main input is token ids, by its tokenizer or by the input's name."""
    if config.tokenizer is not None or spec.takes_sentences:
        return True
    return could_be_ids(spec) and (is_named_as_ids(spec.name) or bool(tokenizer_path(config)))


def is_token_classifier(model: Path) -> bool:
    """Whether config.json names an architecture such as BertForTokenClassification."""
    architectures = transformers_config(model).get("architectures")
    return "ForTokenClassification" in str(architectures)
