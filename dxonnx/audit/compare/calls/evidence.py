"""What the raw outputs of a pair show about one way of calling."""

from collections.abc import Sequence

import numpy as np

from dxonnx.audit.compare.calls.caller import Result
from dxonnx.audit.compare.calls.gaps import gaps, largest, typical
from dxonnx.audit.compare.calls.way import Repeat, Seen, Way
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Array

# All are shares of an output's size. Another order of sums moves it by less than this.
_NOISE = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-2, "quantised": 1e-4}
_REPEATS = 1e-6  # a CPU gives the same bits in each call
# No rounding explains this much, even where one step of it has grown from layer to layer.
_FAULT = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 0.1, "quantised": 0.2}
_WORSE = 4  # times the gap that it is set beside
_FURTHER = 2  # times the usual gap, for a way to be named as the cause of harm that is seen in it
_ALIKE = 1.2  # times the usual gap; chance moves the mean of a sample about this far
# Of the reference's own move. Saturated outputs hide a gap, which another input then brings out.
_OWN_SHARE = 0.1
_FEW_SEEDS = 4  # under this, no quarter of them is typical


class Evidence:
    def __init__(self, way: Way, names: Sequence[tuple[str, str]]) -> None:
        """`names` pairs the reference's outputs with the candidate's."""
        self._way, self._names = way, names
        self._failure: str | None = None
        self._parts: list[Array] = []  # of the seeds since `review`: see `add`
        self._variants: list[Array] = []
        self._noise = [_NOISE[caller.precision] for caller in (way.reference, way.candidate)]
        self.seeds = 0  # on which the reference could be called in this way
        self.is_faulty = False
        self.is_apart = False  # by more than rounding
        self.is_further = False  # clearly more so than in the usual call
        self.is_as_usual = True  # they are no further apart than in the usual call
        self.moves = [False, False]  # whether the way changes either model's outputs

    def add(self, seen: Sequence[Seen], results: Sequence[Sequence[Result]]) -> None:
        """Both have the reference's entry first."""
        rows = [row for row, result in enumerate(results[0]) if not isinstance(result, str)]
        if not rows:
            return
        self.seeds += len(rows)
        real = [each.caller.dequantised for each in seen]
        usual = [[real[at](seen[at].results[row]) for row in rows] for at in (0, 1)]
        now = [[real[at](results[at][row]) for row in rows] for at in (0, 1)]
        self._failure = self._failure or next((r for r in now[1] if isinstance(r, str)), None)
        own = [[(pair[at], pair[at]) for pair in self._names] for at in (0, 1)]
        moved = [gaps(usual[at], now[at], own[at]) for at in (0, 1)]
        apart = [gaps(pair[0], pair[1], self._names) for pair in (usual, now)]
        self._parts.append(np.stack([*moved, *apart]))
        self._variants.append(self._way.variants(seen[0])[rows])

    def review(self) -> None:
        """Judges the seeds since the last review, and forgets them."""
        if not self._parts:
            return
        parts, variants = np.concatenate(self._parts, axis=1), np.concatenate(self._variants)
        self._parts, self._variants = [], []
        is_repeat, candidate = isinstance(self._way, Repeat), self._way.candidate
        for at, noise in enumerate(self._noise):
            self.moves[at] |= largest(parts[at]) > (
                _REPEATS if is_repeat and not candidate.on_gpu else noise
            )
        self.is_apart |= largest(parts[3]) > _NOISE["float32"]
        usual, now = np.nan_to_num(parts[2:], posinf=1)
        self.is_further |= bool((now.sum(axis=0) > _FURTHER * usual.sum(axis=0)).any())
        self.is_as_usual &= bool((now.sum(axis=0) <= _ALIKE * usual.sum(axis=0)).all())
        self.is_as_usual &= bool((now.max(axis=0) <= _FURTHER * usual.max(axis=0)).all())
        if is_repeat:
            self.is_faulty |= self.moves[1] and not self.moves[0]
        elif not (self._way.is_neutral and candidate.quantises_dynamically):
            # A list of detections may be empty, or have another length in each model.
            is_list = ~np.isfinite(parts[2]).all(axis=0)
            parts[np.isinf(parts) & is_list] = np.nan
            groups = (parts[:, variants == variant] for variant in np.unique(variants))
            self.is_faulty |= any(self._shows_fault(each, typical(parts[2])) for each in groups)

    def _shows_fault(self, parts: Array, on_all: Array) -> bool:
        """`on_all` is the usual gap over all seeds. That of a few may be small by chance."""
        way = self._way
        own, other = (typical(np.where(np.isinf(each), np.nan, each)) for each in parts[:2])
        usual, now = map(typical, parts[2:])
        usual = np.maximum(usual, on_all) if parts.shape[1] < _FEW_SEEDS else usual
        least = max(_FAULT[way.reference.precision], _FAULT[way.candidate.precision])
        is_further = now > np.maximum(np.maximum(_WORSE * usual, _OWN_SHARE * own), least)
        if not way.is_neutral:
            return bool(is_further.any())
        is_moved = other > np.maximum(_WORSE * own, _FAULT[way.candidate.precision])
        # A reference that quantises dynamically moves by design, and a copy need not follow it.
        return bool(
            is_moved.any() or (is_further.any() and not way.reference.quantises_dynamically)
        )

    @property
    def is_idle(self) -> bool:
        """Whether the usual call stands for this one: it moves neither model, or both alike."""
        if isinstance(self._way, Repeat) and self.moves[0]:
            return True  # a random reference is no yardstick
        return not self.plain_cause() and not (self.is_apart and any(self.moves))

    def plain_cause(self) -> Cause | None:
        if self._failure:
            return self._way.failure(self._failure)
        hidden = self._way.hidden_cause() if isinstance(self._way, Repeat) else None
        return hidden or (self._way.cause() if self.is_faulty else None)
