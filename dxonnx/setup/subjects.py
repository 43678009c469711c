"""Open the models and seeds that a config names, and check that they fit each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.backends.registry import open_model
from dxonnx.core.config import Config, SeedsConfig
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.space import Space
from dxonnx.inputs.base.hint import seed_hint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.inputs.registry import input_setup
from dxonnx.inputs.sources import open_seeds
from dxonnx.inputs.text.notes import text_notes
from dxonnx.kinds.registry import true_labels
from dxonnx.kinds.tokens.lengths import check_lengths
from dxonnx.model.coverage import Criterion, Profile, criterion_type
from dxonnx.model.ensemble import Ensemble, position_of
from dxonnx.model.model import Model, describe_input
from dxonnx.model.stated_files import with_graph
from dxonnx.portable.arrays import Array
from dxonnx.setup.adoption import seeds_alone, take_from_others, take_from_seeds
from dxonnx.setup.feeding import feeding_notes, settle
from dxonnx.setup.framing import wanted_fits
from dxonnx.setup.label_guesses import borne_out, refuse_unused
from dxonnx.setup.loading import load_models
from dxonnx.setup.quantised_inputs import range_notes

_SAMPLES = 4  # seeds on which each model is checked as it loads

# A shard is the unit of checkpoints and of work on a cluster. It holds enough seeds for full
# batches, but few enough that large inputs fit in memory and large models give findings early.
_FEWEST_SEEDS, _MOST_SEEDS = 8, 1024
_VALUES_PER_SHARD = 2**21
_MODEL_BYTES_PER_SHARD = 2**32
_GPU_FACTOR = 8  # about 110 photos; the search holds several copies of them in the host's memory
_LARGE_ANSWER, _ANSWER_BYTES_PER_SHARD = 2**16, 2**26  # the same goes for their answers


@dataclass(frozen=True)
class Subjects:
    """The model files and the seeds of an audit, opened but not yet run."""

    config: Config
    files: Sequence[Backend]
    seeds: Seeds
    window: range  # the seeds that `offset` and `limit` select
    samples: Array  # the first few of those

    @classmethod
    def open(
        cls, config: Config, *, settles: bool = True, reference: int | None = None
    ) -> "Subjects":
        """Its `config` has the entries completed, unless they must stay as a run had them. Where
        one model is the `reference`, that alone decides the seeds' size and fit."""
        if not config.models:
            raise ConfigError("no models: name ONNX files, or give a --config with [[models]]")
        if config.seeds.path is None:
            raise ConfigError("no seeds: give --seeds, or set path under [seeds] in the config")
        criterion_type(config.coverage)
        given = config.model_copy(update={"models": tuple(map(with_graph, config.models))})
        files = [open_model(entry) for entry in given.models]
        for at, file in enumerate(files):
            if not file.takes_any_input and reference in (None, at):
                raise ModelError(
                    f"{file.path}: is a recording, which cannot be run on new inputs. It can only "
                    "be a candidate in dxonnx compare."
                )
        given = _with_inputs(given, files, reference)
        if reference is not None and files[reference].takes_seeds:
            reference = None  # a function has no size or fit of its own
        config = settle(given, files) if settles else given
        seeds = _open_seeds(config, files, config.seeds, reference=reference)
        if settles:  # how the seeds are read depends on the entries, and their units bear on those
            config = settle(given, files, seeds.space)
        window = seeds.window(config.seeds.offset, config.seeds.limit)
        for batch in batches(seeds, window, _SAMPLES):
            if len(batch.values):
                return cls(config, files, seeds, window, batch.values)
        raise SeedError(
            f"{seeds.path}: none of the chosen seeds can be read ({batch.skipped[0][1]})"
        )

    @cached_property
    def model_bytes(self) -> int:
        return sum(file.cost for file in self.files)

    @property
    def shard_size(self) -> int:
        return self._shard_size(1)

    @property
    def gpu_shard_size(self) -> int:
        return self._shard_size(_GPU_FACTOR)

    def _shard_size(self, factor: int) -> int:
        size = min(
            factor * _VALUES_PER_SHARD // self.seeds.space.size,
            factor * _MODEL_BYTES_PER_SHARD // self.model_bytes,
        )
        return int(np.clip(size, _FEWEST_SEEDS, _MOST_SEEDS))

    def load_models(self) -> list[Model]:
        space = self.seeds.space
        models = load_models(self.config, self.files, space, self.samples)
        if not self.seeds.resizable and all(model.encoder.resizes for model in models):
            raise SeedError(
                f"{self.seeds.path}: its seeds have the shape {space.shape}, which fits none of "
                f"the models: {models[0].file.path} takes "
                f"{describe_input(models[0].file, models[0].config).shape}. To resize them, set "
                "resize for each model in a config file"
            )
        input_setup(space).check(models, self.samples)
        check_lengths(models, self.seeds, self.window, self.config.oracle.tokens)
        return models

    def notes(self, models: Sequence[Model]) -> list[str]:
        """What was decided for the user, or noticed, while loading."""
        notes = [*self.seeds.notes, *feeding_notes(self.config)]
        for model in models:
            if model.encoder.resizes:
                height, width, _ = self.seeds.space.shape
                notes.append(f"The {height}x{width} seeds are resized to fit {model.name}.")
            notes += [f"{model.name}: {warning}" for warning in model.warnings]
            notes += range_notes(model)
        return notes + text_notes(models, self.seeds, self.window)

    def labels(self, ensembles: Sequence[Ensemble], checked: bool = True) -> list[Labels | None]:
        """Per head, the seeds' labels. They belong to the first head whose answers they can be.

        Any number can be a value, so heads of values are asked last. If `checked`, they must
        be used, and the reference must bear out any guess about them.
        """
        found: list[Labels | None] = [None] * len(ensembles)
        failures, notes = [], self.seeds.notes
        earlier = len(notes)
        decoders = [ensemble.heads[0].decoder for ensemble in ensembles]
        for at in sorted(range(len(ensembles)), key=lambda at: decoders[at].answer == "values"):
            ensemble, decoder, passed_over = ensembles[at], decoders[at], len(notes)
            names, self.seeds.guessed_numbering = ensemble.class_names, ""
            try:
                own = true_labels(self.seeds, decoder.answer, names, decoder.width)
                if own is not None and checked:
                    given = self.config.search.reference
                    reference = position_of(ensemble.models, given, "[search] reference") or 0
                    own = borne_out(self.seeds, own, ensemble, reference)
                found[at] = own
            except SeedError as error:
                failures.append(error)
            if found[at] is not None:
                del notes[earlier:passed_over]  # other heads said that the labels are not used
                if ensemble.name is not None:
                    notes.append(f"The labels are taken to be those of {ensemble.name!r}.")
                return found
        if failures:
            raise failures[0]
        if checked:
            refuse_unused(self.config.seeds, self.seeds, notes[earlier:])
        return found

    def open_other(self, path: Path) -> Seeds:
        """Other data of the same form as the seeds, such as a profile."""
        return open_like(self.config, self.files, self.seeds.space, path)

    def criteria(self, models: Sequence[Model]) -> list[Criterion]:
        """The coverage criterion, set up for each model."""
        settings = self.config.coverage
        kind = criterion_type(settings)
        data = (
            self.open_other(settings.profile) if kind.needs_profile and settings.profile else None
        )
        criteria = []
        for model in models:
            sizes = [layer.size for layer in model.layers]
            parts = batches(data, range(len(data)), self.shard_size) if data else ()
            seen = (model.activations(part.values) for part in parts if len(part.values))
            criteria.append(kind(settings, sizes, Profile.of(seen, sum(sizes))))
        return criteria


def within_memory(shard_size: int, ensembles: Sequence[Ensemble]) -> int:
    """A smaller size where the answers are maps, which can be far larger than the inputs."""
    sizes = [each.dtype.itemsize for ensemble in ensembles for each in ensemble.participants]
    if max(sizes) < _LARGE_ANSWER:
        return shard_size
    return min(max(_ANSWER_BYTES_PER_SHARD // sum(sizes), 2), shard_size)


def open_like(
    config: Config,
    files: Sequence[Backend],
    space: Space,
    path: Path,
    labels: Path | None = None,
) -> Seeds:
    """Other data, read as the seeds of `space` were. Those need not be at hand any more."""
    update = {"path": path, "labels": labels, "key": None, "size": None, "limit": None}
    source = config.seeds.model_copy(update=update)
    other = _open_seeds(config, files, source, space)
    if other.resizable and len(space.shape) == 3 and other.space.shape[:2] != space.shape[:2]:
        source = source.model_copy(update={"size": space.shape[:2]})
        other = _open_seeds(config, files, source, space)
    if (other.space.shape, other.space.dtype) != (space.shape, space.dtype):
        raise SeedError(
            f"{path}: holds {other.space.dtype} inputs of the shape {other.space.shape}, but "
            f"the seeds are {space.dtype} of the shape {space.shape}"
        )
    if space.columns and other.space.columns not in ((), space.columns):
        raise SeedError(f"{path}: its columns are not those of {config.seeds.path}, in order")
    return other


def batches(seeds: Seeds, window: range, size: int) -> Iterator[SeedBatch]:
    for start in window[::size]:
        yield seeds.read(start, min(start + size, window.stop))


def _with_inputs(config: Config, files: Sequence[Backend], reference: int | None) -> Config:
    """The settings, once each source model that declares no inputs has been given some."""

    def of(chosen: Sequence[Backend]) -> Config:
        return config.model_copy(update={"models": tuple(file.entry for file in chosen)})

    for file in files:
        take_from_others(file, files)
    if others := [file for file in files if file.inputs]:
        if len(others) == len(files):
            return of(files)
        is_among = reference is not None and files[reference] in others
        at = others.index(files[reference or 0]) if is_among else None
        seeds = _open_seeds(settle(of(others), others), others, config.seeds, reference=at)
    else:
        seeds = seeds_alone(config.seeds, files)
    for file in files:
        take_from_seeds(file, seeds)
    return of(files)


def _open_seeds(
    config: Config,
    files: Sequence[Backend],
    source: SeedsConfig,
    like: Space | None = None,
    reference: int | None = None,
) -> Seeds:
    models = tuple(
        (entry, read_interface(file, entry).inputs)
        for entry, file in zip(config.models, files, strict=True)
    )
    if reference is not None:
        config = config.model_copy(update={"models": (config.models[reference],)})
        files = [files[reference]]
    inputs = [
        (entry, describe_input(file, entry))
        for entry, file in zip(config.models, files, strict=True)
    ]
    hint = replace(seed_hint(inputs), models=models, like=like)
    seeds = open_seeds(source, hint)
    if not (isinstance(seeds, ImageSeeds) and seeds.fit) or source.fit:
        return seeds
    fits = wanted_fits(config, files, seeds)
    return seeds if fits == hint.fits else open_seeds(source, replace(hint, fits=fits))
