"""Measure each seed once, and judge several draws of the seeds from those measures."""

import hashlib
from collections.abc import Sequence

import numpy as np

from benchmarks.copies import models_folder
from dxonnx.analysis.compare.measures import Inputs, Meter, conditions_of
from dxonnx.analysis.compare.sums import PairSums
from dxonnx.analysis.compare.verdict import judge, rounded
from dxonnx.config import Config, ModelConfig
from dxonnx.constraints import make_domain
from dxonnx.everyday import everyday_changes
from dxonnx.model import assemble
from dxonnx.setup.subjects import Subjects
from dxonnx.types import Answers, Array, stack
from dxonnx.words import percent

DRAWS = 5
HEADINGS = ["Reference", "Copy", "Seeds", "Drift", "Own drift", "Flips", "Accuracy drop", "Ratio"]
HEADINGS += [f"Draw {number + 1}" for number in range(DRAWS)]


def measured(config: Config, seeds: Sequence[int]) -> list[Array]:
    """For each model after the first, its measures as `(seeds, conditions)` on that many seeds."""
    reference, *copies = config.models
    subjects = Subjects.open(config.model_copy(update={"models": (reference,)}))
    (ensemble,) = assemble(subjects.config, subjects.load_models(), [])
    (labels,), source = subjects.labels([ensemble]), subjects.seeds
    changes = everyday_changes(make_domain(source.space, config.features), source)
    batch = source.read(subjects.window.start, subjects.window.start + max(seeds))
    conditions = list(conditions_of(batch, changes))
    known = [None if labels is None else labels[at] for at in batch.indices.tolist()]
    own, found = _answers(config, reference, conditions, max(seeds)), []
    for entry, count in zip(copies, seeds, strict=True):
        meter = Meter(ensemble, [(0, 1)], scores_accuracy=True)
        both = stack([own[:, :count], _answers(config, entry, conditions, count)])
        columns = [
            meter.measure(inputs, both[:, inputs.condition], known[:count])[0]
            for inputs in conditions
        ]
        found.append(np.column_stack(columns))
    return found


def _answers(config: Config, entry: ModelConfig, conditions: list[Inputs], count: int) -> Answers:
    """One model's, as `(conditions, seeds)`. They are kept beside the models."""
    key = hashlib.sha256(f"{entry!r}{entry.path.stat().st_mtime_ns}".encode())
    for inputs in conditions:
        key.update(inputs.values[:count].tobytes())
    path = models_folder() / "answers" / f"{entry.path.stem}-{key.hexdigest()[:12]}.npy"
    if not path.exists():
        subjects = Subjects.open(config.model_copy(update={"models": (entry,)}))
        (ensemble,) = assemble(subjects.config, subjects.load_models(), [])
        answers = stack([ensemble.heads[0].answers(each.values[:count]) for each in conditions])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, answers)
    return np.load(path)


def row(reference: str, copy: str, measures: Array, drawn: int) -> list[object]:
    """The figures on all the seeds, and the verdict and ratio on each draw of `drawn` of them."""
    whole = _sums(measures)
    seeds, rng = whole.conditions[0], np.random.default_rng(0)
    draws = [_sums(rng.choice(measures, drawn, replace=False)) for _ in range(DRAWS)]
    return [
        reference,
        copy,
        f"{drawn:,} of {len(measures):,}",
        f"{seeds['drift'].value:.2g}",
        f"{whole.by_seed['own_drift'].value:.2g}",
        percent(seeds["flipped"].value),
        f"{seeds['lost'].value:.1%}" if seeds["lost"].count else "–",
        _ratio(whole),
        *(f"{judge(each).verdict} {_ratio(each)}" for each in draws),
    ]


def _sums(measures: Array) -> PairSums:
    sums = PairSums(measures.shape[1])
    sums.add(measures)
    return sums


def _ratio(sums: PairSums) -> str:
    ratio = sums.ratio()
    return "–" if ratio is None else rounded(ratio.value)
