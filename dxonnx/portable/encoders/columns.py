"""The encoder that feeds each of a graph's inputs from its own part of a row."""

from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors, count_of
from dxonnx.portable.encoders.base import Encoder


class Columns(Encoder):
    """Each entry of `steps["inputs"]` has a graph input's `name`, `dtype` and `shape`, and the
    `blocks` that fill it one after another. A block is one of:

    - `{"start", "stop"}`: these values as they are.
    - `{"column", "table"}`: the table's row for the column's code; the last is for an empty cell.
    - `{"group", "table"}`: the row for the column that is set; the last is for none.
    - `{"column", "width", "places"}`: a one-hot row, with the place of each code, or -1 for none.
    """

    name = "columns"

    def __init__(self, steps: Json) -> None:
        super().__init__(steps)
        self.batched, self._inputs = steps["batched"], steps["inputs"]
        self._tables = [
            [
                np.array(block.get("table") or block.get("places", []), _working_type(each))
                for block in each["blocks"]
            ]
            for each in self._inputs
        ]
        # torch has no text, so a graph that takes any has no gradient at all.
        if all(each["dtype"] != "object" for each in self._inputs):
            floats = (each for each in self._inputs if each["dtype"].startswith("float"))
            self.differentiable = [each["name"] for each in floats]

    def __call__(self, batch: Array) -> Tensors:
        tensors = {}
        for each, tables in zip(self._inputs, self._tables, strict=True):
            parts = [_filled(batch, *pair) for pair in zip(each["blocks"], tables, strict=True)]
            x = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
            if "std" in each:
                x = (x / each["divide"] - each["mean"]) / each["std"]
            dtype = np.dtype(each["dtype"])
            with np.errstate(over="ignore", invalid="ignore"):
                x = np.ascontiguousarray(np.rint(x) if dtype.kind in "iu" else x, dtype)
            tensors[each["name"]] = x.reshape(len(batch), *each["shape"])
        return tensors

    def pullback(self, gradients: Tensors) -> Array:
        count = count_of(gradients)
        total = np.zeros((count, self.steps["size"]), self.steps["arithmetic"])
        for each in (each for each in self._inputs if each["name"] in gradients):
            gradient, at = gradients[each["name"]].reshape(count, -1), 0
            if "std" in each:
                gradient = gradient / each["std"] / each["divide"]
            for block in each["blocks"]:
                width = block_width(block)
                if "start" in block:
                    total[:, block["start"] : block["stop"]] += gradient[:, at : at + width]
                at += width
        return total


def block_width(block: Json) -> int:
    if "start" in block:
        return block["stop"] - block["start"]
    return block["width"] if "places" in block else len(block["table"][0])


def _working_type(entry: Json) -> Any:
    return object if entry["dtype"] == "object" else np.float64


def _filled(batch: Array, block: Json, table: Array) -> Array:
    if "start" in block:
        return batch[:, block["start"] : block["stop"]]
    if "group" in block:
        flags = batch[:, block["group"]] == 1
        return table[np.where(flags.any(axis=1), flags.argmax(axis=1), -1)]
    codes = batch[:, block["column"]]
    codes = np.where(np.isnan(codes), -1, codes).astype(np.intp)
    if "places" in block:
        return (table[codes, None] == np.arange(block["width"])).astype(batch.dtype)
    return table[codes]
