"""A row that has text or empty cells, as a JSON object of column to value."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.formats import FileFormat

Cell = float | str | None  # a number, a category, or an empty cell


class JsonRow(FileFormat):
    suffix = ".json"

    def __init__(self, space: Json) -> None:
        super().__init__(space)
        self._names = space["columns"] or [str(at) for at in range(self.shape[0])]
        self._whole = np.broadcast_to(space["whole"], self.shape)
        self._categories = dict(space.get("categories", ()))
        self._booleans = set(space.get("booleans", ()))

    def save(self, value: Array) -> bytes:
        cells = [self._cell(at, number) for at, number in enumerate(value.tolist())]
        row = dict(zip(self._names, cells, strict=True))
        return f"{json.dumps(row, indent=1, ensure_ascii=False)}\n".encode()

    def load(self, path: Path) -> Array:
        content = path.read_bytes()
        try:
            row = json.loads(content, parse_int=float)
        except (ValueError, RecursionError):
            raise ValueError("not JSON, or the file is cut off") from None
        if not isinstance(row, dict):
            raise ValueError("not a JSON object of column to value")
        for name in sorted(row.keys() ^ set(self._names)):
            raise ValueError(f"{'has the unknown' if name in row else 'lacks the'} column {name!r}")
        return np.array([self._number(at, row[name]) for at, name in enumerate(self._names)])

    def _cell(self, at: int, number: float) -> Any:
        if math.isnan(number):
            return None
        if at in self._categories:
            return self._categories[at][int(number)]
        if at in self._booleans and number in (0, 1):
            return bool(number)
        return int(number) if self._whole[at] and number.is_integer() else number

    def _number(self, at: int, cell: Any) -> float:
        if cell is None:
            return math.nan
        if at in self._categories:
            if cell not in self._categories[at]:
                raise ValueError(f"{cell!r:.60} is not a category of {self._names[at]!r}")
            return float(self._categories[at].index(cell))
        if not isinstance(cell, float | bool) or not math.isfinite(cell):
            raise ValueError(f"{self._names[at]!r} holds {cell!r:.60}, not a finite number")
        return float(cell)
