"""`dxonnx retrain` and `dxonnx trace`: what to do about a run's findings."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import out, print_json, say, share, table, text
from dxonnx.core.words import counted

if TYPE_CHECKING:
    from dxonnx.core.config import Device
    from dxonnx.tools.repair.labelling import LabelCounts
    from dxonnx.tools.repair.retrain import Retraining
    from dxonnx.tools.repair.trace import Tracing

_DATA = "Data"
_TRAIN_HELP = "The model's training data, in any form that seeds can have."

ModelFiles = Annotated[
    list[str] | None,
    o.argument("MODEL", "Where the models are now, or files that replace them, as for verify."),
]
Labels = Annotated[Path | None, o.option("A file with the training labels.", _DATA, "PATH")]
LabelColumn = Annotated[
    str | None, o.option("The column that holds the labels; default: the run's.", _DATA, "NAME")
]


class MethodName(StrEnum):
    rejected = "rejected"
    similarity = "similarity"
    trigger = "trigger"


def retrain(
    run: o.RunPath,
    target: Annotated[
        Path, o.option("The new .onnx file, or an .npz with --data-only.", None, "FILE", "--out")
    ],
    models: ModelFiles = None,
    model: Annotated[
        str | None, o.option("The model to retrain; default: the most often wrong.", None, "NAME")
    ] = None,
    train: Annotated[Path | None, o.option(_TRAIN_HELP, _DATA, "PATH")] = None,
    labels: Labels = None,
    test: Annotated[
        Path | None,
        o.option("Data to measure accuracy on; default: a tenth of --train.", _DATA, "PATH"),
    ] = None,
    test_labels: Annotated[
        Path | None, o.option("A file with the test labels.", _DATA, "PATH")
    ] = None,
    label_column: LabelColumn = None,
    holdout: Annotated[
        float,
        o.option("The share of seeds whose findings only test; default 0.2.", None, "SHARE"),
    ] = 0.2,
    epochs: Annotated[
        int | None, o.option("Passes over --train; default 5, or more if it is small.", None, "N")
    ] = None,
    random_seed: Annotated[
        int, o.option("For the splits and the order; default 0.", None, "N")
    ] = 0,
    noise: Annotated[
        float | None,
        o.option("Train under Gaussian noise of this deviation, as for certify.", None, "S"),
    ] = None,
    data_only: Annotated[
        bool, o.option("Only write the labelled findings.", None, None, "--data-only")
    ] = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Fine-tune a copy of one model on a run's findings, mixed with its training data."""
    from dxonnx.api.retraining import check_numbers, recipe_of
    from dxonnx.tools.repair.retrain import retrain_model, write_labelled_set

    check_numbers(holdout, epochs, random_seed)
    paths = {"train": train, "labels": labels, "test": test, "test_labels": test_labels}
    where: Device = device.value if device else "auto"
    recipe = recipe_of(paths, models or (), label_column, model, epochs, where, noise, data_only)
    if recipe is None:
        with display() as listener:
            counts = write_labelled_set(run, target, holdout, random_seed, listener)
        if as_json:
            print_json({"out": str(target), "labels": asdict(counts)})
            return
        _print_labels(counts)
        say(f"Labelled set: {target}", "bold")
        return
    with display() as listener:
        result = retrain_model(run, models or (), target, recipe, holdout, random_seed, listener)
    if as_json:
        print_json(asdict(result))
    else:
        _print_retraining(result)


def trace(
    run: o.RunPath,
    train: Annotated[Path, o.option(_TRAIN_HELP.replace("model", "suspect"), _DATA, "PATH")],
    target: Annotated[Path, o.option("A new folder for the results.", None, "DIR", "--out")],
    models: ModelFiles = None,
    suspect: Annotated[
        str | None, o.option("The model whose training data is in doubt.", None, "NAME")
    ] = None,
    trusted: Annotated[
        str | None, o.option("The model to believe; of two, by default the other.", None, "NAME")
    ] = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    method: Annotated[
        MethodName | None,
        o.option(
            "rejected (default): labels that the trusted model rejects. "
            "similarity: samples that look like the findings. "
            "trigger (default after a suspicious backdoor search): samples that carry it.",
            None,
            "NAME",
        ),
    ] = None,
    classes: Annotated[
        tuple[str, str] | None,
        o.option("Only look for samples of class A that are labelled B.", None, "A B"),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the training samples that may have misled a suspect model."""
    from dxonnx.tools.repair.case import DataFiles
    from dxonnx.tools.repair.trace import Question, trace_samples

    files = DataFiles(train, labels, label_column)
    question = Question(files, trusted, suspect, method.value if method else None, classes)
    with display() as listener:
        result = trace_samples(run, models or (), target, question, listener)
    if as_json:
        print_json(asdict(result))
    else:
        _print_tracing(result)


def _print_labels(counts: "LabelCounts") -> None:
    parts = {
        "with a true label": counts.true,
        "model-labelled": counts.model_labelled,
        "left out for want of a majority": counts.left_out,
    }
    say(f"Findings: {', '.join(f'{count:,} {how}' for how, count in parts.items() if count)}.")
    say(f"Split by seed: {counts.trained_on:,} to train on, {counts.held_out:,} held out.")


def _print_retraining(result: "Retraining") -> None:
    has_findings = bool(result.labels.trained_on)
    if has_findings:
        _print_labels(result.labels)
    data, epochs = counted(result.training_samples, "sample"), counted(result.epochs, "epoch")
    say(f"Trained {result.model} for {epochs}, with {data} of its training data.\n")
    changes = {
        "Held-out data: correct": result.correct,
        "Held-out data under the noise: correct": result.correct_under_noise,
        f"Held-out findings: {result.model} is wrong": result.held_out.wrong,
        "Held-out findings: the answers conflict": result.held_out.disagree,
        f"Trained-on findings: {result.model} is wrong": result.trained_on.wrong,
        "Trained-on findings: the answers conflict": result.trained_on.disagree,
    }
    figures = table("", "Inputs", "Before", "After")
    for what, change in changes.items():
        if change is None or not (change.total or has_findings):
            continue
        shares = (share(count, change.total) for count in (change.before, change.after))
        figures.add_row(*map(text, (what, f"{change.total:,}", *shares)))
    out.print(figures)
    say(f"\nThe new file matches the tuned model in onnxruntime, within {result.parity:.1g}.")
    if has_findings:
        say("Any change of weights moves findings off the border, so audit it afresh as well.")
    if result.noise:
        say(f"Training certifies nothing; dxonnx certify --sigma {result.noise:g} does.")
    say(f"Model: {result.out}", "bold")


def _print_tracing(result: "Tracing") -> None:
    listed = f"{result.listed:,} of {counted(result.samples, 'training sample')}"
    if result.method == "trigger":
        say(f"Found the trigger of {result.suspect} in {listed}.", "bold")
    elif result.method == "rejected":
        say(f"{result.trusted} rejects the label of {listed}.", "bold")
    else:
        findings = counted(result.findings or 0, "finding")
        models = f"{result.suspect} differs from {result.trusted}"
        say(f"Ranked {listed} by similarity to {findings} on which {models}.", "bold")
    if result.groups:
        if result.method != "rejected":
            say(f"Of these, {result.trusted} rejects the label of:")
        groups = table("Label", f"{result.trusted} says", "Samples", left=2)
        for group in result.groups:
            groups.add_row(*map(text, (group.label, group.trusted, f"{group.samples:,}")))
        out.print(groups)
    say(f"List: {result.csv}")
    if result.sheet:
        say(f"Contact sheet: {result.sheet}")
