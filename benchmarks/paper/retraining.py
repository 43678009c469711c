"""Retraining with generated, random and FGSM inputs, and with none."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.data import lenets
from benchmarks.paper import networks
from benchmarks.paper.tables import Results, percent
from benchmarks.paper.trial import Digits, Trial, fgsm, inputs_of
from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.kinds.registry import target_for
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.base import Oracle
from dxonnx.tools.repair.examples import Examples
from dxonnx.tools.repair.labelling import label_findings
from dxonnx.tools.repair.scope import Scope
from dxonnx.tools.repair.tuning import Tuner, usual_epochs
from dxonnx.tools.repair.write_back import write_copy

_TRAIN, _SEEDS, _FRESH_SEEDS, _TEST = 5000, 400, 100, 4500
_STEPS = {"Under-trained": 160, "Converged": networks.CONVERGED}
_EXTRA, _HOLDOUT, _FGSM_STEP = 100, 0.2, 16
_ALL = "All findings, true labels"
_SPACE = ImageSpace.pixels(28, 28, 1)


def measure(trial: Trial, results: Results) -> None:
    training, seeds, fresh, test = trial.digits(_TRAIN, _SEEDS, _FRESH_SEEDS, _TEST)
    peers = lenets(trial.data)[::2]  # LeNet-1 and LeNet-5
    for state, steps in _STEPS.items():
        weights = networks.train(training, trial.random_seed, steps)
        original = networks.write(weights, trial.path(".onnx"))
        tables = trial.digit_audit([original, *peers], seeds)
        run = trial.audit(tables)
        scope = Scope.of(run, Listener())
        oracle = scope.target.oracle
        labelled = label_findings(scope, _HOLDOUT, trial.random_seed)
        usable = [f for f, out in zip(labelled.findings, labelled.held_out, strict=True) if not out]
        voted = [finding for finding in usable if scope.vote(finding) is not None]
        right = sum(scope.vote(finding) == finding.label for finding in voted)
        results.add("Votes", state, {"Right, %": percent(right, len(voted))})
        voted = [voted[at] for at in trial.rng.permutation(len(voted))[:_EXTRA]]
        plain = seeds[trial.rng.choice(np.unique([f.seed for f in usable]), _EXTRA, replace=False)]
        attacks = fgsm(trial.ensemble(tables).heads[0], plain.images, plain.labels, _FGSM_STEP)
        extras = {
            "No extra inputs": plain[:0],
            "100 random": plain,
            "100 FGSM": Digits(attacks, plain.labels),
            "100 findings, model-labelled": Digits(
                inputs_of(run, voted), np.array([scope.vote(finding) for finding in voted])
            ),
            _ALL: Digits(*labelled.examples[~labelled.held_out].load()),
        }
        ensembles = {"Before": [original, *peers]} | {
            name: [_retrained(trial, original, oracle, training, extra), *peers]
            for name, extra in extras.items()
        }
        if steps == networks.CONVERGED:  # a model cannot mend the findings that its peers get wrong
            mended = [_retrained(trial, peer, oracle, training, extras[_ALL]) for peer in peers]
            ensembles["The same, and the two LeNets too"] = [ensembles[_ALL][0], *mended]
        held = Digits(*labelled.examples[labelled.held_out].load())
        for name, files in ensembles.items():
            results.add(state, name, _figures(trial, files, oracle, test, held, fresh))


def _retrained(
    trial: Trial, original: Path, oracle: Oracle, training: Digits, extra: Digits
) -> Path:
    """As `dxonnx retrain` does it, but with any extra inputs."""
    (head,) = trial.ensemble(trial.digit_audit([original], training[:4])).heads
    tuner = Tuner(head, target_for(oracle))
    epochs = usual_epochs(len(training))
    tuner.fit(_examples(training), _examples(extra), epochs, trial.random_seed, Listener())
    write_copy(onnx_file(head.model.file, "retrain"), tuner.weights(), path := trial.path(".onnx"))
    return path


def _examples(digits: Digits) -> Examples:
    return Examples(_SPACE, digits.images.__getitem__, np.arange(len(digits)), digits.labels)


def _figures(
    trial: Trial, files: Sequence[Path], oracle: Oracle, test: Digits, held: Digits, fresh: Digits
) -> dict[str, float]:
    """Of the first file."""
    tables = trial.digit_audit(files, fresh)
    ensemble = trial.ensemble(tables)
    answers, on_test = ensemble.verdict(held.images), ensemble.heads[0].answers(test.images)
    again = trial.audit(tables, shrink=False).records(Finding)
    return {
        "Accuracy, %": _share(oracle.predictions(on_test) == test.labels),
        "Held-out findings: wrong, %": _share(oracle.predictions(answers[0]) != held.labels),
        "Held-out findings: disagree, %": _share(oracle.judge(answers).differ),
        "Fresh audit: wrong": sum(finding.predictions[0] != finding.label for finding in again),
    }


def _share(flags: Array) -> float:
    return percent(flags.sum(), len(flags))
