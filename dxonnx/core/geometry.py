"""Decide how seed images are resized, cropped and arranged for one model."""

import math
from dataclasses import dataclass

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.core.layout import (
    ImageAxes,
    InputSpec,
    fit_shape,
    image_axes,
    show_shape,
    values_per_input,
)
from dxonnx.core.presets import Size, resize_and_crop
from dxonnx.portable.arrays import Shape


@dataclass(frozen=True)
class Geometry:
    resized: Size
    cropped: Size
    channels: int
    channels_first: bool
    layout: str
    batched: bool
    shape: Shape  # of one input, without the batch axis
    border: tuple[Size, Size] = ((0, 0), (0, 0))  # of a letterbox: above and below, left and right


def image_geometry(config: ModelConfig, spec: InputSpec, seen: Shape) -> Geometry:
    """The way from seeds of shape `seen` (height, width, channels) to the model's input."""
    axes = image_axes(spec.shape or (None,) * 4, config.layout, seen)
    if config.letterbox and (axes is None or config.crop):
        cause = "cannot go with `crop`" if axes else "is for a model that takes an image"
        raise ConfigError(f"{config.path}: `letterbox` {cause}")
    if axes is None:
        return _flat_geometry(config, spec, seen)
    channels = axes.channels or seen[2]
    if channels != seen[2] and {channels, seen[2]} != {1, 3}:
        raise SeedError(
            f"{config.path}: its input {show_shape(spec.shape)} has {channels} channels when read "
            f"as {'nchw' if axes.channels_first else 'nhwc'}, but the seeds have {seen[2]}. "
            "If the axes are in another order, set `layout`."
        )
    resized, cropped = _sizes(config, axes, seen)
    layout = "nchw" if axes.channels_first else "nhwc"
    shape = axes.sample_shape(*cropped, channels)
    arrangement = channels, axes.channels_first, layout, axes.batched, shape
    if config.letterbox:
        fitted, border = letterbox(seen, cropped, config.letterbox == "centre")
        return Geometry(fitted, fitted, *arrangement, border)
    return Geometry(resized, cropped, *arrangement)


def letterbox(size: Shape, frame: Size, is_centred: bool) -> tuple[Size, tuple[Size, Size]]:
    """The largest size of this aspect that fits the frame, and the border that then fills it."""
    scale = min(frame[0] / size[0], frame[1] / size[1])
    height, width = (max(1, round(side * scale)) for side in size[:2])
    rows, columns = frame[0] - height, frame[1] - width
    top, left = (rows // 2, columns // 2) if is_centred else (0, 0)
    return (height, width), ((top, rows - top), (left, columns - left))


def shorter_side(size: Shape, side: int) -> Size:
    """`size` scaled so that its shorter side is `side`, rounded as torchvision does."""
    shorter = min(size[:2])
    return size[0] * side // shorter, size[1] * side // shorter


def crop_start(size: int, count: int, offset: str | None) -> int:
    """Where a centre crop of `count` pixels starts. `offset` is a model's `crop_offset`."""
    return (size - count) // 2 if offset == "floor" else round((size - count) / 2)


def _sizes(config: ModelConfig, axes: ImageAxes, seen: Shape) -> tuple[Size, Size]:
    resize, crop = resize_and_crop(config, axes.height, axes.width)
    if isinstance(resize, int):
        resized = shorter_side(seen, resize)
    elif resize or crop:
        resized = resize or (seen[0], seen[1])
    else:  # a dynamic side follows the fixed one, which keeps the aspect ratio
        scale = axes.height / seen[0] if axes.height else (axes.width or seen[1]) / seen[1]
        rows, columns = (max(1, round(side * scale)) for side in seen[:2])
        resized = (axes.height or rows, axes.width or columns)
    wanted = (axes.height or (crop or resized)[0], axes.width or (crop or resized)[1])
    if crop and crop != wanted:
        raise ConfigError(
            f"{config.path}: `crop` is {crop[0]}x{crop[1]}, but the model takes "
            f"{wanted[0]}x{wanted[1]}"
        )
    if wanted[0] > resized[0] or wanted[1] > resized[1]:
        raise ConfigError(
            f"{config.path}: cannot crop {wanted[0]}x{wanted[1]} from images of "
            f"{resized[0]}x{resized[1]}; set `resize` to at least that size"
        )
    return resized, wanted


def _flat_geometry(config: ModelConfig, spec: InputSpec, seen: Shape) -> Geometry:
    channels_first = config.layout == "nchw"
    resized, cropped = _sizes(config, ImageAxes(None, None, None, channels_first), seen)
    options = [(resized, cropped, seen[2])]
    if seen[2] in (1, 3):
        options.append((resized, cropped, 4 - seen[2]))
        square = square_image(values_per_input(spec.shape))
        if square and len(spec.shape) <= 2 and config.resize is None and config.crop is None:
            options.append((square[:2], square[:2], square[2]))
    for resized, (height, width), channels in options:
        arranged = (channels, height, width) if channels_first else (height, width, channels)
        fit = fit_shape(spec.shape, (height * width * channels,))
        if len(spec.shape) > 4:  # a video or volume model, given one frame
            fit = fit_shape(spec.shape, arranged)
        if fit:
            return Geometry(resized, (height, width), channels, channels_first, "flat", *fit)
    raise SeedError(
        f"{config.path}: its input has the shape {show_shape(spec.shape)}, which images of "
        f"{'x'.join(map(str, seen))} (height x width x channels) do not fit"
    )


def square_image(count: int | None) -> tuple[int, int, int] | None:
    """The square grey or RGB image that has `count` values, if there is one."""
    for channels in (1, 3):
        if count and count % channels == 0 and is_square(count // channels):
            side = math.isqrt(count // channels)
            return side, side, channels
    return None


def is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count
