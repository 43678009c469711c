"""A TensorFlow SavedModel, which is screened for operators that touch files or run code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from ...portable.guards import Refusal, refuse_any, step
from .base import About, Declared, Loaded, by_keyword, to_numpy

_FILE_OPERATORS = {
    *("ReadFile", "WriteFile", "MatchingFiles", "ImmutableConst", "PrintV2"),
    *("Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "SaveDataset", "SaveDatasetV2"),
    *("DatasetToTFRecord", "CreateSummaryFileWriter", "DebugIdentityV2", "DebugIdentityV3"),
    *("PyFunc", "PyFuncStateless", "EagerPyFunc"),
}


class SavedModel(Loaded):
    def __init__(self, folder: str, trust: bool) -> None:
        with step("TensorFlow cannot read it"):
            refuse_any(_hazards(folder), trust)
            self._loaded = tf.saved_model.load(folder, tags=["serve"])  # it owns the variables
        self.keys = keys = [key for key in self._loaded.signatures if not key.startswith("_")]
        if not keys:
            raise Refusal(
                "has no serving signature. Save it with tf.saved_model.save(signatures=...)."
            )
        self.key = "serving_default" if "serving_default" in keys else keys[0]
        self._function = self._loaded.signatures[self.key]
        specs = dict(sorted(self._function.structured_input_signature[1].items()))
        inputs = []
        if all(spec.shape.rank is not None for spec in specs.values()):
            inputs = [Declared(n, s.dtype.name, s.shape.as_list()) for n, s in specs.items()]
        self.about = About("tensorflow", tf.__version__, inputs, keywords=list(specs))

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        arrays = by_keyword(feeds, self.about.keywords)
        outputs = self._function(**{name: tf.constant(each) for name, each in arrays.items()})
        return {name: to_numpy(outputs[name]) for name in sorted(outputs)}


def _hazards(folder: str) -> Iterator[str]:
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
