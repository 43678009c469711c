"""One model's step from the user's units to its own input, and the way back for gradients."""

from functools import cache
from itertools import permutations
from typing import Any, Self

import numpy as np

from dxonnx.config import ModelConfig
from dxonnx.errors import ConfigError, SeedError
from dxonnx.inputs.geometry import image_geometry
from dxonnx.inputs.layout import (
    InputSpec,
    Shape,
    channel_move,
    fit_shape,
    moved_axes,
    show_shape,
    values_per_input,
)
from dxonnx.inputs.presets import PRESETS, Preset
from dxonnx.inputs.space import Array, InputSpace
from dxonnx.inputs.transform import apply_taps, resize_taps, transform

_IMAGE_KEYS = ("preset", "channel_order", "resize", "crop", "interpolation")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Preprocess:
    """An affine map (apart from the final cast), so `pullback` is its exact adjoint."""

    def __init__(self, steps: dict[str, Any], seen: Shape, arranged: Shape, resizes: bool) -> None:
        self.layout: str = steps["layout"]
        self.batched: bool = steps["batched"]
        self.resizes = resizes  # True if the config did not ask for it
        self._steps = steps
        self._seen = seen
        self._arranged = arranged  # one input, just before the last reshape
        real = np.dtype(steps["arithmetic"])
        self._ready = steps | {key: _spread(steps[key], arranged, real) for key in ("mean", "std")}
        std = self._ready["std"]
        self._slope = np.asarray(1 / steps["divide"] / (1 if std is None else std), real)

    @classmethod
    def build(cls, config: ModelConfig, spec: InputSpec, space: InputSpace) -> Self:
        if spec.dtype.kind not in "fiub":
            raise SeedError(f"{config.path}: its input {spec.name!r} does not take numbers")
        preset = _preset(config, spec, space)
        steps = (
            _image_steps(config, spec, space, preset)
            if space.kind == "image"
            else _plain_steps(config, spec, space)
        )
        arranged, resizes = steps.pop("arranged"), steps.pop("resizes")
        steps |= {
            "dtype": spec.dtype.name,
            "arithmetic": space.real.name,
            "divide": float(config.divide or preset.divide),
        }
        for key, neutral in (("mean", 0), ("std", 1)):
            values = np.array(getattr(config, key) or getattr(preset, key))
            shape = _broadcast_shape(config, key, len(values), arranged, space, steps)
            steps[key] = None if (values == neutral).all() else values.reshape(shape).tolist()
        return cls(steps, space.shape, arranged, resizes)

    def __call__(self, batch: Array) -> Array:
        return transform(batch, self._ready)

    def pullback(self, gradient: Array) -> Array:
        """A gradient with respect to the model's input, as one with respect to the seed."""
        steps = self._steps
        g = gradient.reshape(len(gradient), *self._arranged)
        g = np.multiply(g, self._slope, dtype=self._slope.dtype)
        if order := steps.get("transpose"):
            g = g.transpose(np.argsort(order))
        if steps["channels_first"]:
            g = g.transpose(0, 2, 3, 1)
        if steps["bgr"]:
            g = g[..., ::-1]
        if steps["to_rgb"]:
            g = g[..., :1] + g[..., 1:2] + g[..., 2:]
        for axis, (size, start, count) in reversed(list(enumerate(steps["resize_crop"], 1))):
            old = self._seen[axis - 1]
            if size != old:
                taps = _adjoint_taps(old, size, start, count, steps["interpolation"])
                g = apply_taps(g, taps, axis)
            elif count != old:
                margins = [(0, 0)] * 4
                margins[axis] = (start, old - start - count)
                g = np.pad(g, margins)
        if steps["to_grey"]:
            g = g * _LUMA
        return np.ascontiguousarray(g)

    def to_json(self) -> dict[str, Any]:
        """The `steps` argument of `transform`."""
        return dict(self._steps)


def _preset(config: ModelConfig, spec: InputSpec, space: InputSpace) -> Preset:
    if config.preset is None:
        return Preset(255 if space.is_8bit and spec.dtype.kind == "f" else 1, (0.0,))
    preset = PRESETS[config.preset]
    if not space.is_8bit and space.low.min() >= 0 and space.high.max() <= 1:
        return Preset(preset.divide / 255, preset.mean, preset.std, preset.channel_order)
    return preset


def _image_steps(
    config: ModelConfig, spec: InputSpec, space: InputSpace, preset: Preset
) -> dict[str, Any]:
    geometry = image_geometry(config, spec, space.shape)
    channels, cropped = geometry.channels, geometry.cropped
    asked = config.resize is not None or config.preset is not None
    return {
        "layout": geometry.layout,
        "batched": geometry.batched,
        "shape": list(geometry.shape),
        "to_grey": channels < space.shape[2],
        # Per axis: the size after resizing, then the start and length of the centre crop.
        "resize_crop": [
            [size, round((size - count) / 2), count]
            for size, count in zip(geometry.resized, cropped, strict=True)
        ],
        "interpolation": config.interpolation or "bilinear",
        "to_rgb": channels > space.shape[2],
        "bgr": channels == 3 and (config.channel_order or preset.channel_order) == "bgr",
        "channels_first": geometry.channels_first,
        "arranged": (channels, *cropped) if geometry.channels_first else (*cropped, channels),
        "resizes": geometry.resized != space.shape[:2] and not asked,
    }


def _plain_steps(config: ModelConfig, spec: InputSpec, space: InputSpace) -> dict[str, Any]:
    arranged, moved = space.shape, {}
    fit = fit_shape(spec.shape, arranged)
    if fit is None and (move := channel_move(spec.shape, arranged)):
        order = moved_axes(*move)
        arranged = tuple(arranged[axis] for axis in order)
        moved = {"transpose": [0, *(axis + 1 for axis in order)], "channel_axis": move[1]}
        fit = fit_shape(spec.shape, arranged)
    if fit is None:
        count = values_per_input(spec.shape)
        if space.kind == "table" and count:
            raise SeedError(
                f"{config.path}: the model takes {count} values per input "
                f"(shape {show_shape(spec.shape)}), but the seeds have {space.size} columns"
            )
        reorderable = any(fit_shape(spec.shape, sides) for sides in permutations(space.shape[:6]))
        advice = "; transpose the seeds' axes into the model's order, with numpy.transpose"
        raise SeedError(
            f"{config.path}: its input has the shape {show_shape(spec.shape)}, "
            f"which seeds of shape {show_shape(space.shape)} do not fit{advice * reorderable}"
        )
    for key in _IMAGE_KEYS:
        if getattr(config, key) is not None:
            raise ConfigError(f"{config.path}: `{key}` is for images; the seeds are a {space.kind}")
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
        "resizes": False,
        **moved,
    }


def _broadcast_shape(
    config: ModelConfig,
    key: str,
    count: int,
    arranged: Shape,
    space: InputSpace,
    steps: dict[str, Any],
) -> Shape:
    """The shape in which `count` means or deviations line up with one input."""
    by_first = (arranged[0],) + (1,) * (len(arranged) - 1)
    by_last = (arranged[-1],)
    if space.kind == "image":
        per_channel = [by_first if steps["channels_first"] else by_last]
    elif (axis := steps.get("channel_axis")) is not None:
        per_channel = [(arranged[axis],) + (1,) * (len(arranged) - 1 - axis)]
    else:
        per_channel = [by_last, by_first]
    for shape in [(1,), *per_channel, arranged]:
        if np.prod(shape) == count:
            return shape
    source = f"`{key}`" if getattr(config, key) else f"the {config.preset} preset's {key}"
    wanted = per_channel[0][0]
    unit = "column" if space.kind == "table" else "channel"
    raise ConfigError(
        f"{config.path}: {source} has {count} values, but the model's input has {wanted} "
        f"{unit}{'s' * (wanted != 1)}; give one value, or one per {unit}"
    )


def _spread(values: Any, arranged: Shape, real: np.dtype[Any]) -> Array | None:
    """`values` as an array. NumPy is slow to broadcast over a short last axis, so fill it out."""
    if values is None:
        return None
    array = np.array(values, real)
    return array if array.size == 1 else np.broadcast_to(array, arranged).copy()


@cache
def _adjoint_taps(old: int, new: int, start: int, count: int, kind: str) -> tuple[Array, Array]:
    sources, weights = resize_taps(old, new, start, count, kind)
    matrix = np.zeros((old, count), np.float32)
    np.add.at(matrix, (sources, np.arange(count)[:, None]), weights)
    most = np.count_nonzero(matrix, axis=1).max()
    outputs = np.argsort(matrix == 0, axis=1, kind="stable")[:, :most]
    return outputs, np.take_along_axis(matrix, outputs, axis=1)
