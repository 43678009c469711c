"""What a file's metadata says about its classes, its images and its columns."""

import ast
import json
from dataclasses import replace
from typing import Any

from dxonnx.backends.base import Backend
from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec

_NAME_KEYS = ("names", "class_names", "classes", "labels", "class_labels", "id2label", "categories")
_SIZE_KEYS = ("imgsz", "img_size", "image_size")
_COLUMN_KEYS = (
    *("feature_names", "feature_names_in", "feature_names_in_", "feature_name", "features"),
    *("input_features", "feature_columns", "feature_order", "columns", "column_names"),
)
_LONGEST_TEXT = 2**21
_LONGEST_SIDE = 4096


def stated_names(file: Backend, config: ModelConfig, fewest: int = 2) -> tuple[str, ...]:
    """Those that the user gave, or else the graph's own, or else those that its entry has taken
    from a file beside it or from the reference."""
    if config.class_names is not None and "class_names" not in (config.sources or {}):
        return config.class_names
    return _carried_names(file, _NAME_KEYS, fewest) or config.class_names or ()


def stated_columns(file: Backend) -> tuple[str, ...]:
    """The names of the values in a flat row."""
    return _carried_names(file, _COLUMN_KEYS, 2)


def _carried_names(file: Backend, keys: tuple[str, ...], fewest: int) -> tuple[str, ...]:
    """The names of items 0, 1, 2, ..., from a list, a numbered dictionary or plain text."""
    for names in _entries(file, keys):
        if isinstance(names, str):
            names = [name.strip() for name in names.strip().split("\n" if "\n" in names else ",")]
        elif isinstance(names, dict):
            by_number = {str(number): name for number, name in names.items()}
            names = [by_number.get(str(number)) for number in range(len(names))]
        if isinstance(names, list | tuple) and len(names) >= fewest:
            texts = [str(name) for name in names if isinstance(name, str | int) and name != ""]
            if len(texts) == len(names):
                return tuple(text.encode(errors="replace").decode() for text in texts)
    return ()


def stated_size(file: Backend, config: ModelConfig, spec: InputSpec) -> tuple[int, int] | None:
    """The height and width that the metadata gives, where the graph and the config give none."""
    if _open_axes(spec) is None or config.resize or config.crop or config.preset:
        return None
    for size in _entries(file, _SIZE_KEYS):
        sides = size if isinstance(size, list | tuple) else [size]
        if len(sides) in (1, 2) and all(type(s) is int and 0 < s <= _LONGEST_SIDE for s in sides):
            return sides[0], sides[-1]
    return None


def with_stated_size(file: Backend, config: ModelConfig, spec: InputSpec) -> InputSpec:
    size, first = stated_size(file, config, spec), _open_axes(spec)
    if size is None or first is None:
        return spec
    return replace(spec, shape=(*spec.shape[:first], *size, *spec.shape[first + 2 :]))


def _open_axes(spec: InputSpec) -> int | None:
    """Where the height and width start, in a batch of images that leaves both open."""
    shape = tuple(spec.shape)
    if len(shape) != 4:
        return None
    return 2 if shape[2:] == (None, None) else 1 if shape[1:3] == (None, None) else None


def _entries(file: Backend, keys: tuple[str, ...]) -> list[Any]:
    found = file.metadata
    return [_parsed(found[key]) for key in keys if 0 < len(found.get(key, "")) < _LONGEST_TEXT]


def _parsed(text: str) -> Any:
    for parse in json.loads, ast.literal_eval:
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None if text.lstrip()[:1] in "[{(" else text
