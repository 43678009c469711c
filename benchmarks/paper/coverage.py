"""Neuron coverage by 100 generated inputs, against 100 test inputs and 100 FGSM inputs."""

from collections.abc import Sequence

import numpy as np

from benchmarks.paper.tables import Results, percent
from benchmarks.paper.trial import Tables, Trial, ensemble_of, fgsm, inputs_of
from dxonnx.core.records.findings import CoverageInput, Finding
from dxonnx.model.coverage import smallest_subset
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.setup.subjects import Subjects

_INPUTS, _SEEDS, _POOL = 100, 150, 2000
_THRESHOLDS = (0, 0.25, 0.5, 0.75)
_RANDOM, _GUIDED = "Random test inputs", "Best of a run with a coverage target"
_PIXEL_STEP, _COLUMN_STEP = 16, 0.25  # of FGSM: in grey levels, and in standard deviations


def measure(trial: Trial, results: Results) -> None:
    for domain, tables in trial.domains(_SEEDS).items():
        subjects = Subjects.open(trial.config(tables))
        ensemble = ensemble_of(subjects)
        models = ensemble.models
        pool = subjects.seeds.read(0, _POOL).values
        assert subjects.seeds.labels is not None
        labels = subjects.seeds.labels[:_INPUTS].astype(int)
        std = models[0].config.std
        step = _COLUMN_STEP * np.array(std) if std else _PIXEL_STEP
        attacks = [fgsm(head, pool[:_INPUTS], labels, step) for head in ensemble.heads]
        plain = trial.audit(tables)
        findings = inputs_of(plain, list(plain.records(Finding)))
        drawn = findings[trial.rng.permutation(len(findings))[:_INPUTS]]
        for threshold in _THRESHOLDS:
            kept = _everything_kept(trial, tables, threshold)
            sets = {
                _RANDOM: [pool[:_INPUTS]] * len(models),
                "FGSM": attacks,
                "Findings of a plain run": [drawn] * len(models),
                _GUIDED: [_best(models, kept, threshold)] * len(models),
                "Best of 2,000 test inputs": [_best(models, pool, threshold)] * len(models),
            }
            shares = {name: _share(models, each, threshold) for name, each in sets.items()}
            column = f"t = {threshold}"
            for name, share in shares.items():
                results.add(f"{domain}: % of neurons", name, {column: share})
            gain = {column: percent(shares[_GUIDED] - shares[_RANDOM], shares[_RANDOM])}
            results.add(f"{domain}: % of neurons", "Coverage target over random, % more", gain)


def covered(model: Model, inputs: Array, threshold: float) -> Array:
    """Per input and neuron."""
    return model.activations(inputs).scaled > threshold


def _everything_kept(trial: Trial, tables: Tables, threshold: float) -> Array:
    run = trial.audit(tables | {"coverage": {"threshold": threshold}}, target_coverage=1)
    return inputs_of(run, [*run.records(Finding), *run.records(CoverageInput)])


def _best(models: Sequence[Model], inputs: Array, threshold: float) -> Array:
    """Each in turn is the input that adds most neurons, over all the models."""
    met = np.hstack([covered(model, inputs, threshold) for model in models])
    return inputs[smallest_subset(dict(enumerate(map(np.flatnonzero, met))))[:_INPUTS]]


def _share(models: Sequence[Model], inputs: Sequence[Array], threshold: float) -> float:
    """The mean over the models, each on its own inputs."""
    pairs = zip(models, inputs, strict=True)
    return 100 * np.mean([covered(model, x, threshold).any(0).mean() for model, x in pairs])
