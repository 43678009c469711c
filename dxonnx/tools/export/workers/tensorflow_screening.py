"""Find what would run code or touch files in a Keras file or a SavedModel, before loading it."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
from tensorflow.core.protobuf import saved_model_pb2

# Keras's own safe mode came late to .h5 files, so it is not relied on.
_CODE_LAYERS = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer"}
_KERAS_MODULES = {"keras", "keras_hub", "keras_cv", "keras_nlp"}
_FILE_OPERATORS = {
    *("ReadFile", "WriteFile", "MatchingFiles", "ImmutableConst", "PrintV2"),
    *("Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "SaveDataset", "SaveDatasetV2"),
    *("DatasetToTFRecord", "CreateSummaryFileWriter", "DebugIdentityV2", "DebugIdentityV3"),
    *("PyFunc", "PyFuncStateless", "EagerPyFunc"),
}


def keras_config(file: str) -> Any:
    """The description of the network, or `None` if the file holds only weights."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.read("config.json"))
    with h5py.File(file, "r") as store:
        return json.loads(store.attrs.get("model_config", "null"))


def keras_hazards(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind, module = str(config.get("class_name")), config.get("module")
        if kind in _CODE_LAYERS:
            yield f"its {kind} layer runs code from the file"
        if isinstance(module, str) and module.partition(".")[0] not in _KERAS_MODULES:
            is_activation = module == "builtins" and kind == "function"  # looked up by name only
            if not is_activation:
                yield f"it would import the module {module!r}"
        config = list(config.values())
    if isinstance(config, list):
        for inner in config:
            yield from keras_hazards(inner)


def saved_model_hazards(folder: str) -> Iterator[str]:
    saved = saved_model_pb2.SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())
    for graph in saved.meta_graphs:
        for node in _reachable(graph):
            if node.op in _FILE_OPERATORS:
                yield f"its {node.op} operator can touch files or run code"


def _reachable(graph: Any) -> Iterator[Any]:
    """The nodes that loading or calling can run. The saver in every SavedModel is not one."""
    nodes = {node.name: node for node in graph.graph_def.node}
    functions = {each.signature.name: each for each in graph.graph_def.library.function}
    roots = [graph.saver_def.restore_op_name]
    roots += [out.name for each in graph.signature_def.values() for out in each.outputs.values()]
    roots += [name for each in graph.collection_def.values() for name in each.node_list.value]
    pending = [(False, name) for name in roots]
    pending += [(True, name) for name in graph.object_graph_def.concrete_functions]
    seen = set()
    while pending:
        is_function, name = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if is_function:
            found = list(functions[name].node_def) if name in functions else []
        else:
            name = name.lstrip("^").partition(":")[0]
            found = [nodes[name]] if name in nodes else []
            pending += [(False, source) for node in found for source in node.input]
        for node in found:
            yield node
            pending.append((True, node.op))
            for attribute in node.attr.values():
                pending += [(True, each.name) for each in (attribute.func, *attribute.list.func)]
