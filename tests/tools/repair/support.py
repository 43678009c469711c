import csv
import json
from pathlib import Path

import numpy as np
import onnx

import dxonnx
from tests.builders import cli


def result_of(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 2, result.stdout
    return result.stderr


def tensors(path):
    graph = onnx.load(path).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return {name: onnx.numpy_helper.to_array(tensor) for name, tensor in stored.items()}


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def search(models, seeds, out, constraint, /, **settings):
    """A quick run, for tests of what comes after it."""
    settings["search"] = {"strategy": "random", "shrink": False, "amplify": False, "effort": 0.3}
    dxonnx.run(models, seeds=seeds, out=out, constraints=[constraint], settings=settings)
    return out


def table(path, rows, labels=None):
    header = ",".join("abcd"[: rows.shape[1]]) + ",label" * (labels is not None)
    rows = rows if labels is None else np.column_stack([rows, labels])
    np.savetxt(path, rows, "%g", ",", header=header, comments="")
    return path
