"""bundle.json: how one model was fed and read, and nothing else of run.json."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import PureWindowsPath
from typing import Any

from dxonnx.core.space import Space
from dxonnx.kinds.registry import make_oracle, recognisers
from dxonnx.portable.arrays import Json
from dxonnx.store.manifest import HeadEntry, Manifest
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share.unread import Unread

Categories = Mapping[int, Collection[int]]  # by column, the codes that the shared rows hold

# What runners read. A key that is not listed stays at home.
_OF_THE_MODEL = ("name", "sha256", "runtime", "provider")
_OF_ITS_SETTINGS = ("optimization", "exact_int8", "fixed_inputs", "provider", "input_shapes")
_OF_CUDA = ("use_tf32", "cudnn_conv_algo_search")
_OF_AN_ARRAY = ("name", "shape", "dtype")  # and not the bounds of the seeds' values

_ABSOLUTE = re.compile(r"/|\\\\|[A-Za-z]:[\\/]")
_PLACE = re.compile(r"[/\\]|(dir|path|file)\w*=", re.IGNORECASE)  # an option such as a cache's
# These keys hold a graph's own names, which may look like paths: "/head/Gemm_output_0".
_GRAPH_NAMES = ("input", "name", "prompt")


def describe_run(folder: RunFolder, at: int, names: list[list[str]], used: Categories) -> Json:
    """In the form of run.json, so that the same code runs both. `names` are each head's classes."""
    run, model = folder.manifest, folder.manifest.models[at]
    steps = _without_paths(model.preprocess)
    if steps["encoder"] == "columns":
        steps["inputs"] = [
            each | {"blocks": [_with_categories(block, used) for block in each["blocks"]]}
            for each in steps["inputs"]
        ]
    settings = _only(run.settings["models"][at], _OF_ITS_SETTINGS)
    if options := run.settings["models"][at].get("provider_options"):
        settings["provider_options"] = {
            key: value for key, value in options.items() if not _PLACE.search(f"{key}={value}")
        }
    return {
        "models": [_only(vars(model), _OF_THE_MODEL) | {"preprocess": steps}],
        "settings": {"models": [settings]},
        "environment": {"cuda_options": _only(run.environment.get("cuda_options") or {}, _OF_CUDA)},
        "space": _for_files(folder.space, Unread(folder, at), used),
        "heads": [
            {
                "oracle": {"kind": head.rule.kind} | asdict(make_oracle(head.rule)),
                "class_names": own,
                "decoders": [head.decoders[at]],
            }
            for head, own in zip(heads_of(run, at), names, strict=True)
        ],
    }


def heads_of(run: Manifest, at: int) -> list[HeadEntry]:
    """Those that the model has."""
    return [head for head in run.heads if head.outputs[at]]


def class_names(head: HeadEntry, at: int) -> tuple[list[str], bool]:
    """The names to call classes by, and whether they are the model's own. They are never those
    that only another model carries."""
    carried = [
        list(recognisers()[each["answer"]].decoder_type.from_json(each).class_names)
        for each in head.decoders
    ]
    if carried[at] or head.class_names in carried:
        return carried[at], True
    return head.class_names, False


def _only(table: Mapping[str, Any], keys: Collection[str]) -> Json:
    return {key: table[key] for key in keys if table.get(key) is not None}


def _without_paths(value: Any, key: str = "") -> Any:
    """A file that an encoder reads is named after its key, and is looked for beside the model."""
    if key.endswith("relative_path"):
        return None
    if isinstance(value, dict):
        return {name: _without_paths(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_paths(each, key) if key != "blocks" else each for each in value]
    if isinstance(value, str) and key not in _GRAPH_NAMES and _ABSOLUTE.match(value):
        return key + PureWindowsPath(value).suffix
    return value


def _with_categories(block: Json, used: Categories) -> Json:
    """A table has a row for each category of the seeds, and a last one for an empty cell."""
    if "column" not in block:
        return block
    key = "places" if "places" in block else "table"
    return block | {key: [block[key][code] for code in (*sorted(used[block["column"]]), -1)]}


class _Watched(dict[str, Any]):
    """Remembers the keys that were asked for."""

    def __init__(self, whole: Json) -> None:
        super().__init__(whole)
        self.asked: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self.asked.setdefault(key, super().__getitem__(key))

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default


def _for_files(space: Space, unread: Unread, used: Categories) -> Json:
    """Only what its file format asks for, which leaves out the statistics of any kind of seeds."""
    watched = _Watched(unread.renamed(space.to_json()))
    space.file_format(watched)
    asked = watched.asked
    if "whole" in asked:  # it only steers how numbers are written
        asked["whole"] = False
    if "parts" in asked:
        asked["parts"] = [_only(part, _OF_AN_ARRAY) for part in asked["parts"]]
    if "categories" in asked:
        asked["categories"] = [
            [at, [words[code] for code in sorted(used[at])]] for at, words in asked["categories"]
        ]
    return asked
