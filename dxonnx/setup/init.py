"""Work out a first config from the models and the seeds, and write it with its reasons."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dxonnx.config import ModelConfig, SeedsConfig
from dxonnx.errors import ConfigError, ModelError, SeedError
from dxonnx.graph import open_model
from dxonnx.model import Model, carried_names, describe_input, match_classes, model_names
from dxonnx.preprocessing import seed_hint
from dxonnx.seeds import Seeds, class_indices, numeric_labels, open_seeds
from dxonnx.seeds.images.source import ImageSeeds
from dxonnx.setup.candidates import Convention, candidates
from dxonnx.setup.config_text import Choice, config_text, explain
from dxonnx.setup.conventions import Ranking, rank_conventions, sample_size, top_share
from dxonnx.types import Array

_WHOLE_TABLE = 2**24  # values; a table up to this size gives its statistics from every row


@dataclass(frozen=True)
class Written:
    choices: tuple[Choice, ...]
    notes: tuple[str, ...]


def write_config(models: Sequence[Path], seeds: SeedsConfig, out: Path) -> Written:
    """Choose each model's preprocessing and the oracle, and write them to the new file `out`."""
    if os.path.lexists(out):
        raise _exists(out)
    if not models:
        raise ConfigError("name the models to write a config for")
    configs = [ModelConfig(path=path) for path in models]
    files = [open_model(path) for path in models]
    specs = [describe_input(file, config) for file, config in zip(files, configs, strict=True)]
    source = open_seeds(seeds, seed_hint(list(zip(configs, specs, strict=True))))
    indices, batch = _sample(source)

    def load(classifier: bool) -> list[Model]:
        return [
            Model(file, config, name, source.space, batch, device="cpu", classifier=classifier)
            for file, config, name in zip(files, configs, model_names(configs), strict=True)
        ]

    loaded = load(classifier=True)
    classifier = True
    if all(model.head.is_binary for model in loaded):
        regressors = load(classifier=False)
        if _predict_values(loaded, regressors, source, batch):
            loaded, classifier = regressors, False
    elif mapped := _without_background(loaded):
        configs = mapped
        loaded = load(classifier=True)
    match_classes(loaded)
    names = carried_names(loaded)
    labels = class_indices(source, names, loaded[0].width) if classifier else numeric_labels(source)
    labels = None if labels is None else labels[indices]
    is_small_table = source.space.kind == "table" and len(source) * source.space.size < _WHOLE_TABLE
    population = source.read(0, len(source)).values if is_small_table else batch
    conventions = [candidates(model, population) for model in loaded]
    rankings = rank_conventions(loaded, conventions, batch, labels, join_copies=True)
    one_class = classifier and labels is not None and top_share(labels) > 0.95
    choices = tuple(
        explain(
            model,
            ranking,
            _copies(ranking, loaded, rankings),
            alone=len(loaded) == 1,
            one_class=one_class,
        )
        for model, ranking in zip(loaded, rankings, strict=True)
    )
    tolerance = None if classifier else _tolerance([each.chosen.predictions for each in rankings])
    if isinstance(source, ImageSeeds) and source.fit:  # a `resize` written below would change it
        seeds = seeds.model_copy(update={"fit": source.fit})
    _write_new(out, config_text(choices, seeds, source.space, tolerance, out.parent))
    notes = [*source.notes, *(f"{m.name}: {warning}" for m in loaded for warning in m.warnings)]
    if tolerance is not None:
        notes.append(f"The models predict a value; check the [oracle] tolerance, {tolerance:g}.")
    return Written(choices, tuple(notes))


def _copies(
    ranking: Ranking, models: list[Model], rankings: list[Ranking]
) -> dict[str, Convention]:
    return {models[at].name: rankings[at].chosen.convention for at in ranking.copies}


def _exists(out: Path) -> ConfigError:
    return ConfigError(f"{out}: already exists; choose another --out, or remove it")


def _write_new(out: Path, text: str) -> None:
    try:
        content = text.encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.write(content)
    except UnicodeEncodeError:
        raise ConfigError(f"{out}: a path is not valid Unicode, which TOML cannot hold") from None
    except OSError as error:
        if os.path.lexists(out) and isinstance(error, FileExistsError):
            raise _exists(out) from None
        raise ConfigError(f"{out}: cannot be written: {error.strerror}") from None


def _sample(seeds: Seeds) -> tuple[Array, Array]:
    """Seeds from all over the source, which is often sorted by class."""
    count = min(sample_size(seeds.space), len(seeds))
    wanted = np.random.default_rng(0).choice(len(seeds), count, replace=False)
    parts = [seeds.read(index, index + 1) for index in wanted.tolist()]
    indices = np.concatenate([part.indices for part in parts])
    if not len(indices):
        raise SeedError(f"{seeds.path}: no image can be read ({parts[0].skipped[0][1]})")
    return indices, np.concatenate([part.values for part in parts])


def _predict_values(
    classifiers: list[Model], regressors: list[Model], seeds: Seeds, batch: Array
) -> bool:
    """Whether models with one output each are regressors rather than binary classifiers."""
    if seeds.labels is not None and seeds.labels_path is not None:
        try:
            labels = np.asarray(numeric_labels(seeds))
        except SeedError:  # names of classes
            return False
        return not np.isin(labels[np.isfinite(labels)], (-1, 0, 1)).all()
    for classifier, regressor in zip(classifiers, regressors, strict=True):
        values = regressor.scores(batch[:64])
        if classifier.head.kind != "logits" and not ((values < 0) | (values > 1)).any():
            return False
    return True


def _without_background(models: list[Model]) -> list[ModelConfig] | None:
    """Configs that drop class 0 of the models with one class more, as TensorFlow Hub's have."""
    fewest = min(models, key=lambda model: model.width)
    most = max(models, key=lambda model: model.width)
    if most.width == fewest.width:
        return None
    if most.width > fewest.width + 1:
        raise ModelError(
            f"{most.file.path} has {most.width} classes and {fewest.file.path} has "
            f"{fewest.width}; to audit them together, write a class_map for each by hand"
        )
    shifted = {"class_map": tuple(range(-1, fewest.width))}
    return [m.config.model_copy(update=shifted if m.width == most.width else {}) for m in models]


def _tolerance(predictions: list[Array]) -> float:
    """A distance that the models seldom exceed on unchanged seeds."""
    values = np.nan_to_num(np.stack(predictions))
    usual_gap = np.quantile(np.ptp(values, axis=0).max(1), 0.95)
    # Twins hardly differ, and a tolerance near zero would report rounding.
    return float(f"{max(usual_gap, 0.1 * values.std()) or 0.1:.2g}")
