"""`retrain`, for the command line and the Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from dxonnx.api.arguments import Model, StrPath, replacements
from dxonnx.api.folders import Run, folder_of
from dxonnx.api.given import Given, as_path
from dxonnx.core.config import Device
from dxonnx.core.config.load import validate_config
from dxonnx.core.config.trust import trusting
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener
from dxonnx.tools.repair.case import DataFiles
from dxonnx.tools.repair.retrain import Recipe, retrain_model, write_labelled_set


def retrain(
    run: StrPath | Run,
    models: Model | Sequence[Model] | Mapping[str, Model] = (),
    *,
    out: StrPath,
    train: StrPath | None = None,
    labels: StrPath | None = None,
    test: StrPath | None = None,
    test_labels: StrPath | None = None,
    label_column: str | None = None,
    model: str | None = None,
    holdout: float = 0.2,
    epochs: int | None = None,
    random_seed: int = 0,
    noise: float | None = None,
    data_only: bool = False,
    device: Device = "auto",
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx retrain --json` prints. `models` is as for `verify`, and the data are paths."""
    validate_config({"search": {"device": device}}, None)
    folder, file = folder_of(run), as_path(out, "out")
    named = {"train": train, "labels": labels, "test": test, "test_labels": test_labels}
    paths = {key: as_path(each, key) for key, each in named.items() if each is not None}
    check_numbers(holdout, epochs, random_seed)
    with trusting(trust), Given() as given:
        files = replacements(given, models)
        recipe = recipe_of(paths, files, label_column, model, epochs, device, noise, data_only)
        if recipe is None:
            counts = write_labelled_set(folder, file, holdout, random_seed, Listener())
            return {"out": str(file), "labels": asdict(counts)}
        return asdict(retrain_model(folder, files, file, recipe, holdout, random_seed, Listener()))


def check_numbers(holdout: object, epochs: object, random_seed: object) -> None:
    if not (isinstance(holdout, Real) and 0 <= float(holdout) < 1):
        raise ConfigError("--holdout must be at least 0, and less than 1")
    if not (epochs is None or (isinstance(epochs, Integral) and int(epochs) > 0)):
        raise ConfigError("--epochs must be at least 1")
    if not (isinstance(random_seed, Integral) and int(random_seed) >= 0):
        raise ConfigError("--random-seed must be at least 0")


def recipe_of(
    paths: Mapping[str, Path | None],
    models: Sequence[str],
    label_column: str | None,
    model: str | None,
    epochs: int | None,
    device: Device,
    noise: float | None,
    data_only: bool,
) -> Recipe | None:
    """None where only the labelled findings are to be written."""
    train, labels, test, test_labels = map(paths.get, ("train", "labels", "test", "test_labels"))
    if test_labels and not test:
        raise ConfigError("--test-labels needs --test")
    if data_only:
        if noise is not None:
            raise ConfigError("--data-only trains nothing, so it takes no --noise")
        if models or model or train or labels or test or label_column or epochs:
            raise ConfigError("--data-only trains nothing, so it takes no models and no data")
        return None
    if train is None:
        raise ConfigError(
            "give the model's training data with --train, or it would forget what it knows; "
            "--data-only just writes the labelled findings"
        )
    tested = DataFiles(test, test_labels, label_column) if test else None
    return Recipe(DataFiles(train, labels, label_column), tested, model, epochs, device, noise)
