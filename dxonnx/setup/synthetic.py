"""Stand-ins for seeds and for further inputs, so that a model can be examined on its own."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from dxonnx.backends.base import Backend, Port
from dxonnx.backends.interface import states_of
from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec, image_axes, is_mask
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.hint import seed_hint
from dxonnx.inputs.base.size_inputs import is_size_input
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.column_names import is_one_value, takes_text
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.portable.arrays import Array

# Tried in turn for a dynamic axis: a graph can leave one open and still work at one length only.
_IMAGE_SIDES = (224, 256, 32, 28, 299, 384)
_OTHER_SIDES = (16, 128, 512, 256, 16000)
_CHANNELS = (3, 1, 4, 2)
_SAMPLES = 3
_STATE = re.compile(r"^(state|[hc]\d?)$|^past|cache", re.IGNORECASE)


def plausible_spaces(config: ModelConfig, spec: InputSpec) -> Iterator[NumericSpace]:
    """Spaces whose inputs the model may take, likeliest first."""
    size = seed_hint([(config, spec)]).size
    axes = image_axes(spec.shape or (None, None, None, 3), config.layout)
    # With no channel axis, an oblong input is more likely a signal or a sequence than an image.
    if axes and (axes.channel_axis or axes.height == axes.width or config.layout):
        sizes = [size] if size else [(axes.height or n, axes.width or n) for n in _IMAGE_SIDES]
        for (height, width), channels in product(
            sizes, [axes.channels] if axes.channels else _CHANNELS
        ):
            if channels in (1, 3) and (spec.dtype.kind == "f" or spec.dtype.itemsize == 1):
                yield ImageSpace.pixels(height, width, channels)
            else:
                yield _unit_space((height, width, channels), spec, is_image=True)
        return
    sides = spec.shape[1:] or spec.shape
    if size and (config.preset or config.resize or config.crop):  # a flattened image
        yield ImageSpace.pixels(*size, 1 if sides == (size[0] * size[1],) else 3)
    for shape in dict.fromkeys(tuple(side or n for side in sides) for n in _OTHER_SIDES):
        yield _unit_space(shape, spec, is_image=False)


def plausible_table(inputs: Sequence[InputSpec]) -> TableSpace | None:
    """For a model that has an input for each column. The categories are those that it lists."""
    if len(inputs) < 2 or not all(map(is_one_value, inputs)):
        return None
    categories, levels = {}, {}
    for at, spec in enumerate(inputs):
        if takes_text(spec):
            categories[at] = spec.categories or ("a", "b")
            levels[at] = tuple(map(float, range(len(categories[at]))))
        elif numbers := [word for word in spec.categories if word.removeprefix("-").isdecimal()]:
            levels[at] = tuple(sorted(map(float, numbers)))
    ends = np.array(
        [levels.get(at, (0.0, 1.0))[end] for at in range(len(inputs)) for end in (0, -1)]
    )
    return TableSpace(
        (len(inputs),),
        np.dtype(np.float64),
        ends[::2],
        ends[1::2],
        np.array([spec.dtype.kind != "f" for spec in inputs]),
        columns=tuple(spec.name for spec in inputs),
        categories=categories,
        levels=levels,
    )


def noise(space: NumericSpace) -> Array:
    """A few valid inputs, some darker than others."""
    random = np.random.default_rng(0)
    shares = [random.random(space.shape, np.float32) ** power for power in range(1, _SAMPLES + 1)]
    return space.snap(space.low + np.stack(shares) * (space.high - space.low))


def _unit_space(shape: tuple[int, ...], spec: InputSpec, is_image: bool) -> NumericSpace:
    low, high = np.array(0, np.float32), np.array(1, np.float32)
    whole = np.array(spec.dtype.kind != "f")
    return (ImageSpace if is_image else TensorSpace)(shape, low.dtype, low, high, whole)


def free_inputs(config: ModelConfig, file: Backend) -> list[Port]:
    """Those that neither the entry nor the encoder fills, and that are no state."""
    free = [v for v in file.inputs if v.name not in config.fixed_inputs]
    states = states_of(file, config.input)
    own = [v for v in free if v.name not in states and not is_size_input(v.name, v.sides)]
    return own or free


def with_one_input(
    config: ModelConfig, file: Backend, value: int, warnings: list[str]
) -> ModelConfig:
    """An audit needs to be told about extra inputs. Here a guess will do, if it is owned up to."""
    free = free_inputs(config, file)
    if len(free) < 2:
        return config
    chosen = config.input or max(free, key=_likelihood).name
    held = {each.name: 1 if is_mask(each.name) else value for each in free if each.name != chosen}
    listing = ", ".join(f"{name!r} held at {number}" for name, number in held.items())
    warnings.append(
        f"It has several inputs. Here {chosen!r} was fed, with {listing}; an audit needs `input` "
        "and `fixed_inputs` in the config, or an .npz file with an array for each input."
    )
    return config.model_copy(update={"input": chosen, "fixed_inputs": config.fixed_inputs | held})


def _likelihood(value: Port) -> tuple[bool, int]:
    """The seeds' input is the largest that is no mask or recurrent state."""
    shape = value.sides
    # A recurrent state is [layers, batch, width].
    is_state = len(shape) == 3 and shape[0] is not None and shape[1] is None and shape[0] > 1
    is_extra = is_state or is_mask(value.name) or bool(_STATE.search(str(value.name)))
    return not is_extra, math.prod(side or 16 for side in shape[1:])
