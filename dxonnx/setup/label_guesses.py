"""A guess about the labels is kept only where the reference's answers bear it out."""

import re
from typing import Any

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.classes import add_note
from dxonnx.inputs.labels.truth import Labels
from dxonnx.inputs.table.space import TableSpace
from dxonnx.kinds.registry import kind_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken

_SAMPLE = 256  # labelled seeds, spread over the source, on which a guess is tried
_SHIFT_SAMPLE = 32  # labels that are off by one are nearly all wrong, which few seeds show
_BATCH = 16
_BY_CHANCE = 0.05  # an accuracy that guessing would reach more often than this bears nothing out
_FEWEST_MISTAKES = 3  # of one class for another, before they suggest another numbering
_REMEDY = "List the classes in the models' order in a file, and set [oracle] class_names"


def borne_out(seeds: Seeds, labels: Labels, ensemble: Ensemble, reference: int) -> Labels | None:
    """The labels, or `None` if they were only the names of folders and turn out to be no classes.
    Raises SeedError where another reading fits as well."""
    known = [at for at, label in enumerate(labels) if label is not None]
    if not known:
        return labels
    if seeds.labels_in_order and seeds.are_files:
        _check_order(seeds, labels, ensemble, reference)
    if ensemble.oracle.reads not in ("classes", "labels"):
        return labels
    if seeds.guessed_numbering:
        confusion = _confusion(seeds, labels, ensemble, reference, known, _SAMPLE)
        return labels if _is_numbered_rightly(seeds, confusion) else None
    if _may_count_from_one(seeds, labels):
        confusion = _confusion(seeds, labels, ensemble, reference, known, _SHIFT_SAMPLE)
        shifted = np.trace(confusion, -1)
        if shifted >= _FEWEST_MISTAKES and 2 * shifted > confusion.sum():
            raise SeedError(
                f"{seeds.labels_path or seeds.path}: no label is 0, and the models' answers fit "
                "labels that count from 1. Put 1, 2, 3, ... on a line each in a file, up to the "
                "number of classes, and set [oracle] class_names"
            )
    return labels


def refuse_unused(config: SeedsConfig, seeds: Seeds, causes: list[str]) -> None:
    """For labels that no head took. A table's label column may be named only to leave it out."""
    if config.labels or (config.label_column and not isinstance(seeds.space, TableSpace)):
        cause = causes[-1] if causes else "Every label is empty."
        flag = "--labels" if config.labels else "--label-column"
        raise SeedError(
            f"{config.labels or seeds.path}: {cause[0].lower()}{cause[1:]} Leave out {flag}, or "
            "set `kind` under [oracle] if the models' answers are of another kind"
        )


def _may_count_from_one(seeds: Seeds, labels: Labels) -> bool:
    """Whether numbers were taken for classes as they are, and none of them is 0."""
    assert seeds.labels is not None
    pairs = zip(seeds.labels.tolist(), labels, strict=True)
    return all(own is None or (own and raw in (own, str(own))) for raw, own in pairs)


def _is_numbered_rightly(seeds: Seeds, confusion: Array) -> bool:
    from scipy.optimize import linear_sum_assignment
    from scipy.stats import binom

    right, total = int(np.trace(confusion)), int(confusion.sum())
    is_telling = (confusion >= _FEWEST_MISTAKES) | np.eye(len(confusion), dtype=bool)
    counts = np.where(is_telling, confusion, 0)
    best = int(counts[linear_sum_assignment(counts, maximize=True)].sum())
    chance = float(confusion.sum(0) @ confusion.sum(1)) / max(total, 1) ** 2
    how = seeds.guessed_numbering
    if best == right and binom.sf(right - 1, total, chance) < _BY_CHANCE:
        add_note(seeds, f"The labels were numbered {how}, which the models' answers bear out.")
        return True
    cause = f"numbered {how}, they fit {right} of {total} answers"
    if seeds.labels_path is None and binom.sf(best - 1, total, chance) >= _BY_CHANCE:
        add_note(seeds, f"The folder names were not used as labels: {cause}. {_REMEDY}.")
        return False
    verdict = f"and {best} in another order" if best > right else "as chance might"
    raise SeedError(
        f"{seeds.labels_path or seeds.path}: the labels name no class of the models; {cause}, "
        f"{verdict}. {_REMEDY}"
    )


def _check_order(seeds: Seeds, labels: Labels, ensemble: Ensemble, reference: int) -> None:
    """Seeds are in the order of their paths, with 10.png before 2.png, but most lists are not."""
    padded = [
        re.sub(r"[0-9]+", lambda run: run[0].zfill(20), n.casefold()) for n in seeds.names or ()
    ]
    other = [labels[at] for at in np.argsort(np.argsort(padded, kind="stable")).tolist()]
    pairs = enumerate(zip(labels, other, strict=True))
    unlike = [at for at, pair in pairs if None not in pair and pair[0] != pair[1]]
    if not unlike:
        return
    setup = kind_of(ensemble.oracle).setup(ensemble)
    rows, answers = _answers(seeds, ensemble, reference, unlike, _SAMPLE)
    if not rows:
        return
    measure, said = setup.by_labels(), setup.predictions(answers)
    readings: list[list[Any]] = [[each[at] for at in rows] for each in (labels, other)]
    own, rival = (measure.score(said, setup.truths(each)) for each in readings)
    if own <= rival or own < measure.works:
        raise SeedError(
            f"{seeds.labels_path}: names no file, and the models' answers do not show that its "
            f"labels follow the order of the paths, in which {seeds.name(unlike[0])!r} is seed "
            f"{unlike[0]}. Give --labels a file with each image's name beside its label"
        )


def _confusion(
    seeds: Seeds, labels: Labels, ensemble: Ensemble, reference: int, known: list[int], most: int
) -> Array:
    """How often the reference gives each class (across) to the seeds of each label (down)."""
    rows, answers = _answers(seeds, ensemble, reference, known, most)
    confusion = np.zeros((ensemble.heads[reference].decoder.width,) * 2, np.int32)
    for at, said in zip(rows, ensemble.oracle.predictions(answers), strict=True):
        truth, given = (set(np.ravel(each).tolist()) for each in (np.array(labels[at]), said))
        for label in truth:  # a label that is given is not also mistaken for the seed's others
            confusion[label, [label] if label in given else list(given - truth)] += 1
    return confusion


def _answers(
    seeds: Seeds, ensemble: Ensemble, reference: int, among: list[int], most: int
) -> tuple[list[int], Answers]:
    """Of those seeds in a sample that can be read, and on which the reference gives numbers."""
    chosen, head = among[:: -(-len(among) // most)], ensemble.heads[reference]
    rows, parts = [], []
    for start in range(0, len(chosen), _BATCH):
        read = [seeds.read(at, at + 1) for at in chosen[start : start + _BATCH]]
        rows += [at for each in read for at in each.indices.tolist()]
        parts.append(head.verdict(np.concatenate([each.values for each in read])))
    answers = np.concatenate(parts)
    is_sound = ~is_broken(answers)
    return np.array(rows, int)[is_sound].tolist(), answers[is_sound]
