"""The columns of a row, or the arrays of a seed, that the vendor's model is not fed."""

import math
from dataclasses import replace

import numpy as np

from dxonnx.core.records.findings import Finding
from dxonnx.inputs.registry import input_view
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.row_format import JsonRow
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share.cases import Case


class Unread:
    """They keep their places, so that the encoder's steps hold, but lose their values and names."""

    def __init__(self, folder: RunFolder, at: int) -> None:
        self._space, steps = folder.space, folder.manifest.models[at].preprocess
        self._blank = np.nan if folder.space.file_format is JsonRow else 0
        self._unread = np.zeros(0, bool)
        if steps["encoder"] == "columns":
            self._unread = np.ones(steps["size"], bool)
            for block in (block for each in steps["inputs"] for block in each["blocks"]):
                if "start" in block:
                    self._unread[block["start"] : block["stop"]] = False
                else:
                    self._unread[block["group" if "group" in block else "column"]] = False

    def blanked(self, case: Case) -> Case:
        if not self._unread.any():
            return case
        if case.seed is None:
            return replace(case, value=self._without(case.value))
        moves, change = [move for move in case.moves if not self._unread[move[0]]], case.change
        if not np.array_equal(case.seed[self._unread], case.value[self._unread], equal_nan=True):
            told = Finding(
                seed=0, constraint="", file="", predictions=[], change="changed", columns=moves
            )
            change = input_view(self._space).change(told)
        value, seed = self._without(case.value), self._without(case.seed)
        return replace(case, value=value, seed=seed, moves=moves, change=change)

    def renamed(self, space: Json) -> Json:
        """A space as run.json holds it."""
        if not self._unread.any():
            return space
        if "parts" in space:
            stops = np.cumsum([math.prod(part["shape"]) for part in space["parts"]])
            parts = zip(space["parts"], stops - 1, strict=True)
            return space | {"parts": [p | {"name": self._name(p["name"], at)} for p, at in parts]}
        names = [self._name(name, at) for at, name in enumerate(space.get("columns") or ())]
        return space | {"columns": names}

    def _name(self, name: str, at: int) -> str:
        return f"withheld {at}" if self._unread[at] else name

    def _without(self, row: Array) -> Array:
        return np.where(self._unread, self._blank, row).astype(row.dtype)
