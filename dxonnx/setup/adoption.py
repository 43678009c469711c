"""Give a model that declares no inputs those of the file beside it, or else the seeds' own."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dxonnx.backends.base import Backend, Port, RunError
from dxonnx.backends.source.backend import SourceBackend
from dxonnx.bindings.sources import shapes
from dxonnx.bindings.sources.base import Declared
from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import ModelError, SeedError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.sources import open_seeds
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.stated.entry import completed
from dxonnx.portable.arrays import Json

HOW_TO_DECLARE = (
    "It does not declare its inputs, so give them in its [[models]] entry, as in input_shapes = "
    '["Nx3x224x224"].'
)
_SEEDS = "the seeds"  # among an entry's `sources`
_TEXT_FILES = (".txt", ".jsonl", ".npy")  # which may hold nothing but texts
_TOKENS = ("input_ids", "attention_mask")

Inputs = list[Declared]


def take_from_others(file: Backend, files: Sequence[Backend]) -> None:
    """It takes the inputs of the first other model on which it runs, ONNX files first."""
    if not isinstance(file, SourceBackend) or file.inputs or file.takes_seeds:
        return
    others = [each for each in files if each.inputs and not each.takes_seeds]
    for other in sorted(others, key=lambda each: not each.opsets):
        try:
            _take_first(file, list(_like(file, other.inputs)), other.path.name, {})
        except RunError as error:
            file.misfit = file.misfit or error
        else:
            return


def seeds_alone(config: SeedsConfig, files: Sequence[Backend]) -> Seeds:
    """The seeds, where no model says what they are. Texts are read only for one that takes them."""
    spec = InputSpec("texts", (None,), np.dtype(object), takes_sentences=True)
    as_texts = SeedHint(models=((files[0].entry, (spec,)),))
    if any(isinstance(f, SourceBackend) and _TOKENS[0] in f.about.keywords for f in files):
        return open_seeds(config, as_texts)
    try:
        return open_seeds(config, SeedHint())
    except SeedError:
        if config.path and config.path.suffix.lower() in _TEXT_FILES:
            with suppress(SeedError):
                return open_seeds(config, as_texts)
        raise


def take_from_seeds(file: Backend, seeds: Seeds) -> None:
    if not isinstance(file, SourceBackend) or file.inputs:
        return
    if file.takes_seeds:
        inputs, keys = _as_given(seeds)
        _take_first(file, [inputs], _SEEDS, keys)
        return
    try:
        _take_first(file, list(_arrangements(file, seeds)), _SEEDS, {})
    except RunError as error:
        raise ModelError(f"{str(file.misfit or error).rstrip('.')}. {HOW_TO_DECLARE}") from None


def _take_first(file: SourceBackend, ways: list[Inputs], source: str, keys: Json) -> None:
    """Its entry records the choice, for workers and for `verify`."""
    failures = []
    for inputs in ways:
        try:
            file.declare(inputs)
        except RunError as error:
            failures.append(error)
            continue
        texts = [f"{each.name}={shapes.spell(each.shape)}:{each.dtype}" for each in inputs]
        file.entry = completed(file.entry, keys | {"input_shapes": texts}, source)
        return
    raise failures[0] if failures else RunError(f"{file.path}: takes no such inputs")


def _like(file: SourceBackend, ports: Sequence[Port]) -> Iterator[Inputs]:
    """Converters change the precision, fix the batch, add a cache and move the channels."""
    floats, keywords = shapes.as_fed(file.about.floats), file.about.keywords
    if ports[0].name in keywords and all(_is_cache(p) for p in ports if p.name not in keywords):
        ports = [port for port in ports if port.name in keywords]
    if any(port.dtype is None or not port.shape for port in ports):
        return
    inputs = []
    for port in ports:
        dtype = np.dtype(port.dtype)
        is_real = dtype.kind == "f" or port.quantisation != (1, 0)
        inputs.append(Declared(port.name, floats if is_real else dtype.name, port.sides))
    yield inputs
    main, *rest = inputs
    if main.dtype == "int32":  # torch looks some tables up only by 64 bits
        yield [Declared(p.name, p.dtype.replace("int32", "int64"), p.shape) for p in inputs]
    if main.dtype in ("uint8", "int8"):
        yield [Declared(main.name, floats, main.shape), *rest]
    if len(main.shape) == 4:
        for order in ((0, 3, 1, 2), (0, 2, 3, 1)):
            yield [Declared(main.name, floats, [main.shape[at] for at in order]), *rest]


def _is_cache(port: Port) -> bool:
    return port.name.startswith(("past", "use_cache"))


def _arrangements(file: SourceBackend, seeds: Seeds) -> Iterator[Inputs]:
    space, floats = seeds.space, shapes.as_fed(file.about.floats)
    if isinstance(space, TextSpace):
        names = [name for name in _TOKENS if name in file.about.keywords] or _TOKENS[:1]
        yield [Declared(name, "int64", (None, None)) for name in names]
        return
    if space.kind == "multi-array":
        yield _as_given(seeds)[0]
        return
    sides = [space.shape, (math.prod(space.shape),)]
    if isinstance(space, ImageSpace):
        height, width, channels = space.shape
        first = [(count, height, width) for count in (channels, 3, 1)]
        last = [(height, width, count) for count in (channels, 3, 1)]
        sides = [*(last if file.runtime in ("keras", "tensorflow") else first), *sides]
    for dtype in (floats, "int64"):
        yield from ([Declared("input", dtype, (None, *each))] for each in dict.fromkeys(sides))


def _as_given(seeds: Seeds) -> tuple[Inputs, Json]:
    """The inputs and the keys with which a function gets the seeds as the user has them."""
    space = seeds.space
    if isinstance(space, TextSpace):
        return [Declared("texts", "object", (None,))], {}
    if space.kind == "multi-array":
        parts = space.named(space.blank()[None])
        return [Declared(n, a.dtype.name, (None, *a.shape[1:])) for n, a in parts.items()], {}
    given = seeds.as_given
    keys: Json = {"divide": given.scale}
    if isinstance(space, ImageSpace):
        keys["layout"] = "nchw" if given.channels_first else "nhwc"
    return [Declared("seeds", given.dtype.name, (None, *given.shape))], keys
