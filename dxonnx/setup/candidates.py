"""The preprocessing conventions that a model is likely to have been trained with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dxonnx.errors import ConfigError
from dxonnx.model import Head, describe_input
from dxonnx.preprocessing import make_encoder
from dxonnx.preprocessing.presets import PRESETS
from dxonnx.spaces import NumericSpace
from dxonnx.types import Array

_MAX_FITTED_COLUMNS = 20_000
_PHOTO_SIDE = 160  # models this large mostly start from PyTorch's or Keras's ImageNet weights
_NEUTRAL = {"divide": 1, "mean": (0,), "std": (1,)}
_IMAGENET, _CAFFE = PRESETS["torchvision"], PRESETS["caffe"]

# For 0..255 pixels, plainest first. Those with three values apply only to models that take three.
_PIXELS: dict[str, dict[str, Any]] = {
    "0..1": {"divide": 255},
    "0..255": {"divide": 1},
    "-1..1": {"divide": 127.5, "mean": (1,)},
    "ImageNet mean and std": {"divide": 255, "mean": _IMAGENET.mean, "std": _IMAGENET.std},
    "Caffe (BGR, less ImageNet's mean)": {"divide": 1, "mean": _CAFFE.mean, "channel_order": "bgr"},
    "CIFAR mean and std": {
        "divide": 255,
        "mean": (0.4914, 0.4822, 0.4465),
        "std": (0.247, 0.2435, 0.2616),
    },
    "0..255, less ImageNet's mean": {"divide": 1, "mean": _CAFFE.mean[::-1]},
    "BGR, 0..1": {"divide": 255, "channel_order": "bgr"},
    "BGR, 0..255": {"divide": 1, "channel_order": "bgr"},
    "-0.5..0.5": {"divide": 255, "mean": (0.5,)},
}
_GREY: dict[str, dict[str, Any]] = {
    "MNIST mean and std": {"divide": 255, "mean": (0.1307,), "std": (0.3081,)},
    "0..1, inverted": {"divide": 255, "mean": (1,), "std": (-1,)},
}


@dataclass(frozen=True)
class Convention:
    name: str
    keys: dict[str, Any] = field(default_factory=dict)  # of a [[models]] entry; none: as it is
    fitted: bool = False  # to the seeds, which only stand in for the training data

    def applied_to(self, head: Head) -> Head:
        """A twin of `model` with this preprocessing, which shares its sessions."""
        if not self.keys:
            return head
        model = head.model
        neutral = _NEUTRAL | ({"channel_order": "rgb"} if model.space.kind == "image" else {})
        config = model.config.model_copy(update=neutral | self.keys)
        spec = describe_input(model.file, model.config)
        return head.with_encoder(make_encoder(config, [spec], model.space))


def candidates(model: Head, seeds: Array) -> list[Convention]:
    """The conventions worth trying on `model`, plainest first. Statistics come from `seeds`."""
    space, steps = model.model.space, model.model.encoder.steps
    as_is = Convention("the values as they are", {"divide": 1})
    colour = steps["to_rgb"] or (_is_rgb(space) and not steps["to_grey"])
    if np.dtype(steps["dtype"]).kind != "f":
        found = [as_is]
        if colour:
            found.append(Convention("BGR", {"divide": 1, "channel_order": "bgr"}))
        if steps["dtype"] == "int8" and space.is_8bit:
            found.insert(0, Convention("-128..127", {"divide": 1, "mean": (128,)}))
        return found
    found = _for_pixels(space, colour)
    if colour and min(count for _, _, count in steps["resize_crop"]) >= _PHOTO_SIDE:
        usual = "ImageNet mean and std" if steps["channels_first"] else "-1..1"
        found.sort(key=lambda each: each.name != usual)
    if not space.is_8bit:
        found = [as_is, *(each for each in found if each.keys != as_is.keys)]
    if colour and steps["layout"] == "flat":
        planes = {"layout": "nchw"}
        found += [Convention(f"{each.name}, in planes", each.keys | planes) for each in found[:3]]
    return [each for each in found + _fitted(space, seeds) if _applies(each, model)]


def _is_rgb(space: NumericSpace) -> bool:
    return space.kind == "image" and space.shape[2] == 3


def _for_pixels(space: NumericSpace, colour: bool) -> list[Convention]:
    low, high = space.low.min(), space.high.max()
    if low >= 0 and high <= 1 and space.kind == "image":
        white = 1
    elif low >= 0 and 200 < high <= 255:  # also rows of pixels, when every model is flat
        white = 255
    else:
        return []
    found = []
    for name, keys in (_PIXELS | ({} if _is_rgb(space) and colour else _GREY)).items():
        if colour or not (len(keys.get("mean", ())) == 3 or "channel_order" in keys):
            found.append(Convention(name, keys | {"divide": keys["divide"] * white / 255}))
    return found


def _fitted(space: NumericSpace, seeds: Array) -> list[Convention]:
    if space.kind == "table" and space.size > _MAX_FITTED_COLUMNS:
        return []
    axes = tuple(range(seeds.ndim - 1)) if space.kind != "tensor" or seeds.ndim > 2 else None
    mean, std = seeds.mean(axes, np.float64), seeds.std(axes, np.float64)
    digits = 12 if space.kind == "table" else 4
    keys = {"divide": 1, "mean": _rounded(mean, digits), "std": _rounded(std, digits, zero=1)}
    found = [Convention("the seeds' own mean and std", keys, fitted=True)]
    if space.kind == "table" and space.low.ndim:
        span = _rounded(space.high - space.low, digits, zero=1)
        keys = {"divide": 1, "mean": _rounded(space.low, digits), "std": span}
        found.append(Convention("each column's range in the seeds as 0..1", keys, fitted=True))
    return found


def _rounded(values: Array, digits: int, zero: float = 0) -> tuple[float, ...]:
    # A constant column's deviation comes out as rounding noise rather than as 0.
    return tuple(float(f"{v:.{digits}g}") if abs(v) > 1e-12 else zero for v in values.ravel())


def _applies(convention: Convention, model: Head) -> bool:
    if not convention.fitted:
        return True
    try:
        convention.applied_to(model)
    except ConfigError:  # statistics of three channels, for a model that takes one
        return False
    return True
