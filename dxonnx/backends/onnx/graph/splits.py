"""The thresholds at which a graph's trees branch."""

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph.query import name_of
from dxonnx.portable.arrays import Array

TREES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_THRESHOLDS = ("nodes_values", "nodes_values_as_tensor", "nodes_splits")


def tree_splits(graph: ir.Graph) -> dict[str, tuple[Array, Array]]:
    """For each tensor that trees read: the feature and the threshold of every branch."""
    found: dict[str, list[Array]] = {}
    for node in graph:
        key = next((key for key in _THRESHOLDS if key in node.attributes), None)
        if node.op_type not in TREES or key is None or (source := node.inputs[0]) is None:
            continue
        given = node.attributes[key].value
        thresholds = np.array(given if key == "nodes_values" else given.numpy(), np.float64)
        splits = np.stack([node.attributes["nodes_featureids"].value, thresholds.ravel()])
        if node.op_type != "TreeEnsemble":  # which lists its leaves apart
            modes = node.attributes["nodes_modes"].value
            splits = splits[:, [mode not in ("LEAF", b"LEAF") for mode in modes]]
        found.setdefault(name_of(source), []).append(splits)
    distinct = {name: np.unique(np.concatenate(own, 1), axis=1) for name, own in found.items()}
    return {name: (features.astype(int), values) for name, (features, values) in distinct.items()}
