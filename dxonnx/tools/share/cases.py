"""Choose the inputs that concern one model, and keep of each only what its maker may know."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dxonnx.core.errors import DxonnxError, ModelError
from dxonnx.core.records.comparison import UNCHANGED, Pair
from dxonnx.core.records.findings import (
    Continuation,
    Disagreement,
    DisputedObject,
    Finding,
    Move,
    NonFinite,
    Prediction,
)
from dxonnx.kinds.registry import make_oracle
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array, Label, is_broken, stack
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.reproduce.bundle import plain_arrays
from dxonnx.store.locate import locate_models
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import reload_ensembles
from dxonnx.tools.share.concern import concerns
from dxonnx.tools.share.natural import natural_seeds

# The answers whose predictions only name classes, frames or words. Any other model's value, mask
# or vector is as good as its scores, so a kind that is not listed has no expected answer.
DECISIONS = ("classes", "labels", "boxes", "frames", "transcript", "tags", "span")


@dataclass(frozen=True)
class Case:
    """One input. Of other models it holds only `expected`, and where disputed objects lie."""

    kind: Literal["disagreement", "drift", "nonfinite"]
    head: str | None
    change: str
    value: Array
    seed: Array | None = None
    prediction: Prediction | None = None
    seed_prediction: Prediction | None = None
    confidence: float | None = None
    expected: Prediction | None = None
    label: Label | None = None
    answers: dict[str, Array] = field(default_factory=dict)  # by role, and by `seed_<role>`
    objects: list[DisputedObject] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)  # the classes at issue
    motion: list[list[float]] | None = None
    moves: list[Move] = field(default_factory=list)  # of a row's columns
    continuation: Continuation | None = None
    is_natural: bool = False  # a seed on which a run's models disagree as it is


class Cases:
    """Yields the inputs of each finding: one, or its smallest and its strongest. Unchanged seeds
    come last, so that the others keep their numbers whether or not those are at hand."""

    def __init__(self, folder: RunFolder, at: int) -> None:
        self._folder, self._at, self._run = folder, at, folder.manifest
        self.notes: list[str] = []  # on what was left out
        self._oracles = {head.name: make_oracle(head.rule) for head in self._run.heads}

    def __iter__(self) -> Iterator[list[Case]]:
        folder, validation = self._folder, self._folder.validation()
        checks = validation.checks if validation else []
        failed = {check.file for check in checks if check.status == "failed"}
        for finding in (each for each in folder.records(Finding) if each.file not in failed):
            inputs = [finding, finding.at_strongest] if finding.has_two_inputs else [finding]
            if own := [each for each in inputs if concerns(folder, each, self._at)]:
                yield [self._found(each) for each in own]
        for record in folder.records(NonFinite):
            if self._at in record.models:
                head = record.head or self._run.heads[0].name
                change = (record.constraint or UNCHANGED).partition(":")[0]
                yield [Case("nonfinite", head, change, folder.input(record.file))]
        yield from ([case] for case in self._compared())
        for natural, value in natural_seeds(folder, self._at, self.notes):
            yield [replace(self._disagreement(natural, value), is_natural=True)]

    def _disagreement(self, record: Disagreement, value: Array) -> Case:
        at, oracle = self._at, self._oracles[record.head]
        arrays = self._folder.answers(record.answers_file) if record.answers_file else {}
        own = record.predictions[at]
        others = (each for each in record.predictions if each != own)
        return Case(
            "disagreement",
            record.head,
            UNCHANGED,
            value,
            prediction=own if not arrays or _is_own(oracle) else None,
            confidence=record.confidences[at] if record.confidences else None,
            expected=next(others, None) if oracle.reads in DECISIONS else None,
            label=record.label,
            answers={role: rows[at] for role, rows in arrays.items()},
            objects=[_own_object(each, at) for each in record.objects or ()],
        )

    def _found(self, finding: Finding) -> Case:
        at, before = self._at, finding.seed_predictions
        case = self._disagreement(finding, self._folder.input(finding.file))
        seed, expected = self._folder.seed_of(finding, case.value), case.expected
        if before and self._oracles[finding.head].reads in DECISIONS:
            if before[at] != case.prediction and before[at] in finding.predictions:
                expected = before[at]
            elif expected is None:
                expected = before[0]
        return replace(
            case,
            change=finding.change,
            seed=seed,
            seed_prediction=before[at] if before and case.prediction is not None else None,
            expected=expected,
            outputs=finding.outputs if case.answers and finding.scores else [],
            motion=finding.motion,
            moves=self._folder.space.moves(seed, case.value),
            continuation=finding.continuations[at] if finding.continuations else None,
        )

    def _compared(self) -> Iterator[Case]:
        """A search keeps no files of the comparison with which it opens."""
        comparison = self._run.comparison
        if comparison is None or self._run.command != "compare":
            return
        pairs = [p for p in comparison.pairs if p.candidate == self._at and p.verdict != "same"]
        for pair in sorted(pairs, key=lambda pair: pair.severity, reverse=True):
            yield from self._worst(pair)
        for fault in (each for each in comparison.faults if each.candidate == self._at):
            head = next((pair.head for pair in pairs), self._run.heads[0].name)
            for value in map(self._folder.input, fault.files):
                if answers := self._whole_answer(head, value, is_needed=False):
                    yield Case("drift", head, UNCHANGED, value, answers=answers)

    def _worst(self, pair: Pair) -> Iterator[Case]:
        oracle = self._oracles[pair.head]
        for worst in pair.worst:
            value = self._folder.input(worst.file)
            yield Case(
                "disagreement" if worst.flipped else "drift",
                pair.head,
                worst.condition,
                value,
                prediction=worst.predictions[1] if _is_own(oracle) else None,
                confidence=worst.confidences[1] if worst.confidences else None,
                expected=worst.predictions[0] if oracle.reads in DECISIONS else None,
                label=worst.label,
                answers=self._whole_answer(pair.head, value, is_needed=not _recalls(oracle)),
                continuation=worst.continuations[1] if worst.continuations else None,
            )

    def _whole_answer(self, head: str | None, value: Array, is_needed: bool) -> dict[str, Array]:
        """A comparison keeps only predictions, so the audited file gives its answer again."""
        if isinstance(self._ensembles, DxonnxError):
            if is_needed:
                raise ModelError(
                    f"{self._folder.path}: a comparison keeps no whole answers, so sharing it "
                    f"needs its models. {self._ensembles}"
                )
            return {}
        answer = self._ensembles[head].heads[self._at].verdict(value[None])
        return {} if is_broken(stack([answer])).any() and not is_needed else plain_arrays(answer)

    @cached_property
    def _ensembles(self) -> dict[str | None, Ensemble] | DxonnxError:
        try:
            models = locate_models(self._folder)
            if not (own := models[self._at]).original:
                return ModelError(f"{own.file.path} has changed since the run.")
            return {each.name: each for each in reload_ensembles(self._folder, models, "auto")}
        except DxonnxError as error:
            return error


def _recalls(oracle: Oracle) -> bool:
    return type(oracle).recall is not Oracle.recall


def _is_own(oracle: Oracle) -> bool:
    """Whether a prediction is known to be one model's alone. Some are distances to the others."""
    return _recalls(oracle) or oracle.reads in DECISIONS


def _own_object(disputed: DisputedObject, at: int) -> DisputedObject:
    """Its box may be another model's, so only whole pixels are given."""
    return DisputedObject(
        label=disputed.label,
        box=tuple(np.rint(disputed.box).tolist()),
        scores=disputed.scores[at : at + 1],
        part=disputed.part,
        change=disputed.change if disputed.model == at else None,
    )
