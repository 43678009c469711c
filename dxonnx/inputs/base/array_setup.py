"""Conventions for any array of numbers, which may hold pixels even if it is no image."""

from typing import ClassVar, TypeVar

import numpy as np

from dxonnx.core.errors import ConfigError
from dxonnx.core.presets import PRESETS
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.setup import Convention, InputSetup
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Json

NumericT = TypeVar("NumericT", bound=NumericSpace)

AS_THEY_ARE = Convention("the values as they are", {"divide": 1})
_IMAGENET, _CAFFE = PRESETS["torchvision"], PRESETS["caffe"]

# For 0..255 pixels, plainest first. Those with three values apply only to models that take three.
_PIXELS: dict[str, Json] = {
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
_GREY: dict[str, Json] = {
    "MNIST mean and std": {"divide": 255, "mean": (0.1307,), "std": (0.3081,)},
    "0..1, inverted": {"divide": 255, "mean": (1,), "std": (-1,)},
}


class ArraySetup(InputSetup[NumericT]):
    preamble = "Each model is fed (x / divide - mean) / std."
    neutral: ClassVar[Json] = {"divide": 1, "mean": (0,), "std": (1,)}

    def conventions(self, model: Model, seeds: Array) -> list[Convention]:
        dtype = np.dtype(model.encoder.steps["dtype"])
        if dtype.kind != "f" and model.config.input_quantisation is None:
            found = self.for_integers(model)
            if dtype == np.int8 and self.space.is_8bit:
                return [Convention("-128..127", {"divide": 1, "mean": (128,)}), *found]
            return found
        fitted = [each for each in self.fitted(seeds) if self._applies(each, model)]
        return self.for_floats(model) + fitted

    def for_integers(self, model: Model) -> list[Convention]:
        return [AS_THEY_ARE]

    def for_floats(self, model: Model) -> list[Convention]:
        found = self.for_pixels(model)
        if self.space.is_8bit:
            return found
        return [AS_THEY_ARE, *(each for each in found if each.keys != AS_THEY_ARE.keys)]

    def for_pixels(self, model: Model) -> list[Convention]:
        return self.pixel_scales(grey=True, colour=False)

    def pixel_scales(self, *, grey: bool, colour: bool) -> list[Convention]:
        if (white := self.white) is None:
            return []
        return [
            Convention(name, keys | {"divide": keys["divide"] * white / 255})
            for name, keys in (_PIXELS | (_GREY if grey else {})).items()
            if colour or not (len(keys.get("mean", ())) == 3 or "channel_order" in keys)
        ]

    @property
    def white(self) -> int | None:
        """The value of a white pixel, if these seem to be pixels. Flat models get them in rows."""
        return 255 if self.space.low.min() >= 0 and 200 < self.space.high.max() <= 255 else None

    def fitted(self, seeds: Array) -> list[Convention]:
        return [standardised(seeds, tuple(range(seeds.ndim - 1)) if seeds.ndim > 2 else None, 4)]

    def _applies(self, convention: Convention, model: Model) -> bool:
        try:
            self.encoder(model, convention)
        except ConfigError:  # statistics of three channels, for a model that takes one
            return False
        return True


def standardised(seeds: Array, axes: tuple[int, ...] | None, digits: int) -> Convention:
    if axes and len(axes) > 1:  # NumPy is several times slower past a short last axis
        seeds, axes = np.ascontiguousarray(seeds.reshape(-1, seeds.shape[-1]).T), (1,)
    mean, std = seeds.mean(axes, np.float64), seeds.std(axes, np.float64)
    return scaled("the seeds' own mean and std", mean, std, digits)


def scaled(name: str, mean: Array, std: Array, digits: int) -> Convention:
    keys = {"divide": 1, "mean": _rounded(mean, digits, 0), "std": _rounded(std, digits, 1)}
    return Convention(name, keys, fitted=True)


def _rounded(values: Array, digits: int, zero: float) -> tuple[float, ...]:
    # A constant column's deviation comes out as rounding noise rather than as 0.
    return tuple(float(f"{v:.{digits}g}") if abs(v) > 1e-12 else zero for v in values.ravel())
