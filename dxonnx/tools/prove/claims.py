"""From the models' outputs and the oracle's rule to linear conditions for a split."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, permutations, product

import numpy as np
import torch

from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.decoders.labels import LabelScores
from dxonnx.portable.decoders.values import Values
from dxonnx.portable.oracles.argmax import Argmax, Argmin
from dxonnx.portable.oracles.distance import Distance, Steering
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.tools.prove.cases import Queries
from dxonnx.tools.prove.circuit import Circuit, Form, NotCovered
from dxonnx.tools.prove.lowering import lowered

_ORACLES = Argmax, Argmin, Distance, Steering, MultiLabel
_SQUASHES = {
    "logits": (None,),
    "probabilities": ("Softmax",),
    "log_probabilities": ("LogSoftmax",),
    "sigmoid": ("Sigmoid",),
}
# In logits: a hundred times what a softmax or a sigmoid in float32 is off by, near a tie.
_SQUASH_ERROR = 1e-4
# Probabilities cannot show a longer lead exactly, so no more than this is credited to a margin.
_LONGEST_LEAD = {"Softmax": 50.0, "LogSoftmax": 50.0, "Sigmoid": 4.0}
_STEPS = 3  # that two rounded probabilities may be off by: half each, and a kernel's table
_AT_ONCE, _VALUES_AT_ONCE = 64, 2**22  # queries, and their coefficients

Query = tuple[Array, Array, Array]  # its rows, their levels and their first shares


@dataclass(frozen=True)
class _Reading:
    """One model's scores among the circuit's outputs."""

    places: Array
    squash: str | None
    step: float

    def least(self, margin: float, cut: float = 0.0) -> float:
        """The lead in the circuit without which the decoded lead cannot reach the margin."""
        if self.squash is None:
            return margin
        if self.step:  # the best probability is at least 1 / classes
            return math.log(1 - _STEPS * self.step * len(self.places)) - _SQUASH_ERROR
        lead = min(margin, _LONGEST_LEAD[self.squash])
        return lead - _SQUASH_ERROR * (math.exp(abs(cut) + lead) if self.squash == "Sigmoid" else 1)


class Claim:
    """That the models of an ensemble are not split by `margin`, or at all if that is 0."""

    def __init__(self, ensemble: Ensemble, margin: float) -> None:
        self.oracle, self._margin = ensemble.oracle, margin
        if type(self.oracle) not in _ORACLES:
            raise NotCovered(f"bounds do not cover answers that are read as {self.oracle.reads}")
        self.circuit, forms = Circuit(ensemble.models[0].space.shape), list[Form]()
        self._readings: list[_Reading] = []
        for head in ensemble.heads:
            try:
                form, squash, step = self._scores(head)
            except NotCovered as error:
                raise NotCovered(f"{head.name}: {error}") from None
            start = sum(each.size for each in forms)
            self._readings.append(_Reading(start + np.arange(form.size), squash, step))
            forms.append(form)
        self._width = self.circuit.layer(Form.joined(forms)).size

    def _scores(self, head: Head) -> tuple[Form, str | None, float]:
        """As the decoder gives them, but for a constant that all classes share."""
        decoder = head.decoder
        if not isinstance(decoder, Classes | LabelScores | Values):
            raise NotCovered(f"bounds do not cover answers that are read as {decoder.answer}")
        scores = lowered(self.circuit, head.model, decoder.output)
        form, squash = scores.logits, scores.squash
        is_classes = isinstance(decoder, Classes)
        if isinstance(decoder, Classes) and (decoder.label_output or decoder.reading == "pairs"):
            raise NotCovered("bounds do not cover the way in which it picks its label")
        is_negated = isinstance(self.oracle, Argmin) != (
            getattr(decoder, "reading", "") == "negated"
        )
        expected = (None,) if isinstance(decoder, Values) else _SQUASHES.get(decoder.kind, ())
        is_row = is_classes and decoder.columns > 1
        if (
            squash not in expected
            or (squash and (is_negated or is_row == (squash == "Sigmoid")))
            or (scores.step and (squash != "Softmax" or _STEPS * scores.step * decoder.width >= 1))
            or decoder.outer > 1
            or decoder.sources.shape[1] > 1
            or (squash and decoder.width < decoder.classes)
            or form.size != decoder.columns * head.model.network.inputs_per_run
        ):
            ending = f", after its operator {squash}" if squash else ""
            raise NotCovered(f"bounds do not cover this reading of its output{ending}")
        form = form.take(np.arange(decoder.columns))
        if squash is None:
            form = form.plus(-decoder.zero_point).times(decoder.scale)
        if is_classes and not is_row:
            form = Form.joined([Form.constant(np.zeros(1)), form])
        return form.take(decoder.sources[:, 0]).times(-1 if is_negated else 1), squash, scores.step

    def _decoded(self, answers: Answers) -> Array:
        if isinstance(self.oracle, Argmax):
            return self.oracle.logits(answers)
        return answers["values" if isinstance(self.oracle, Distance) else "scores"]

    def admits(self, answers: Answers, low: Array, high: Array) -> bool:
        """Whether the real answers on some inputs lie within the circuit's bounds on them."""
        for reading, scores in zip(self._readings, self._decoded(answers), strict=False):
            least, most = low[:, reading.places], high[:, reading.places]
            if isinstance(self.oracle, Argmax):
                best = np.arange(len(scores))[:, None], scores.argmax(axis=1)[:, None]
                scores, least, most = scores - scores[best], least - most[best], most - least[best]
            if reading.step:
                fits = least <= -reading.least(0)
            else:
                far = _LONGEST_LEAD.get(reading.squash or "", math.inf)
                error = (far - reading.least(far)) if reading.squash else 0
                scores, least, most = (each.clip(-far, far) for each in (scores, least, most))
                fits = (least - error <= scores) & (scores <= most + error)
            if not fits.all():
                return False
        return True

    def queries(
        self, on_seed: Answers, survivors: Callable[[Queries], list[int]]
    ) -> Iterator[Queries]:
        """Every way of splitting the models. `survivors` drops those that bounds rule out."""
        scores = self._decoded(on_seed)
        if isinstance(self.oracle, Argmax):
            return self._batches(self._of_classes(scores.argmax(axis=1), survivors))
        return self._batches(self._of_values(scores[0]))

    def _batches(self, queries: Iterator[Query]) -> Iterator[Queries]:
        for first in queries:
            more = islice(queries, min(_AT_ONCE, _VALUES_AT_ONCE // first[0].size))
            yield Queries(*(torch.from_numpy(np.stack(x)) for x in zip(first, *more, strict=True)))

    def _rows(self, above: Sequence[int], below: Sequence[int] | Array) -> Array:
        rows = np.zeros((max(len(above), len(below)), self._width))
        for places, sign in ((above, 1), (below, -1)):
            if len(places):
                rows[np.arange(len(rows)), places] += sign
        return rows

    def _leads(self, own: _Reading, best: int, rival: int, over_all: bool = True) -> Query:
        others = np.delete(own.places, best) if over_all else own.places[[rival]]
        levels = np.full(len(others), own.least(self._margin))
        return self._rows([own.places[best]], others), levels, 1.0 * (others == own.places[rival])

    def _of_classes(
        self, classes: Array, survivors: Callable[[Queries], list[int]]
    ) -> Iterator[Query]:
        every = range(len(self._readings[0].places))
        if len(self._readings) == 1:
            (own,), usual = self._readings, classes[0]
            yield from (self._leads(own, n, usual, self._margin > 0) for n in every if n != usual)
            return
        possible = []
        for own, usual in zip(self._readings, classes.tolist(), strict=True):
            others, kept = [n for n in every if n != usual], [usual]
            for batch in self._batches(self._leads(own, n, usual, False) for n in others.copy()):
                kept += [others[at] for at in survivors(batch)]
                del others[: len(batch.rows)]
            possible.append((own, kept))
        for (first, ours), (second, theirs) in combinations(possible, 2):
            for one, other in product(ours, theirs):
                if one != other:
                    parts = self._leads(first, one, other), self._leads(second, other, one)
                    rows, levels, mix = map(np.concatenate, zip(*parts, strict=True))
                    yield rows, levels, mix / 2

    def _of_values(self, on_seed: Array) -> Iterator[Query]:
        """For `steering` this is more than a split needs, since it leaves out the signs."""
        oracle, margin, one = self.oracle, self._margin, np.ones(1)
        for at, value in enumerate(on_seed.tolist()):
            if isinstance(oracle, Distance):
                gap, places = oracle.tolerance + margin, [x.places[at] for x in self._readings]
                for higher, lower in permutations(places, 2):
                    yield self._rows([higher], [lower]), one * gap, one
                for sign in () if places[1:] else (1, -1):
                    yield sign * self._rows(places, []), one * (sign * value + gap), one
                continue
            assert isinstance(oracle, MultiLabel)
            sides = [
                [
                    (sign * self._rows([own.places[at]], []), one * (sign * oracle.cut + lead))
                    for sign in (1, -1)
                ]
                for own in self._readings
                for lead in [own.least(margin, oracle.cut)]
            ]
            if not sides[1:]:
                row, level = sides[0][value > oracle.cut]
                yield row, level, one
            for (on, _), (_, off) in permutations(sides, 2):
                yield np.concatenate([on[0], off[0]]), np.append(on[1], off[1]), np.full(2, 0.5)
