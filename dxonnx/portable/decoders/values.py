"""Predicted values, taken as they are."""

from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.classes import FLOOR
from dxonnx.portable.decoders.columns import ColumnDecoder


class Values(ColumnDecoder):
    answer = role = "values"

    @property
    def summary(self) -> str:
        return f"{self.width} outputs"

    def to_json(self) -> Json:
        """Values have no floor, but run.json has the field for every model."""
        return super().to_json() | {"floor": FLOOR}
