"""Fine-tune one model of a run on its findings, and measure what that changed."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from dxonnx.config import Device
from dxonnx.errors import ConfigError, ModelError, RunFolderError, SeedError
from dxonnx.model import Ensemble, Model
from dxonnx.progress import Listener, Progress
from dxonnx.repair.case import Case, DataFiles
from dxonnx.repair.examples import Examples
from dxonnx.repair.labelling import LabelCounts, LabelledSet, label_findings
from dxonnx.repair.output import check_free, staged
from dxonnx.repair.trainable import reopened, trainable_view
from dxonnx.repair.write_back import weights_path, write_copy
from dxonnx.run_folder import Finding, RunFolder
from dxonnx.runtime.probes import agree, differences
from dxonnx.types import Array

if TYPE_CHECKING:
    from dxonnx.repair.tuning import Tuner

_SAMPLES = 4  # inputs on which the written file is checked
_TEST_SHARE, _MOST_TEST_SAMPLES = 0.1, 5000  # of the training data, where there is no test data


@dataclass(frozen=True)
class Recipe:
    train: DataFiles
    test: DataFiles | None = None
    model: str | None = None  # None: the one file that was given, or the model most often wrong
    epochs: int | None = None
    device: Device = "auto"


@dataclass(frozen=True)
class Change:
    """A count among `total` inputs, with the original file and with the written one."""

    total: int
    before: int
    after: int


@dataclass(frozen=True)
class OnFindings:
    wrong: Change  # the retrained model misses the label
    disagree: Change  # the run's models disagree


@dataclass(frozen=True)
class Retraining:
    model: str
    out: str
    labels: LabelCounts
    training_samples: int
    epochs: int
    parity: float  # onnxruntime's largest difference from the tuned module, in probability or value
    correct: Change  # of the held-out data
    held_out: OnFindings
    trained_on: OnFindings


def write_labelled_set(run: Path, out: Path, holdout: float, random_seed: int) -> LabelCounts:
    """Needs neither the models nor torch."""
    if out.suffix != ".npz":
        raise ConfigError(f"{out}: the labelled set is a NumPy archive, so end --out in .npz")
    check_free(out)
    labelled = label_findings(RunFolder(run), holdout, random_seed)
    with staged(out.parent) as scratch:
        labelled.save(scratch / out.name)
    return labelled.counts


def retrain_model(
    run: Path,
    given: Sequence[str],
    out: Path,
    recipe: Recipe,
    holdout: float,
    random_seed: int,
    listener: Listener,
) -> Retraining:
    if out.suffix == ".npz":
        raise ConfigError(f"{out}: for the labelled set add --data-only; a model ends in .onnx")
    check_free(out)
    folder = RunFolder(run)
    labelled = label_findings(folder, holdout, random_seed)
    case = Case.open(folder, given, recipe.device, listener)
    _check_labels(case, labelled)
    at = _choose(case, labelled, recipe.model)
    model, oracle = case.ensemble.models[at], case.ensemble.oracle
    if len(model.file.files) > 1:
        check_free(weights_path(out))
    training, test = _split_data(case, recipe, random_seed)
    extra, samples = labelled.examples[~labelled.held_out], labelled.examples[:_SAMPLES].load()[0]

    from dxonnx.repair.tuning import Tuner, usual_epochs  # torch takes seconds to import

    epochs = recipe.epochs or usual_epochs(len(training))
    with TemporaryDirectory(ignore_cleanup_errors=True) as spare:
        tuner = Tuner(trainable_view(model, samples, Path(spare), recipe.device), oracle)
    with staged(out.parent) as scratch:
        tuner.fit(training, extra, epochs, random_seed, listener)
        listener.progress(Progress("Checking the new file"))
        tuner.assign(write_copy(model.file, tuner.weights(), scratch / out.name))
        parity = _parity(
            tuner, reopened(model, scratch / out.name, samples, recipe.device), samples
        )
        gc.collect()  # unmaps the new file, which Windows cannot rename while it is mapped
    listener.progress(Progress("Measuring"))
    new = reopened(model, out, samples, recipe.device)
    return Retraining(
        model.name,
        str(out),
        labelled.counts,
        len(training),
        epochs,
        parity,
        _correct(case.ensemble, model, new, test),
        _on_findings(case.ensemble, at, new, labelled.examples[labelled.held_out]),
        _on_findings(case.ensemble, at, new, extra),
    )


def _check_labels(case: Case, labelled: LabelledSet) -> None:
    labels, width = labelled.examples.labels, case.ensemble.models[0].width
    if not case.ensemble.oracle.classifier and width > 1:
        raise ModelError(
            f"{case.folder.path}: its models predict {width} values each, and training labels can "
            "hold only one. --data-only writes the labelled findings, to train on elsewhere"
        )
    if labels.ndim > 1 or (
        case.ensemble.oracle.classifier and not np.isin(labels, range(width)).all()
    ):
        raise RunFolderError(f"{case.folder.path / Finding.log}: its labels do not fit the models")


def _choose(case: Case, labelled: LabelledSet, wanted: str | None) -> int:
    if wanted is not None:
        return case.position(wanted, "--model")
    if len(case.named) == 1:
        return case.named[0]
    predictions = np.array([finding.predictions for finding in labelled.findings]).T
    wrong = (~case.ensemble.oracle.correct(predictions, labelled.examples.labels)).sum(axis=1)
    at = int(wrong.argmax())
    case.listener.note(
        f"Retraining {case.ensemble.models[at].name}, which is wrong most often ({wrong[at]:,} of "
        f"{len(labelled.findings):,} findings); --model chooses another."
    )
    return at


def _split_data(case: Case, recipe: Recipe, random_seed: int) -> tuple[Examples, Examples]:
    training = _labelled_data(case, recipe.train, "--labels")
    if recipe.test is not None:
        return training, _labelled_data(case, recipe.test, "--test-labels")
    count = min(int(_TEST_SHARE * len(training)), _MOST_TEST_SAMPLES)
    order = np.random.default_rng(random_seed).permutation(len(training))
    case.listener.note(
        f"Accuracy is measured on {count:,} samples set aside from {recipe.train.path.name}, which "
        "the original model may have been trained on; --test gives a fairer figure."
    )
    return training[order[count:]], training[np.sort(order[:count])]


def _labelled_data(case: Case, files: DataFiles, flag: str) -> Examples:
    data = case.open_data(files)
    examples = Examples.of(data, case.listener)
    if not len(examples):
        raise SeedError(f"{files.path}: has no labels; give {flag} or --label-column")
    if missing := len(data.source) - len(examples):
        case.listener.note(f"Left out of {files.path.name} for want of a label: {missing:,}.")
    return examples


def _parity(tuner: "Tuner", written: Model, samples: Array) -> float:
    """A saturated softmax would hide wrong weights, so the check is on the logits behind it.

    The file's own torch view shows those, and exists only if it matches onnxruntime's.
    """
    view, tuned = written.gradient, tuner.scores(samples)
    if view is None or not agree(scores := view.forward(samples).scores, tuned, written.precision):
        cause = written.no_gradient_reason or "their scores differ"
        raise ModelError(
            f"{written.name}: the copy with the new weights does not match the tuned model "
            f"({cause}), so nothing was written. --data-only writes the labelled findings"
        )
    if written.head.kind != "label":  # else onnxruntime gives no scores
        scores = written.verdict(samples)
    if written.head.kind != "values":
        scores, tuned = softmax(scores, axis=1), softmax(tuned, axis=1)
    return float(differences(scores, tuned).max())


def _right(ensemble: Ensemble, scores: Array, labels: Array) -> Array:
    """Per model, how many of the labels it gives."""
    correct = ensemble.oracle.correct(ensemble.oracle.predictions(scores), labels)
    return (correct & ~np.isnan(scores[..., 0])).sum(axis=1)


def _correct(ensemble: Ensemble, old: Model, new: Model, test: Examples) -> Change:
    total, right = 0, np.zeros(2, int)
    for inputs, labels in test.batches():
        total += len(inputs)
        right += _right(ensemble, np.stack([old.verdict(inputs), new.verdict(inputs)]), labels)
    return Change(total, *right.tolist())


def _on_findings(ensemble: Ensemble, at: int, new: Model, findings: Examples) -> OnFindings:
    wrong, disagree = np.zeros(2, int), np.zeros(2, int)
    for inputs, labels in findings.batches():
        before = ensemble.verdict(inputs)
        after = before.copy()
        after[at] = new.verdict(inputs)
        wrong += len(inputs) - _right(ensemble, np.stack([before[at], after[at]]), labels)
        disagree += [ensemble.disagree(before).sum(), ensemble.disagree(after).sum()]
    total = len(findings)
    return OnFindings(Change(total, *wrong.tolist()), Change(total, *disagree.tolist()))
