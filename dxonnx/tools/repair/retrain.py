"""Fine-tune one model of a run on its findings, and measure what that changed."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from dxonnx.audit.certificates.noise import check_takes_noise, checked_deviation
from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.backends.probes import agree, differences
from dxonnx.core.config import Device
from dxonnx.core.destinations import check_new_file, staged, weights_path
from dxonnx.core.errors import ConfigError, ModelError, RunFolderError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.kinds.base.target import Target
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.store.reader import RunFolder
from dxonnx.tools.repair.case import Case, DataFiles
from dxonnx.tools.repair.examples import Examples
from dxonnx.tools.repair.labelling import LabelCounts, LabelledSet, label_findings
from dxonnx.tools.repair.outcome import Change, OnFindings, on_data, on_findings
from dxonnx.tools.repair.scope import Scope
from dxonnx.tools.repair.trainable import reopened, trainable_view
from dxonnx.tools.repair.write_back import write_copy

if TYPE_CHECKING:
    from dxonnx.tools.repair.tuning import Tuner

_SAMPLES = 4  # inputs on which the written file is checked
_TEST_SHARE, _MOST_TEST_SAMPLES = 0.1, 5000  # of the training data, where there is no test data


@dataclass(frozen=True)
class Recipe:
    train: DataFiles
    test: DataFiles | None = None
    model: str | None = None  # None: the one file that was given, or the model most often wrong
    epochs: int | None = None
    device: Device = "auto"
    noise: float | None = None  # the deviation to train under; findings are then not needed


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
    noise: float | None
    correct_under_noise: Change | None


def write_labelled_set(
    run: Path, out: Path, holdout: float, random_seed: int, listener: Listener
) -> LabelCounts:
    """Needs neither the models nor torch."""
    if out.suffix != ".npz":
        raise ConfigError(f"{out}: the labelled set is a NumPy archive, so end --out in .npz")
    check_new_file(out)
    labelled = label_findings(Scope.of(RunFolder(run), listener), holdout, random_seed)
    with staged(out) as draft:
        labelled.save(draft)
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
    check_new_file(out)
    noise = None if recipe.noise is None else checked_deviation(recipe.noise, "--noise")
    scope = Scope.of(RunFolder(run), listener)
    labelled = label_findings(scope, holdout, random_seed, required=noise is None)
    case = Case.open(scope, given, recipe.device, listener)
    _check_labels(case, labelled)
    at = _choose(case, labelled, recipe.model)
    ensemble, model = case.ensemble, case.ensemble.models[at]
    if noise:
        check_takes_noise(model)
    if len(model.file.files) > 1:
        check_new_file(weights_path(out))
    training, test = _split_data(case, recipe, random_seed)
    _, extra = labelled.both_inputs(~labelled.held_out)
    samples, _ = (labelled.examples if labelled.findings else training)[:_SAMPLES].load()

    from dxonnx.tools.repair.tuning import Tuner, usual_epochs  # torch takes seconds to import

    epochs = recipe.epochs or usual_epochs(len(training))
    with TemporaryDirectory(ignore_cleanup_errors=True) as spare:
        tuner = Tuner(trainable_view(ensemble, at, samples, Path(spare)), scope.target)
    with staged(out) as draft:
        tuner.fit(training, extra, epochs, random_seed, listener, noise)
        listener.progress(Progress("Checking the new file"))
        tuner.assign(write_copy(onnx_file(model.file, "retrain"), tuner.weights(), draft))
        parity = _parity(tuner, reopened(ensemble, at, draft, samples), scope.target, samples)
        gc.collect()  # unmaps the new file, which Windows cannot rename while it is mapped
    listener.progress(Progress("Measuring"))
    new = reopened(ensemble, at, out, samples)
    return Retraining(
        model.name,
        str(out),
        labelled.counts,
        len(training),
        epochs,
        parity,
        on_data(ensemble, at, new, test),
        on_findings(case, at, new, labelled, labelled.held_out),
        on_findings(case, at, new, labelled, ~labelled.held_out),
        noise,
        on_data(ensemble, at, new, test, noise) if noise else None,
    )


def _check_labels(case: Case, labelled: LabelledSet) -> None:
    target = case.scope.target
    if obstacle := target.obstacle(case.width):
        raise ModelError(
            f"{case.folder.path}: its models {obstacle}. --data-only writes the labelled "
            "findings, to train on elsewhere"
        )
    if not target.fits(labelled.examples.labels, case.width):
        raise RunFolderError(f"{case.folder.path / Finding.log}: its labels do not fit the models")


def _choose(case: Case, labelled: LabelledSet, wanted: str | None) -> int:
    if wanted is not None:
        return case.position(wanted, "--model")
    if len(case.named) == 1:
        return case.named[0]
    if len(case.ensemble.heads) == 1:
        return 0
    if not labelled.findings:
        raise ConfigError("no labelled finding shows which model to retrain; give --model")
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


def _parity(tuner: "Tuner", written: Head, target: Target[Any], samples: Array) -> float:
    """A saturated softmax would hide wrong weights, so the check is on the logits behind it.

    The file's own torch view shows those, and exists only if it matches onnxruntime's.
    """
    view, tuned = written.gradient, tuner.scores(samples)
    scores = None if view is None else view.forward(samples).answers[target.role]
    if scores is None or not agree(scores, tuned, written.model.network.precision):
        cause = written.no_gradient_reason or "their scores differ"
        raise ModelError(
            f"{written.name}: the copy with the new weights does not match the tuned model "
            f"({cause}), so nothing was written. --data-only writes the labelled findings"
        )
    if target.gives_scores(written.decoder):
        scores = written.verdict(samples)[target.role]
    return float(differences(target.shown(scores), target.shown(tuned)).max())
