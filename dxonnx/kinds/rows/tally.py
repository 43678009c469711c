"""Classes and labels: which of them suffer, and the plain mistakes that their scores betray."""

from collections.abc import Callable, Sequence

import numpy as np

from dxonnx.core.records.comparison import Cause
from dxonnx.core.words import brief, describe
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.rows.advice import order_advice
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label, is_broken, pack, stack
from dxonnx.portable.oracles.argmax import softmax
from dxonnx.portable.oracles.labels import sigmoid

_SAMPLE, _FEWEST = 512, 6  # seeds from which a cause is read
_WIDEST = 4096  # classes that are matched, which takes a matrix of every two of them
_GAIN = 4  # how many times better a cause must explain the scores
_FLOOR = -12  # lower log probabilities are mostly rounding, or zero in an int8 model


class ScoreTally(Tally):
    squash: Callable[[Array], Array]  # makes probabilities of the scores

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._sample: list[Answers] = []  # each holds both models' answers on one seed

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        room = _SAMPLE * min(1, _WIDEST / reference["scores"].shape[-1]) - len(self._sample)
        rows = np.flatnonzero(~is_broken(reference) & ~is_broken(candidate))[: max(int(room), 0)]
        if len(rows):
            self._sample += list(stack([reference[rows], candidate[rows]]).T[..., None])

    def groups(self, reference: Answers, labels: Sequence[Label | None]) -> dict[str, Array]:
        """By the label, or else by what the reference says."""
        groups: dict[str, Array] = {}
        said, broken = self.ensemble.oracle.predictions(reference).tolist(), is_broken(reference)
        for row, label in enumerate(labels):
            classes = label if label is not None else [] if broken[row] else said[row]
            for each in classes if isinstance(classes, list) else [classes]:
                name = brief(describe(each, self.ensemble.class_names))
                if name not in groups:
                    groups[name] = np.zeros(len(labels), bool)
                groups[name][row] = True
        return groups

    def causes(self) -> list[Cause]:
        if len(self._sample) < _FEWEST:
            return []
        reference, candidate = stack(self._sample)[..., 0].T
        cause = self._squashed_twice(reference, candidate) or self._order(reference, candidate)
        return [cause] if cause else []

    def _squashed_twice(self, reference: Answers, candidate: Answers) -> Cause | None:
        scores = reference["scores"].astype(float), candidate["scores"].astype(float)
        for of_reference, (plain, twice) in ((False, scores), (True, scores[::-1])):
            if self._are_squashed(self.squash(plain), twice):
                subject, name = "The reference" if of_reference else "It", self.squash.__name__
                text = (
                    f"{subject} seems to apply {name} twice: its scores are the "
                    f"{name} of the other model's probabilities, so its confidence means "
                    f"little. Remove the second {name.title()} from its graph."
                )
                return Cause(kind=f"{name} twice", text=text, of_reference=of_reference)
        return None

    def _are_squashed(self, probabilities: Array, scores: Array) -> bool:
        """Whether one model's scores, which should be logits, are the other's probabilities."""
        return bool(np.abs(scores - probabilities).sum() * _GAIN < np.abs(probabilities).sum())

    def _order(self, reference: Answers, candidate: Answers) -> Cause | None:
        """Matches the columns on half of the seeds, and tries that order on the others."""
        fitted, held = slice(0, None, 2), slice(1, None, 2)
        before = self.ensemble.oracle.drift(reference[held], candidate[held]).mean()
        flips = self.ensemble.oracle.judge(stack([reference, candidate])).differ
        if reference["scores"].shape[-1] > _WIDEST or not flips.any():
            return None
        ranked = [pack(scores=np.sort(each["scores"][held])) for each in (reference, candidate)]
        if not self.ensemble.oracle.drift(*ranked).mean() * _GAIN < before:
            return None  # no order brings the scores nearer than sorting each seed's does
        from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

        own, theirs = (self._profiles(each[fitted]) for each in (candidate, reference))
        _, meaning = linear_sum_assignment(own.T @ theirs, maximize=True)
        mended = candidate.copy()
        mended["scores"][:, meaning] = candidate["scores"]
        after = self.ensemble.oracle.drift(reference[held], mended[held]).mean()
        if not after * _GAIN < before:
            return None
        # A model that has a class_map already needs another one than this, which comes on top.
        is_whole = all(model.config.class_map is None for model in self.ensemble.models)
        advice = order_advice(dict(enumerate(meaning.tolist())), is_whole, self.ensemble.name)
        return Cause(kind="class order", text=advice)

    def _profiles(self, answers: Answers) -> Array:
        """The columns whose best match in the least squares shows which class is which."""
        probabilities = self.squash(answers["scores"].astype(float))
        return np.log(probabilities + np.exp(_FLOOR))


class LabelTally(ScoreTally):
    squash = staticmethod(sigmoid)


class ClassTally(ScoreTally):
    squash = staticmethod(softmax)

    def _are_squashed(self, probabilities: Array, scores: Array) -> bool:
        """Logits are known only up to a constant. Two classes may also come from one sigmoid."""
        forms = [probabilities, *([probabilities * [0, 1]] if scores.shape[1] == 2 else [])]
        are_squashed = super()._are_squashed
        return any(are_squashed(_centred(form), _centred(scores)) for form in forms)


def _centred(rows: Array) -> Array:
    return rows - rows.mean(axis=1, keepdims=True)
