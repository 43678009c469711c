"""How the effort to find a difference grows as two models become more alike."""

from collections.abc import Iterator

import numpy as np

from benchmarks.paper import networks
from benchmarks.paper.tables import Results, percent
from benchmarks.paper.trial import Digits, Trial

_TRAIN, _SEEDS = 5000, 200
_REPLACED = (1000, 100, 1)
_SHARES = (10, 100, 1000)


def measure(trial: Trial, results: Results) -> None:
    training, spare, seeds = trial.digits(_TRAIN, max(_REPLACED), _SEEDS)
    weights = networks.train(training, trial.random_seed)
    first = networks.write(weights, trial.path(".onnx"))
    for name, other in _others(trial, weights, training, spare):
        tables = trial.digit_audit([first, networks.write(other, trial.path(".onnx"))], seeds)
        one, two = trial.ensemble(tables).answers(seeds.images)["scores"]
        counts = trial.audit(tables, constraints=["occlusion"], shrink=False).manifest.counts
        figures = {
            "Score gap": np.std(one - two, axis=1).mean(),
            "Natural disagreements, %": percent(counts.natural, counts.seeds),
            "Seeds with a finding, %": percent(counts.findings, counts.agreed),
            "Evaluations per seed": counts.evaluations / counts.seeds,
            "Evaluations per finding": counts.evaluations / (counts.findings or np.nan),
        }
        results.add("The second model has", name, figures)


def _others(
    trial: Trial, weights: networks.Weights, training: Digits, spare: Digits
) -> Iterator[tuple[str, networks.Weights]]:
    """Ever closer to `weights`."""
    yield "other starting weights", networks.train(training, trial.random_seed + 1000)
    other = weights
    for count in _REPLACED:
        digits = Digits(
            np.concatenate([spare.images[:count], training.images[count:]]),
            np.concatenate([spare.labels[:count], training.labels[count:]]),
        )
        other = networks.train(digits, trial.random_seed)
        yield f"{count:,} of {len(training):,} digits replaced", other
    for share in _SHARES:
        nearer = {name: tensor.lerp(other[name], 1 / share) for name, tensor in weights.items()}
        yield f"1/{share:,} of that difference in weights", nearer
    yield "the same weights", weights
