"""A vector per input, of which only the direction matters."""

from dxonnx.model.decoders.columns import ColumnDecoder


class Embedding(ColumnDecoder):
    """All the numbers of an output make up the vector, even if it has one for each token.

    To pool tokens instead, override `read`, and set `columns` to the length of the result.
    """

    answer = role = "embedding"

    @property
    def summary(self) -> str:
        return f"an embedding of {self.width} numbers"
