"""Search by halving for the parts whose restoration removes the most error."""

from collections.abc import Callable, Sequence
from statistics import median

from dxonnx.tools.blame.measure import SAME
from dxonnx.tools.blame.parts import Part

Restored = frozenset[Part]

# The most relative squared error that one layer adds by ordinary rounding: 25, 55 and 100 dB.
_ORDINARY = {"quantised": 3e-3, "float16": 3e-6, "float32": SAME}
# Below 8 bits it is this over 4**bits, as from even steps that span five standard deviations
# either way: 15 dB for 4 bits.
_ORDINARY_AT_NO_BITS = 25 / 3
_STANDS_OUT, _DOMINATES = 0.2, 0.8  # of the error
# Of the outputs' variance. Beside an outlier, rounding can cost this much and yet look ordinary.
_HARMFUL = 0.03
_UNUSUAL = 4  # times the error that the typical part adds by itself
_MANY = 10  # parts; among fewer, one has most of the rounding error often enough
_MASKED = 0.3  # of a group's gain; if neither half has as much, each hides the other's fault
_MOST_CULPRITS = 8
_SHORTLIST = 3


class Search:
    """`measure` gives the error of the candidate with some parts restored."""

    def __init__(self, parts: Sequence[Part], measure: Callable[[Restored], float]) -> None:
        self._measure = measure
        self._errors: dict[Restored, float] = {}
        # A confident model's error may be tiny from the start, and still be more than rounding.
        self._negligible = min(SAME, self.error() / 100)
        self.parts = [part for part in parts if part.error is None or part.error > SAME / 100]
        # A part that is exact on the probes may still differ on other seeds.
        if self.share(self.parts) < _DOMINATES:
            self.parts = list(parts)

    @property
    def trials(self) -> int:
        return len(self._errors)

    def error(self, parts: Sequence[Part] = ()) -> float:
        if (key := frozenset(parts)) not in self._errors:
            self._errors[key] = self._measure(key)
        return self._errors[key]

    def share(self, parts: Sequence[Part], given: Sequence[Part] = ()) -> float:
        """Of the error that is left with the `given` parts restored, what these remove."""
        before = self.error(given)
        return 1 - self.error([*given, *parts]) / before if before else 0.0

    def culprits(self) -> list[Part]:
        """The parts that stand out, worst first. Each is restored before the next is looked for,
        so that a large fault does not hide a smaller one."""
        found: list[Part] = []
        while len(found) < _MOST_CULPRITS and self.error(found) > self._negligible:
            left = [part for part in self.parts if part not in found]
            is_settled = self.error(found) < _HARMFUL and not any(map(self._is_unusual, left))
            if not left or (found and is_settled):
                break
            best = self._worst(left, found)
            if not self._stands_out(best, found):
                odd = [part for part in left if self._is_unusual(part)]
                best = max(odd[:1] + self._shortlist(odd), key=self._gain(found), default=best)
                if not self._stands_out(best, found) and not self._is_masked(best, odd, found):
                    break
            found.append(best)
        return sorted(found, key=lambda part: self.error([part]))

    def next_worst(self, given: Sequence[Part], count: int) -> list[Part]:
        """Up to `count` more parts, each the one that helps most after those before it."""
        found = list(given)
        for _ in range(count):
            left = [part for part in self.parts if part not in found]
            if not left or self.error(found) <= self._negligible:
                break
            found.append(self._worst(left, found))
        return found[len(given) :]

    def _worst(self, group: list[Part], given: list[Part]) -> Part:
        """Rounding in a large half can outweigh a mild fault in the other, so the parts that add
        the most error by themselves are tried too."""
        shortlist, held = self._shortlist(group), list(given)
        while len(group) > 1:
            halves = group[: len(group) // 2], group[len(group) // 2 :]
            better, worse = sorted(halves, key=lambda half: self.error([*held, *half]))
            if self.share(better, held) < _MASKED * self.share(group, held):
                held += worse
            group = better
        return max([*group, *shortlist], key=self._gain(given))

    def _gain(self, given: Sequence[Part]) -> Callable[[Part], float]:
        return lambda part: self.share([part], given)

    def _shortlist(self, parts: Sequence[Part]) -> list[Part]:
        return sorted(parts, key=lambda part: -(part.error or 0))[:_SHORTLIST]

    def _stands_out(self, part: Part, given: Sequence[Part]) -> bool:
        share = self.share([part], given)
        coarseness = _ordinary(part) / _ORDINARY["quantised"] if part.bits else 1
        is_harmful = share * self.error(given) >= _HARMFUL * coarseness
        if share >= _STANDS_OUT and (is_harmful or self._is_unusual(part)):
            return True
        is_rounding = part.precision != "float32" and not self._exceeds_rounding(part)
        return not given and share >= _DOMINATES and (len(self.parts) >= _MANY or not is_rounding)

    def _is_masked(self, part: Part, odd: Sequence[Part], given: Sequence[Part]) -> bool:
        """Whether it stands out once the other unusual parts are restored. Of two faults that
        each ruin the output, neither seems to matter alone."""
        others = [each for each in odd if each is not part]
        if part not in odd or not others or self.share(odd, given) < _DOMINATES:
            return False
        return self.share([part], [*given, *others]) >= _DOMINATES

    def _exceeds_rounding(self, part: Part) -> bool:
        return part.error is not None and part.error > _ordinary(part)

    def _is_unusual(self, part: Part) -> bool:
        """Whether it adds more error by itself than rounding does, and than its like do."""
        others = [
            each.error or 0
            for each in self.parts
            if each is not part and (each.precision, each.bits) == (part.precision, part.bits)
        ]
        typical = median(others) if len(others) >= _SHORTLIST else 0
        if part.bits and not typical:  # such rounding varies too much between models for a bound
            typical = min(others, default=0)
        return self._exceeds_rounding(part) and (part.error or 0) > _UNUSUAL * typical


def _ordinary(part: Part) -> float:
    return _ORDINARY_AT_NO_BITS / 4**part.bits if part.bits else _ORDINARY[part.precision]
