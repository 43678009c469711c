"""Predicted values, taken as they are."""

from dxonnx.model.decoders.columns import ColumnDecoder


class Values(ColumnDecoder):
    answer = role = "values"

    @property
    def summary(self) -> str:
        return f"{self.width} outputs"
