"""How far a candidate's outputs, or those of a hybrid, are from the reference's on some seeds."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from dxonnx.backends.onnx.runtime import Session
from dxonnx.core.errors import ModelError
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Outputs, is_broken
from dxonnx.portable.decoders.base import Decoder
from dxonnx.tools.blame.graph import Graph

SAME = 1e-10  # a relative squared error that float32 rounding alone can leave
_SAME_RATIO = 2e-4  # and a relative difference between two typical values that it can
_BROKEN = 100.0  # the error of an output that is not finite, and the most that any other counts
# Most of a generator's logits are of tokens that it never picks, and they move together. So its
# error is the KL divergence, which adds up as squares do, on a scale on which `SAME` holds.
_PER_NAT = 1e-3


def shared_outputs(ensembles: Sequence[Ensemble]) -> dict[str, str]:
    """The reference's output for each of the candidate's that is decoded in the same way."""
    shared: dict[str, str] = {}
    for ensemble in ensembles:
        ours, theirs = (head.decoder for head in ensemble.heads)
        if len(ours.outputs) == len(theirs.outputs) and _recipe(ours) == _recipe(theirs):
            shared |= zip(theirs.outputs, ours.outputs, strict=True)
    return shared


def _recipe(decoder: Decoder) -> object:
    def unnamed(value: object) -> object:
        if isinstance(value, list | tuple):
            return [unnamed(each) for each in value]
        return None if isinstance(value, str) and value in decoder.outputs else value

    return {key: unnamed(value) for key, value in decoder.to_json().items() if key != "names"}


class Yardstick:
    """Every run is of one seed, as for a verdict."""

    def __init__(
        self, ensembles: Sequence[Ensemble], reference: Graph, candidate: Graph, seeds: Array
    ) -> None:
        self.ensembles, self.seeds = ensembles, seeds
        self._reference, self._candidate = reference, candidate
        self._feeds = [candidate.feed(seed) for seed in seeds]
        self._shared = shared_outputs(ensembles)
        self._truth = reference.model.run(seeds)
        self._answers = [_answers(each.heads[0].decoder, self._truth) for each in ensembles]
        self.is_sound = ~np.any([is_broken(each) for each in self._answers], axis=0)
        if not self.is_sound.any():
            raise ModelError(f"{reference.model.file.path}: gives NaN or infinity on every seed.")

    @cached_property
    def untouched(self) -> Outputs:
        """The outputs of the candidate's own file."""
        return self._candidate.model.run(self.seeds)

    def run(self, session: Session, inputs: Collection[str]) -> Outputs:
        feeds = self._feeds
        if not feeds[0].keys() >= set(inputs):
            both = (a | self._reference.feed(b) for a, b in zip(feeds, self.seeds, strict=True))
            feeds = [{name: feed[name] for name in inputs} for feed in both]
        encoder = self._candidate.model.encoder
        runs = map(encoder.unpadded, map(session.run, feeds), encoder.singly(self.seeds))
        return [dict(zip(session.outputs, run, strict=True)) for run in runs]

    def errors(self, outputs: Outputs, selected: Collection[str]) -> Array:
        """Per seed, the squared error of the outputs as a share of their variance, over all heads.

        Squared errors from separate causes add up, and vary far less from seed to seed than drift
        does. Drift stands in where outputs cannot be compared number by number, as those that are
        `selected` by their values cannot.
        """
        total = np.zeros(len(self.seeds))
        for at, ensemble in enumerate(self.ensembles):
            names = [name for name in ensemble.heads[1].decoder.outputs if self._is_dense(name)]
            names = [name for name in names if name not in selected]
            if ensemble.oracle.reads == "tokens":
                errors = [_PER_NAT * self._drift(at, outputs)]
            else:
                errors = [self._squared(name, outputs) for name in names]
            for error in errors or [self._drift(at, outputs) ** 2]:
                total += np.where(np.isfinite(error), np.minimum(error, _BROKEN), _BROKEN)
        return np.where(self.is_sound, total, 0)

    def error(self, outputs: Outputs, selected: Collection[str]) -> float:
        """Over all seeds. Averaging the roots keeps one borderline seed from deciding it."""
        return float(np.sqrt(self.errors(outputs, selected)[self.is_sound]).mean() ** 2)

    def is_same(self) -> bool:
        """Whether the candidate's file differs by no more than float32 rounding.

        The probabilities of a confident model hide a difference from the squared error, but the
        small ones among them still show it as a ratio.
        """
        dense = filter(self._is_dense, self._shared)
        is_small = self.error(self.untouched, ()) <= SAME
        return is_small and all(self._typical_gap(name) <= _SAME_RATIO for name in dense)

    def drift(self, outputs: Outputs) -> list[float | None]:
        """Per head, the oracle's mean drift. It is `None` if some answer is not finite."""
        means = (self._drift(at, outputs)[self.is_sound].mean() for at in range(len(self._answers)))
        return [float(mean) if np.isfinite(mean) else None for mean in means]

    def _is_dense(self, name: str) -> bool:
        result = self._truth[0].get(self._shared.get(name, ""))
        return isinstance(result, np.ndarray) and result.dtype.kind == "f"

    def _squared(self, name: str, outputs: Outputs) -> Array:
        truth = [each[self._shared[name]].astype(np.float64).ravel() for each in self._truth]
        finite = np.concatenate([each[np.isfinite(each)] for each in truth])
        variance = (finite.var() or np.square(finite).mean() or 1) if finite.size else 1
        errors = np.full(len(truth), np.inf)
        for at, (wanted, run) in enumerate(zip(truth, outputs, strict=True)):
            if run[name].size == wanted.size:
                kept = np.isfinite(wanted)
                gaps = wanted[kept] - run[name].ravel()[kept]
                errors[at] = gaps @ gaps / max(gaps.size, 1) / variance
        return errors

    def _typical_gap(self, name: str) -> float:
        """The median relative difference between the two files' values of an output."""
        runs = zip(self._truth, self.untouched, strict=True)
        pairs = ((truth[self._shared[name]].ravel(), own[name].ravel()) for truth, own in runs)
        ours, theirs = np.hstack([pair for pair in pairs if len(pair[0]) == len(pair[1])])
        kept = np.isfinite(ours) & (np.abs(ours) > np.finfo(np.float32).tiny)
        return float(np.median(np.abs(theirs[kept] / ours[kept] - 1))) if kept.any() else 0.0

    def _drift(self, at: int, outputs: Outputs) -> Array:
        ensemble = self.ensembles[at]
        answers = _answers(ensemble.heads[1].decoder, outputs)
        with np.errstate(invalid="ignore"):
            drift = ensemble.oracle.drift(self._answers[at], answers)
        return np.where(is_broken(answers), np.nan, drift)


def _answers(decoder: Decoder, outputs: Outputs) -> Answers:
    rows = [decoder.rows([run[name] for name in decoder.outputs])[0] for run in outputs]
    return decoder.decode(np.array(rows))
