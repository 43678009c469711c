"""Image-to-image models disagree when the PSNR between their pictures is too low."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import for_each_pair
from dxonnx.portable.oracles.grids import MapOracle, in_view, resized

EQUAL = 100.0  # in dB; it stands for the infinite PSNR of equal pictures


@dataclass(frozen=True)
class PeakSignalToNoise(MapOracle):
    """Some two pictures, on a scale of 0 to 1, are under `tolerance` dB apart.

    A lone model's two pictures are of different inputs. A brighter input should give a brighter
    picture, and added noise may be kept or removed. So each pixel is free to follow the input's
    own change, in whole or in part, and only what lies beyond that is an error.
    """

    reads = "picture"
    drift_unit = "root mean square difference, where white is 1"
    unit = 1.0  # dB

    tolerance: float = 30.0

    @property
    def fault(self) -> str | None:
        if 0 < self.tolerance <= 70:
            return None
        return "tolerance is a PSNR in dB, and must be above 0 and at most 70"

    @property
    def usual_margin(self) -> float:
        return 0.05

    @property
    def level_margins(self) -> tuple[float, float]:
        """In dB: twice the error that is tolerated, and a little over three times."""
        return 6.0, 10.0

    def errors(self, one: Any, other: Any) -> Array:
        """By how much each value of `one` is above that of `other`, beyond what inputs explain."""
        errors: Array = one["picture"] - other["picture"]
        if (change := one["input"] - other["input"]).any():
            change = resized(change, errors.shape[1:])
            errors -= errors.clip(np.minimum(change, 0), np.maximum(change, 0))
        return errors

    def apart(self, pair: Any, on_seed: Any = None) -> float:
        return root_mean_square(self.errors(*pair), *pair)

    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        return self.tolerance - self.predictions(answers).min(axis=0)

    def difference(self, excess: float) -> float:
        """The root mean square error."""
        return float(error_at(self.tolerance - excess))

    def drift(self, first: Answers, second: Answers) -> Array:
        return for_each_pair(
            first, second, lambda a, b: root_mean_square(a["picture"] - b["picture"], a, b)
        )

    def predictions(self, answers: Answers) -> Array:
        """A picture says nothing by itself, so this is its PSNR against the furthest other."""
        return decibels(self.distances(answers).max(axis=1))


def decibels(error: Any) -> Array:
    """The PSNR for a root mean square error."""
    found: Array = -20 * np.log10(np.maximum(error, error_at(EQUAL)))
    return found + 0.0


def error_at(psnr: Any) -> Any:
    return 10 ** (-psnr / 20)


def root_mean_square(errors: Array, one: Any, other: Any) -> float:
    if (seen := in_view(one, other, errors.shape[1:])) is not None:
        errors = errors[:, seen]
    return float(np.sqrt(np.square(errors).sum() / max(errors.size, 1)))
