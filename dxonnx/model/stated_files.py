"""Find a model's graph in its folder, and read the JSON files that go with it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Json
from dxonnx.portable.identify import is_saved_model

GRAPHS = (".onnx", ".ort")
_MAIN_FILES: tuple[str, ...] = ("config.json", "preprocessor_config.json", "processor_config.json")
_MAIN_FILES += ("tokenizer.json", "modules.json", "1_Pooling/config.json")
_LARGEST = 2**24  # bytes; the names of ImageNet's 21,000 classes take a tenth of it


@dataclass(frozen=True)
class SideFile:
    """A JSON file of a model. One that is not there has no `data`."""

    path: Path
    data: Any

    def __bool__(self) -> bool:
        return bool(self.data)

    def get(self, key: str, default: Any = None) -> Any:
        """The libraries write null for a setting that keeps its default."""
        value = self.data.get(key) if isinstance(self.data, dict) else None
        return default if value is None else value

    def refusal(self, cause: str, keys: str) -> ModelError:
        return ModelError(
            f"{self.path}: {cause}, which dxonnx cannot follow. Give the model {keys} in its "
            "[[models]] entry."
        )


def read_json(path: Path) -> SideFile:
    """A damaged file is refused, since what it states could change a verdict."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises where a folder is unreadable)
        return SideFile(path, None)
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError("it is too large")
        return SideFile(path, json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(
            f"{path}: goes with a model, but cannot be read as JSON: {error!s:.120}. Mend it, or "
            "move it away."
        ) from None


def beside(model: Path, name: str) -> Path | None:
    """A file in a model's folder, or else one folder up, as where models lie in `onnx/`."""
    folder = model.absolute().parent
    above = folder.resolve().parent
    return next(filter(os.path.isfile, (folder / name, above / name)), None)


def share_files(first: Path, second: Path) -> bool:
    """Whether the same files, if any, go with two graphs."""
    pairs = ((beside(first, name), beside(second, name)) for name in _MAIN_FILES)
    return all(one.samefile(other) if one and other else one == other for one, other in pairs)


def side_file(model: Path, name: str) -> SideFile:
    """The JSON file of this name that goes with the graph at `model`."""
    path = beside(model, name)
    return read_json(path) if path else SideFile(model.parent / name, None)


def transformers_config(model: Path) -> SideFile:
    """Many programs have a config.json, so one that shows no sign of a model says nothing."""
    file = side_file(model, "config.json")
    signs = "architectures", "model_type", "id2label", "pretrained_cfg", "max_position_embeddings"
    return file if any(file.get(key) for key in signs) else SideFile(file.path, None)


def with_graph(entry: ModelConfig) -> ModelConfig:
    """An entry whose path is a folder gets the one graph in it, and the folder's name."""
    folder = entry.path
    if not os.path.isdir(folder) or is_saved_model(folder):  # noqa: PTH112
        return entry
    found = [*folder.glob("*"), *folder.glob("onnx/*")]
    graphs = sorted(p for p in found if p.suffix.lower() in GRAPHS and not p.name.startswith("."))
    if not graphs:
        raise ModelError(
            f"{folder}: is a folder with no ONNX file in it or in its onnx/. Export the model "
            "into it, with dxonnx export or its library's own exporter."
        )
    if graphs[1:]:
        raise ModelError(
            f"{folder}: holds {len(graphs)} graphs. Name the one that is meant:\n"
            + "\n".join(f"  {graph}" for graph in graphs)
        )
    update: Json = {"path": graphs[0], "name": entry.name or folder.resolve().name}
    return entry.model_copy(update=update)
