"""An invented table of applicants, and pipelines for it in the forms that exporters write."""

import csv
import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.builders import session

JOBS, REGIONS = ["clerk", "driver", "none"], ["east", "north"]
NUMBERS, TEXTS = ["age", "income"], {"job": JOBS, "region": REGIONS}
FLAT = [*NUMBERS, *(f"{name}_{word}" for name, words in TEXTS.items() for word in words)]
MEANS, SPREADS = [45.0, 40000.0], [15.0, 12000.0]
ML = {"domain": "ai.onnx.ml"}


def applicants(count=40):
    rng = np.random.default_rng(0)
    return [
        {
            "age": int(rng.integers(20, 70)),
            "income": None if at % 7 == 3 else round(float(rng.uniform(2e4, 6e4)), 2),
            "job": str(rng.choice(JOBS)),
            "region": str(rng.choice(REGIONS)),
        }
        for at in range(count)
    ]


def flattened(row):
    flags = {f"{name}_{word}": int(row[name] == word) for name in TEXTS for word in TEXTS[name]}
    return {name: row[name] for name in NUMBERS} | flags


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def stumps(splits, mode="BRANCH_LEQ", missing=0):
    """A tree of one branch for each (feature, threshold, score below, score above)."""
    count = len(splits)
    return helper.make_node(
        "TreeEnsembleRegressor",
        ["features"],
        ["score"],
        n_targets=1,
        nodes_treeids=np.arange(count).repeat(3).tolist(),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_modes=[mode, "LEAF", "LEAF"] * count,
        nodes_featureids=[each for split in splits for each in (split[0], 0, 0)],
        nodes_values=[float(each) for split in splits for each in (split[1], 0, 0)],
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        nodes_missing_value_tracks_true=[missing, 0, 0] * count,
        target_treeids=np.arange(count).repeat(2).tolist(),
        target_nodeids=[1, 2] * count,
        target_ids=[0, 0] * count,
        target_weights=[float(each) for split in splits for each in split[2:]],
        **ML,
    )


def linear():
    return helper.make_node("MatMul", ["features", "weights"], ["score"])


def trees():
    return stumps([(0, 0.3, -1, 1), (1, -0.2, -1.2, 1.2), (1, 0.8, 0, 1), (3, 0.5, 0.1, -0.5)])


def pipeline(path, scorer, named=True, impute=True, scale=True, zeros=1, age=TensorProto.FLOAT):
    """It imputes, scales and one-hot encodes. `scorer` turns "features" into one "score"."""
    node, port = helper.make_node, helper.make_tensor_value_info
    if named:
        types = {"age": age, "income": TensorProto.FLOAT} | dict.fromkeys(TEXTS, TensorProto.STRING)
        inputs = [port(name, kind, [None, 1]) for name, kind in types.items()]
        nodes = [node("Cast", ["age"], ["years"], to=TensorProto.FLOAT)]
        for name, words in TEXTS.items():
            nodes += [
                node("OneHotEncoder", [name], [f"{name}3"], cats_strings=words, zeros=zeros, **ML),
                node("Flatten", [f"{name}3"], [f"{name}2"]),
            ]
        nodes.append(node("Concat", ["years", "income", "job2", "region2"], ["X"], axis=1))
    else:
        inputs, nodes = [port("X", TensorProto.FLOAT, [None, len(FLAT)])], []
    offset, factors = MEANS + [0.0] * 5, [1 / each for each in SPREADS] + [1.0] * 5
    imputer = {"imputed_value_floats": offset, "replaced_value_float": math.nan, **ML}
    scaler = {"offset": offset, "scale": factors, **ML}
    nodes += [
        node("Imputer" if impute else "Identity", ["X"], ["full"], **imputer if impute else {}),
        node("Scaler" if scale else "Identity", ["full"], ["features"], **scaler if scale else {}),
        scorer,
        node("MatMul", ["score", "sides"], ["logits"]),
    ]
    weights = {"sides": [[-1, 1]], "weights": [[1], [1.5], [0.2], [-0.6], [0], [0.1], [-0.1]]}
    graph = helper.make_graph(
        nodes,
        "pipeline",
        inputs,
        [port("logits", TensorProto.FLOAT, [None, 2])],
        [numpy_helper.from_array(np.array(v, "f4"), name) for name, v in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def verdicts(model, rows):
    """The class of each row of named cells, from onnxruntime alone."""
    opened, said = session(model), []
    for row in rows:
        feed = {}
        for port in opened.get_inputs():
            cells = [row[port.name]] if port.name in row else list(row.values())
            if port.name not in row and "job" in row:
                cells = list(flattened(row).values())
            feed[port.name] = np.array([cells], object if "string" in port.type else "f4")
        first = opened.run(None, feed)[0]
        said.append(first[0] if first.ndim == 1 else first.argmax())
    return said
