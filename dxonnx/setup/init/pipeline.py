"""Work out a first config from the models and the seeds, and write it with its reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import Config, ModelConfig, SearchConfig, SeedsConfig
from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.audio.source import MixedRatesError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import Convention
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.inputs.registry import input_setup
from dxonnx.kinds.registry import answer_setup, kind_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Json
from dxonnx.setup.arrangement import check_arrangement
from dxonnx.setup.conventions import conventions_for, fed_by
from dxonnx.setup.copies import look_alike
from dxonnx.setup.feeding import taken
from dxonnx.setup.init.config_text import config_text
from dxonnx.setup.init.evidence import Choice, explain, stated_source
from dxonnx.setup.init.heads import Heads, choose_heads
from dxonnx.setup.label_guesses import borne_out
from dxonnx.setup.ranking import Ranking, rank_conventions, sample_size
from dxonnx.setup.subjects import Subjects

_GEOMETRY = ("resize", "crop", "crop_offset", "interpolation", "letterbox")


@dataclass(frozen=True)
class Written:
    choices: tuple[Choice, ...]
    notes: tuple[str, ...]


def write_config(paths: Sequence[Path], seeds: SeedsConfig, out: Path) -> Written:
    """Choose each model's preprocessing and the oracles, and write them to the new file `out`."""
    check_new_file(out)
    if not paths:
        raise ConfigError("name the models to write a config for")
    entries = tuple(ModelConfig(path=path) for path in paths)
    try:
        subjects, indices, batch, heads = _open(entries, seeds)
    except MixedRatesError as error:
        if not error.has_labels:
            raise
        read = seeds.model_copy(update={"sample_rate": error.highest})
        subjects, indices, batch, heads = _open(entries, read)
    is_fitted = isinstance(subjects.seeds, ImageSeeds) and subjects.seeds.fit
    if is_fitted and all(model.config.letterbox for model in heads.ensembles[0].models):
        # Only now is it known that every model keeps a photo's aspect.
        seeds = seeds.model_copy(update={"fit": seeds.fit or "pad"})
        subjects, indices, batch, heads = _open(entries, seeds)
    source, inputs = subjects.seeds, input_setup(subjects.seeds.space)
    ensembles, labels = heads.ensembles, subjects.labels(heads.ensembles, checked=False)
    # One head decides the preprocessing for all: that with the labels, or else the first.
    deciding = next((at for at, own in enumerate(labels) if own is not None), 0)
    known = labels[deciding]
    models, population = ensembles[0].models, inputs.population(source, batch)
    conventions = [_conventions(model, models[0], population) for model in models]

    def ranked(truths: Labels | None) -> tuple[list[Ranking], Ensemble]:
        ensemble = ensembles[deciding]
        own = None if truths is None else [truths[at] for at in indices.tolist()]
        found = rank_conventions(ensemble, conventions, batch, own, join_copies=True)
        pairs = zip(ensemble.heads, found, strict=True)
        return found, replace(ensemble, heads=[fed_by(h, r.chosen.convention) for h, r in pairs])

    # A guess is tried under the best preprocessing, since the models may fail under any other.
    rankings, tuned = ranked(known)
    try:
        kept_labels = known and borne_out(source, known, tuned, 0)
    except SeedError as error:
        kept_labels = None
        source.notes.append(f"The labels were not used, and a run will refuse them. {error}.")
    if known is not None and kept_labels is None:
        rankings, tuned = ranked(known := None)
    is_arranged = True
    try:
        check_arrangement(source, models, [tuned], [known])
    except SeedError as error:
        is_arranged = False
        source.notes.append(f"The config is not complete. {error}")
    choices, takes_labels = [], any(kind_of(each.oracle).labels for each in ensembles)
    unconfirmed: dict[int, Json] = {}
    for at, (keys, why) in enumerate(heads.entries):
        choice = explain(at, models, rankings, takes_labels)
        # An entry with preprocessing of its own takes none from the reference.
        entry = models[at].config
        kept = {key: getattr(entry, key) for key in taken(entry) if key in (*_GEOMETRY, "layout")}
        guessed = inputs.entry_keys(models[at])
        if "columns" in guessed and is_arranged:
            why += " Its `columns` are a guess, which the labels bear out."
        elif "columns" in guessed:  # later runs would take them as stated
            why += " Check the guess of `columns` against the training code, and uncomment it."
            unconfirmed[at] = {"columns": guessed.pop("columns")}
        keys = (kept | choice.keys if choice.keys else {}) | guessed | keys
        choices.append(replace(choice, keys=keys, reason=f"{choice.reason} {why.strip()}".strip()))
    notes = list(source.notes)
    for model in models:  # the entries now state how each is fed
        notes += [f"{model.name}: {each}" for each in model.warnings if each != model.feeding_note]
    notes += heads.notes
    oracles, chosen = {}, [ranking.chosen for ranking in rankings]
    for at, ensemble in enumerate(ensembles):
        setup, predictions = answer_setup(ensemble), [trial.predictions for trial in chosen]
        if at != deciding:
            pairs = zip(ensemble.heads, chosen, strict=True)
            answers = (fed_by(head, trial.convention).answers(batch) for head, trial in pairs)
            predictions = [setup.predictions(setup.kept(each)) for each in answers]
        keys = setup.oracle_keys(predictions)
        oracles[heads.tables[at]] = setup.oracle_lines(keys, heads.reasons[at])
        notes += filter(None, [setup.oracle_note(keys)])
    seeds = seeds.model_copy(update=inputs.seeds_keys(source))
    _write_new(out, config_text(choices, seeds, inputs, oracles, out.parent, unconfirmed))
    return Written(tuple(choices), tuple(notes))


def _conventions(model: Model, reference: Model, population: Array) -> list[Convention]:
    """What a model's files state is not up for choice, nor is it for a copy of that model."""
    follows = "divide" in taken(model.config) and stated_source(reference)
    stated = [Convention("as the model's files state")]
    if stated_source(model) or (follows and look_alike(reference, model)):
        return stated
    found = conventions_for(model, population) or [Convention("as it is")]
    return stated + found if follows else found


def _open(
    entries: tuple[ModelConfig, ...], seeds: SeedsConfig
) -> tuple[Subjects, Array, Array, Heads]:
    """With a sample of the seeds: their indices, and their values."""
    subjects = Subjects.open(Config(models=entries, seeds=seeds, search=SearchConfig(device="cpu")))
    indices, batch = _sample(subjects.seeds)
    return subjects, indices, batch, choose_heads(subjects, batch)


def _write_new(out: Path, text: str) -> None:
    try:
        content = text.encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.write(content)
    except UnicodeEncodeError:
        raise ConfigError(f"{out}: a path is not valid Unicode, which TOML cannot hold") from None
    except OSError as error:
        raise ConfigError(f"{out}: cannot be written: {error.strerror}") from None


def _sample(seeds: Seeds) -> tuple[Array, Array]:
    """Seeds from all over the source, which is often sorted by class."""
    count = min(sample_size(seeds.space), len(seeds))
    wanted = np.random.default_rng(0).choice(len(seeds), count, replace=False)
    parts = [seeds.read(index, index + 1) for index in wanted.tolist()]
    indices = np.concatenate([part.indices for part in parts])
    if not len(indices):
        raise SeedError(f"{seeds.path}: no seed can be read ({parts[0].skipped[0][1]})")
    return indices, np.concatenate([part.values for part in parts])
