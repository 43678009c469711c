"""Work out the steps of the affine encoder from a model's entry, its input and the seeds."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.geometry import crop_start, image_geometry
from dxonnx.core.layout import (
    InputSpec,
    channel_move,
    fit_shape,
    is_mask,
    listing,
    moved_axes,
    show_shape,
    values_per_input,
)
from dxonnx.core.presets import LETTERBOX_GREY, PRESETS, Preset
from dxonnx.core.space import NumericSpace
from dxonnx.core.words import counted
from dxonnx.inputs.base.size_inputs import is_size_input, size_input
from dxonnx.io.arrays.survey import EXACT_IN_FLOAT64
from dxonnx.portable.arrays import Json, Shape
from dxonnx.portable.encoders.affine import Affine

IMAGE_KEYS = ("preset", "channel_order", "resize", "crop", "interpolation", "letterbox")

_Arrange = Callable[[ModelConfig, InputSpec, NumericSpace, Preset], Json]


def for_images(config: ModelConfig, inputs: Sequence[InputSpec], space: NumericSpace) -> Affine:
    sizes = [
        spec
        for spec in inputs
        if spec.name != config.input and is_size_input(spec.name, spec.shape)
    ]
    rest = [spec for spec in inputs if spec not in sizes] or inputs
    return _affine(config, only_input(config, rest), space, partial(_image_steps, sizes=sizes))


def for_arrays(config: ModelConfig, inputs: Sequence[InputSpec], space: NumericSpace) -> Affine:
    return _affine(config, only_input(config, inputs), space, _plain_steps)


def for_tables(config: ModelConfig, inputs: Sequence[InputSpec], space: NumericSpace) -> Affine:
    return _affine(config, only_input(config, inputs), space, _table_steps, "column")


def only_input(config: ModelConfig, inputs: Sequence[InputSpec]) -> InputSpec:
    """The one input that is not held fixed, which must take numbers."""
    spec, *others = inputs
    if others:
        names = [*(each.name for each in inputs), *config.fixed_inputs]
        held = [f'"{each.name}" = {_neutral_value(each.name)}' for each in others[:4]]
        raise ConfigError(
            f"{config.path}: has several inputs ({listing(names)}), and seeds feed only one. In "
            f'its [[models]] entry, choose that with input = "{spec.name}" and hold the rest with '
            f"fixed_inputs = {{ {', '.join(held)}{', ...' if others[4:] else ''} }}."
        )
    if spec.dtype.kind not in "fiub":
        raise ModelError(
            f"{config.path}: input {spec.name!r} takes "
            f"{'text' if spec.dtype.kind == 'O' else spec.dtype.name}, which seeds cannot be "
            "turned into."
        )
    return spec


def refuse_image_keys(config: ModelConfig, space: NumericSpace) -> None:
    for key in IMAGE_KEYS:
        if getattr(config, key) is not None:
            raise ConfigError(f"{config.path}: `{key}` is for images; the seeds are a {space.kind}")


def refuse_rounded(config: ModelConfig, spec: InputSpec, space: NumericSpace, fed: slice) -> None:
    """Seeds are held as floats, so an input of integers would get other ids than the file has."""
    if spec.dtype.kind not in "iu":
        return
    largest = np.broadcast_to(np.maximum(space.high, -space.low), space.shape)
    if (largest.flat[fed] >= EXACT_IN_FLOAT64).any():
        raise SeedError(
            f"{config.path}: the seeds hold whole numbers past 2^53, which dxonnx cannot feed "
            f"unchanged to its input {spec.name!r}"
        )


def _neutral_value(name: str) -> int:
    """An attention mask of 0 hides everything, whereas a padding mask of 0 hides nothing."""
    return int(is_mask(name) and "pad" not in str(name).lower())


def _affine(
    config: ModelConfig,
    spec: InputSpec,
    space: NumericSpace,
    arrange: _Arrange,
    unit: str = "channel",
) -> Affine:
    """`unit` is what each of several means belongs to."""
    refuse_rounded(config, spec, space, slice(None))
    preset = _preset(config, spec, space)
    steps: Json = {"input": spec.name} | arrange(config, spec, space, preset)
    arranged, resizes, axes = map(steps.pop, ("arranged", "resizes", "mean_axes"))
    steps |= {
        "dtype": spec.dtype.name,
        "arithmetic": space.real.name,
        "divide": float(config.divide or preset.divide),
    }
    mean, std = (
        np.reshape(values, _broadcast_shape(config, key, len(values), arranged, axes, unit))
        for key, values in (("mean", config.mean or preset.mean), ("std", config.std or preset.std))
    )
    if config.input_quantisation:  # x / scale + zero_point is one more shift and division
        scale, zero_point = config.input_quantisation
        mean, std = mean - zero_point * scale * std, std * scale
    steps["mean"] = mean.tolist() if mean.any() else None
    steps["std"] = std.tolist() if (std != 1).any() else None
    encoder = Affine(steps, space.shape, arranged)
    encoder.resizes = resizes
    return encoder


def _preset(config: ModelConfig, spec: InputSpec, space: NumericSpace) -> Preset:
    if config.preset is None:
        takes_reals = spec.dtype.kind == "f" or config.input_quantisation is not None
        return Preset(255 if space.is_8bit and takes_reals else 1, (0.0,))
    preset = PRESETS[config.preset]
    if not space.is_8bit and space.low.min() >= 0 and space.high.max() <= 1:
        return Preset(preset.divide / 255, preset.mean, preset.std, preset.channel_order)
    return preset


def _image_steps(
    config: ModelConfig,
    spec: InputSpec,
    space: NumericSpace,
    preset: Preset,
    sizes: Sequence[InputSpec],
) -> Json:
    geometry = image_geometry(config, spec, space.shape)
    channels, cropped = geometry.channels, geometry.cropped
    asked = any(each is not None for each in (config.resize, config.preset, config.letterbox))
    fed = cropped[0] + sum(geometry.border[0]), cropped[1] + sum(geometry.border[1])
    extra: Json = {"sizes": {each.name: size_input(each, fed) for each in sizes}} if sizes else {}
    if fed != cropped:
        is_unit = not space.is_8bit and space.high.max() <= 1
        fill = LETTERBOX_GREY / 255 if is_unit else LETTERBOX_GREY
        extra |= {"pad": [list(sides) for sides in geometry.border], "fill": fill}
    return extra | {
        "layout": geometry.layout,
        "batched": geometry.batched,
        "shape": list(geometry.shape),
        "to_grey": channels < space.shape[2],
        # Per axis: the size after resizing, then the start and length of the centre crop.
        "resize_crop": [
            [size, crop_start(size, count, config.crop_offset), count]
            for size, count in zip(geometry.resized, cropped, strict=True)
        ],
        "interpolation": config.interpolation or "bilinear",
        "to_rgb": channels > space.shape[2],
        "bgr": channels == 3 and (config.channel_order or preset.channel_order) == "bgr",
        "channels_first": geometry.channels_first,
        "arranged": (channels, *fed) if geometry.channels_first else (*fed, channels),
        "mean_axes": [0 if geometry.channels_first else -1],
        "resizes": geometry.resized != space.shape[:2] and not asked,
    }


def _table_steps(config: ModelConfig, spec: InputSpec, space: NumericSpace, preset: Preset) -> Json:
    if fit_shape(spec.shape, space.shape) is None and (count := values_per_input(spec.shape)):
        raise SeedError(
            f"{config.path}: the model takes {count} values per input "
            f"(shape {show_shape(spec.shape)}), but the seeds have {space.size} columns"
        )
    return _plain_steps(config, spec, space, preset)


def _plain_steps(config: ModelConfig, spec: InputSpec, space: NumericSpace, preset: Preset) -> Json:
    arranged, moved = space.shape, {}
    fit = fit_shape(spec.shape, arranged)
    if fit is None and (move := channel_move(spec.shape, arranged)):
        order = moved_axes(*move)
        arranged = tuple(arranged[axis] for axis in order)
        moved = {"transpose": [0, *(axis + 1 for axis in order)], "channel_axis": move[1]}
        fit = fit_shape(spec.shape, arranged)
    if fit is None and config.layout in ("nchw", "nhwc") and len(arranged) == 2:
        arranged = arranged[::-1]  # a sequence, with its channels at the other end
        moved = {"transpose": [0, 2, 1], "channel_axis": 0 if config.layout == "nchw" else 1}
        fit = fit_shape(spec.shape, arranged)
    if fit is None:
        advice = ""
        if any(fit_shape(spec.shape, sides) for sides in permutations(space.shape[:6])):
            advice = "; transpose the seeds' axes into the model's order, with numpy.transpose"
        raise SeedError(
            f"{config.path}: its input has the shape {show_shape(spec.shape)}, "
            f"which seeds of shape {show_shape(space.shape)} do not fit{advice}"
        )
    refuse_image_keys(config, space)
    return {
        "layout": "flat",
        "batched": fit[0],
        "shape": list(fit[1]),
        "to_grey": False,
        "resize_crop": [],
        "interpolation": None,
        "to_rgb": False,
        "bgr": False,
        "channels_first": False,
        "arranged": arranged,
        "mean_axes": [moved["channel_axis"]] if moved else [-1, 0],
        "resizes": False,
        **moved,
    }


def _broadcast_shape(
    config: ModelConfig,
    key: str,
    count: int,
    arranged: Shape,
    axes: Sequence[int],
    unit: str,
) -> Shape:
    """The shape in which `count` means or deviations line up with one input."""
    per_channel = [(arranged[axis],) + (1,) * (len(arranged[axis:]) - 1) for axis in axes]
    for shape in [(1,), *per_channel, arranged]:
        if np.prod(shape) == count:
            return shape
    source = f"`{key}`" if getattr(config, key) else f"the {config.preset} preset's {key}"
    raise ConfigError(
        f"{config.path}: {source} has {count} values, but the model's input has "
        f"{counted(per_channel[0][0], unit)}; give one value, or one per {unit}"
    )
