"""An output that no decoder reads adds how often its highest value moves, as a tagger's would."""

from collections.abc import Sequence

from dxonnx.core.records.comparison import Figure
from dxonnx.core.words import percent
from dxonnx.kinds.base.tally import Tally
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Label, is_broken


class RawTally(Tally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._is_per_token = all(model.space.kind == "text" for model in ensemble.models)
        self._positions = self._moved = self._values = 0

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        sound = ~(is_broken(reference) | is_broken(candidate))
        self._values += int(reference["size"][sound].sum() + candidate["size"][sound].sum())
        if not self._is_per_token:
            return
        for own, other in zip(reference["values"][sound], candidate["values"][sound], strict=True):
            if own.shape == other.shape and own.dtype.kind == "f" and own.squeeze().ndim == 2:
                tokens = own.any(axis=-1)  # padding has been set to 0
                self._positions += int(tokens.sum())
                self._moved += int((own.argmax(-1) != other.argmax(-1))[tokens].sum())

    def nothing_to_compare(self) -> str | None:
        return None if self._values else "Neither model gives any value for any seed."

    def figures(self) -> list[Figure]:
        if not self._moved:
            return []
        share = percent(self._moved / self._positions)
        text = f"The highest value is in another column for {share} of {self._positions:,} tokens."
        return [Figure(name="Token by token", text=text)]
