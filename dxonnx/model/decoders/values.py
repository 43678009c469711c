"""Predicted values, taken as they are."""

from dxonnx.model.decoders.classes import FLOOR
from dxonnx.model.decoders.columns import ColumnDecoder
from dxonnx.types import Json


class Values(ColumnDecoder):
    answer = role = "values"

    @property
    def summary(self) -> str:
        return f"{self.width} outputs"

    def to_json(self) -> Json:
        """Values have no floor, but run.json has had the field for every model since 0.1.0."""
        return super().to_json() | {"floor": FLOOR}
