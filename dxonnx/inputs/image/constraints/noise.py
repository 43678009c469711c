"""`noise:max=16`: Gaussian noise, as from a sensor, with a standard deviation of at most `max`."""

import numpy as np

from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array

_PATTERNS, _STEPS = 8, 16


class Noise(Transform):
    """A setting is a deviation, and the number of one of a few fixed patterns.

    A search can choose among them but not shape them, so this stays noise. For the worst change
    of a given size, there is `linf`.
    """

    summary = "Sensor noise added"
    unit = "grey levels of noise"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 16 if self.space.is_8bit else domain.span * 16 / 255)
        deviations = np.unique(even_grid(self.limit, _STEPS, signed=False))
        self.grid = np.array([(each, at) for at in range(_PATTERNS) for each in deviations])
        self._patterns: dict[int, Array] = {}

    def sizes(self, settings: Array) -> Array:
        return np.abs(settings[..., 0])

    def distances(self) -> Array:
        """Two patterns are at right angles to each other."""
        deviations, patterns = self.grid.T
        along = np.abs(deviations[:, None] - deviations)
        across = np.hypot(deviations[:, None], deviations)
        return np.where(patterns[:, None] == patterns, along, across) / (self.limit / 2)

    def apply(self, images: Array, settings: Array) -> Array:
        noisy = images.copy()
        for row, (deviation, pattern) in enumerate(settings.tolist()):
            noisy[row] += self._pattern(round(pattern)) * np.float32(deviation)
        return noisy

    def permits(self, point: Array) -> bool:
        return bool((point[:, 0] >= 0).all() and np.isin(point[:, 1], range(_PATTERNS)).all())

    def describe(self, setting: Array) -> str:
        return f"noise of deviation {setting[0]:g} (pattern {setting[1] + 1:g})"

    def _pattern(self, number: int) -> Array:
        if number not in self._patterns:
            # NumPy promises that this generator's numbers never change, so findings keep verifying.
            values = np.random.RandomState(number).standard_normal(self.space.shape)
            self._patterns[number] = values.astype(np.float32)
        return self._patterns[number]
