"""One way of calling one pair of models, from the first seed to its rows in the record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dxonnx.audit.compare.calls.caller import Result
from dxonnx.audit.compare.calls.evidence import Evidence
from dxonnx.audit.compare.calls.way import Seen, Way
from dxonnx.audit.compare.measures import MEASURES, Inputs, Meter
from dxonnx.audit.compare.sums import PairSums, Sums
from dxonnx.audit.compare.verdict import harm_when_called
from dxonnx.core.records.comparison import Cause, Condition
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label, stack
from dxonnx.portable.decoders.base import Decoder


@dataclass
class Called:
    """What the ways of calling add to the record of one pair, in one head."""

    conditions: list[Condition] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    text: str = ""  # sentences on what was tried, and what was not


@dataclass
class Subject:
    """One head of a pair of models."""

    ensemble: Ensemble
    pair: tuple[int, int]
    sums: PairSums
    called: Called
    labels: Sequence[Label | None] | None  # one for each seed of the whole source

    @property
    def decoders(self) -> list[Decoder]:
        return [self.ensemble.heads[at].decoder for at in self.pair]


class Trial:
    def __init__(self, way: Way, subjects: Sequence[Subject]) -> None:
        self.way, self._subjects = way, subjects
        self.evidence = Evidence(way, _matched(way, subjects))
        self._meters = [Meter(each.ensemble, [each.pair], spreads=False) for each in subjects]
        self._shown = [Sums(each.sums.conditions[0].most_drift) for each in subjects]
        self._waiting: list[tuple[Subject, Array]] = []  # measures that no verdict has yet
        self._has_new_flips = False  # on seeds on which the usual call has none
        self.is_idle = False

    def add(
        self,
        seen: Sequence[Seen],
        results: Sequence[Sequence[Result]],
        indices: Array,
    ) -> None:
        """`seen` and `results` have the reference's entry first. `indices` are the seeds'."""
        self.evidence.add(seen, results)
        both = zip(*results, strict=True)
        failures = np.full(
            sum(isinstance(a, dict) and isinstance(b, str) for a, b in both), np.nan, MEASURES
        )
        failures["flipped"] = 1
        for subject, meter, shown in zip(self._subjects, self._meters, self._shown, strict=True):
            shown.add(failures)
            rows, before, now = self._answers(subject, seen, results)
            if not rows:
                continue
            values, labels = seen[0].values[rows], subject.labels
            known = [None if labels is None else labels[at] for at in indices[rows].tolist()]
            (usual,) = meter.measure(Inputs(0, values, None), before, known)
            (found,) = meter.measure(Inputs(1, values, None), now, known)
            shown.add(found)
            self._has_new_flips |= bool((found["flipped"] > usual["flipped"]).any())
            # What sets the two apart on a seed in the usual call is judged there.
            found["own_drift"] = np.fmax(found["own_drift"], usual["drift"])
            self._waiting.append((subject, found))

    def _answers(
        self, subject: Subject, seen: Sequence[Seen], results: Sequence[Sequence[Result]]
    ) -> tuple[list[int], Answers, Answers]:
        """The seeds whose answers can be read, with those in the usual call and in this one."""
        rows, found, models = [], [], list(zip(seen, subject.decoders, results, strict=True))
        for row in range(len(seen[0].values)):
            try:
                before = [s.answer(row, decoder) for s, decoder, _ in models]
                now = [self.way.answer(s, row, decoder, own[row]) for s, decoder, own in models]
            except (ValueError, LookupError):  # the raw outputs still count
                continue
            rows.append(row)
            found.append(before + now)
        if not rows:
            return rows, np.empty(0, "V1"), np.empty(0, "V1")
        answers = stack([np.concatenate(column) for column in zip(*found, strict=True)])
        # A meter takes a row for every model, and reads only those of its pair.
        order = (np.arange(len(subject.ensemble.heads)) == subject.pair[1]).astype(int)
        return rows, answers[order], answers[2 + order]

    def review(self, may_idle: bool, has_more_seeds: bool = False) -> None:
        """Hands what was measured to the verdicts, unless the way proves to change nothing, or
        sets the two no further apart and so is not worth more seeds."""
        self.evidence.review()
        has_nan = any(measures["nonfinite_alone"].any() for _, measures in self._waiting)
        is_as_usual = self.evidence.is_as_usual and not self._has_new_flips
        is_spared = has_more_seeds and is_as_usual and not self.evidence.plain_cause()
        self.is_idle = may_idle and (self.evidence.is_idle or is_spared) and not has_nan
        for subject, measures in () if self.is_idle else self._waiting:
            subject.sums.add_call(self.way.name, measures)
        self._waiting = []

    def record(self, names_cause: bool) -> None:
        name, plain = self.way.name, self.evidence.plain_cause()
        for subject, shown in zip(self._subjects, self._shown, strict=True):
            sums, called = subject.sums, subject.called
            sums.is_apart |= self.evidence.is_apart and not self.is_idle
            condition = Condition(
                name=name,
                summary=self.way.manner,
                is_call=True,
                is_idle=self.is_idle or not (shown.seeds or plain),
                own_drift=shown["own_drift"].positive(),
                own_flips=shown["own_flipped"].share(),
                **shown.measures(),
            )
            called.conditions.append(condition)
            if names_cause and (plain or self._harms(sums)):
                called.causes.append(plain or self.way.cause())

    def _harms(self, sums: PairSums) -> bool:
        """Whether the harm comes of this way, and is not just that of the usual call again."""
        name = self.way.name
        if name not in sums.calls or not harm_when_called(sums, name):
            return False
        if self.way.is_neutral and not self.evidence.moves[1]:
            return False
        return self.evidence.is_further


def _matched(way: Way, subjects: Sequence[Subject]) -> list[tuple[str, str]]:
    """The outputs that the heads read, then the states, and then any others of one name."""
    reference, candidate = way.reference, way.candidate
    names: dict[str, str] = {}
    lists = [[decoder.outputs for decoder in subject.decoders] for subject in subjects]
    lists.append([list(reference.states.values()), list(candidate.states.values())])
    for own, other in lists:
        if len(own) == len(other) and set(own) != set(other):
            names |= zip(own, other, strict=True)
    return list(
        ({name: name for name in reference.outputs if name in candidate.outputs} | names).items()
    )
