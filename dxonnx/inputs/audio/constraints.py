"""The changes that a search may make to a clip."""

from abc import abstractmethod

import numpy as np

from dxonnx.inputs.audio.effects import amplified, band_passed, delayed, shaped_like
from dxonnx.inputs.audio.everyday import motion_of
from dxonnx.inputs.audio.space import AudioDomain, AudioSpace, loudness
from dxonnx.inputs.constraints.ball import Ball, norms
from dxonnx.inputs.constraints.base import Change
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array
from dxonnx.portable.wav_format import clip_of

_STEPS = 12  # of a grid, in each direction
_LOWEST_HZ = 50  # under all speech, so that a high-pass filter of no octaves changes nothing


class Snr(Ball):
    """`snr:min=30`: any added sound that is at least so many decibels under the clip."""

    summary = "Quiet sound added to the clip"
    unit = "% of the clip's level"
    levels = 1
    space: AudioSpace

    def __init__(self, spec: Spec, domain: AudioDomain) -> None:
        super().__init__(spec, domain)
        # Past this, float32 cannot hold the added sound beside the clip's loudest samples.
        self.limit = 100 * 10 ** (-spec.number("min", 30, below=100) / 20)

    def radii(self, seeds: Array) -> Array:
        return loudness(seeds) * self.limit / 100

    def heading(self, inputs: Array, gradient: Array) -> Array:
        """Models take the logarithm of a spectrum, or something like it. Their gradient is then
        steepest where the clip is quietest, and flattens as soon as a little is added there."""
        result = np.zeros_like(gradient)
        for own, row, slopes in zip(result, inputs, gradient, strict=True):
            clip = clip_of(row)
            own[: len(clip)] = shaped_like(slopes[: len(clip)], clip, self.space.rate)
        return result

    def bounds(self, seeds: Array, levels: Array, gain: Array) -> tuple[Array, Array]:
        reach = (self.radii(seeds) / np.sqrt(seeds[:, -1]))[:, None].astype(seeds.dtype)
        low, high = self.domain.limits(seeds)
        return np.maximum(seeds - reach, low), np.minimum(seeds + reach, high)

    def level(self, seeds: Array, inputs: Array) -> Array:
        return np.ones(len(seeds), int)

    def _measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None:
        added, level = float(norms(candidate[None].astype(float) - seed)[0]), float(loudness(seed))
        if not added or not level:
            return None if added else Change(0, "no change")
        decibels = np.floor(200 * np.log10(level / added)) / 10
        return Change(100 * added / level, f"added sound {decibels:.1f} dB under the clip")


class _Effect(Transform):
    """One effect with one parameter."""

    space: AudioSpace

    @abstractmethod
    def effect(self, clip: Array, setting: float) -> Array: ...

    def apply(self, images: Array, settings: Array) -> Array:
        changed = images.copy()
        for row, (setting,) in zip(changed, settings.tolist(), strict=True):
            if setting:
                row[:] = self.space.row(self.effect(clip_of(row), setting))
        return changed

    def render(self, seeds: Array, points: Array) -> Array:
        return self.apply(seeds, points[:, 0]) if points.size else seeds


class Gain(_Effect):
    """`gain:max=12`: louder or quieter by at most so many decibels."""

    summary, unit = "A change of loudness", "dB"

    def __init__(self, spec: Spec, domain: AudioDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 12, below=100)
        self.grid = even_grid(self.limit, _STEPS)

    def effect(self, clip: Array, setting: float) -> Array:
        return amplified(clip, setting)

    def describe(self, setting: Array) -> str:
        return f"{abs(setting[0]):.3g} dB {'louder' if setting[0] > 0 else 'quieter'}"


class Shift(_Effect):
    """`shift:max=24`: earlier or later by at most so many milliseconds."""

    summary, unit = "A shift in time", "ms"

    def __init__(self, spec: Spec, domain: AudioDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 24, below=60_000)
        if self.limit * self.space.rate < 1000:
            raise spec.error(f"max is in milliseconds, and {self.limit:g} is less than one sample")
        self.grid = even_grid(self.limit, _STEPS)

    def effect(self, clip: Array, setting: float) -> Array:
        return delayed(clip, self._samples(setting))

    def motion(self, points: Array) -> Array:
        return np.stack([motion_of(self._samples(each)) for each in points[:, 0, 0].tolist()])

    def describe(self, setting: Array) -> str:
        return f"{abs(setting[0]):.3g} ms {'later' if setting[0] > 0 else 'earlier'}"

    def _samples(self, milliseconds: float) -> int:
        return int(milliseconds * self.space.rate / 1000)


class Filter(_Effect):
    """`filter:max=1.5`: so many octaves off the top, or twice as many off the bottom, where an
    octave holds less of speech. The default keeps 400 Hz to a third of the band at the least."""

    summary, unit = "A high-pass or low-pass filter", "octaves"

    def __init__(self, spec: Spec, domain: AudioDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 1.5, below=10)
        self.grid = even_grid(self.limit, _STEPS)

    def effect(self, clip: Array, setting: float) -> Array:
        if setting > 0:
            return band_passed(clip, self.space.rate, high=self._corner(setting))
        return band_passed(clip, self.space.rate, low=self._corner(setting))

    def describe(self, setting: Array) -> str:
        side = "above" if setting[0] > 0 else "below"
        return f"filtered out {side} {self._corner(setting[0]):,.0f} Hz"

    def _corner(self, setting: float) -> float:
        return self.space.rate / 2 / 2**setting if setting > 0 else _LOWEST_HZ / 4**setting


def tone(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """For a search by scores: a stretch of each clip, with a square wave of some pitch. A model
    hears that far more than the same energy in scattered samples."""
    places, lengths = np.arange(movable.shape[1]), movable.sum(axis=1, keepdims=True)
    start, pitch, phase = rng.random((3, len(movable), 1))
    start = start * (1 - share) * lengths
    block = (places >= start) & (places <= start + share * lengths)
    return block & movable, (places * pitch / 2 + phase) % 1 < 0.5
