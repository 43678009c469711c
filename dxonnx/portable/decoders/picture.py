"""An image-to-image model's output as a picture, from 0 for black to 1 for white."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.maps import FRAME, MapDecoder
from dxonnx.portable.encoders.transform import LUMA
from dxonnx.portable.oracles.grids import resized

_STEPS = 4096  # from black to white, which leaves an error of 80 dB


@dataclass(frozen=True)
class Picture(MapDecoder):
    """The role `input` is the image that the model was given, which the picture may follow."""

    answer = "picture"

    black: tuple[float, ...] = (0.0,)  # in the output: one value, or one per channel
    white: tuple[float, ...] = (1.0,)
    bgr: bool = False
    clipped: bool = True  # whether values beyond black and white are cut off, as a viewer does
    seed_range: tuple[float, float] = (0.0, 255.0)  # black and white in the seeds
    oddity: str = ""  # in words, how its output seems to depart from the shared range and order

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        shapes = {"picture": self.grid, "input": self._input_grid}
        maps = [(role, np.float32, (self.channels, *grid)) for role, grid in shapes.items()]
        return np.dtype([*maps, FRAME])

    @property
    def _input_grid(self) -> tuple[int, ...]:
        pairs = zip(self.grid, self.window[2:], strict=True)
        return tuple(min(cells, max(round(pixels), 1)) for cells, pixels in pairs)

    @property
    def summary(self) -> str:
        return f"pictures of {self.channels} {'channel' if self.channels == 1 else 'channels'}"

    @property
    def description(self) -> str:
        return f"a {self.size[0]}x{self.size[1]} picture, {self.convention}"

    @property
    def convention(self) -> str:
        levels = f"{min(self.black):.3g}..{max(self.white):.3g}"
        if self.channels != 3:
            return levels
        return f"{'BGR' if self.bgr else 'RGB'}, {levels}"

    def finished(self, maps: Any, xp: Any = np) -> Any:
        ends = np.array([self.black, self.white], np.float32)[..., None, None]
        black, white = ends if xp is np else maps.new_tensor(ends)
        maps = (maps - black) / (white - black)
        maps = maps[:, [2, 1, 0]] if self.bgr else maps
        return maps.clip(0, 1) if self.clipped else maps

    def rounded(self, maps: Array) -> Array:
        return np.rint(maps.clip(-1e6, 1e6) * _STEPS) / _STEPS

    def add_inputs(self, answers: Answers, inputs: Array) -> Answers:
        low, high = self.seed_range
        images = (inputs.astype(np.float32) - low) / (high - low)
        if images.shape[3] not in (1, self.channels):
            images = (images @ LUMA if images.shape[3] == 3 else images.mean(axis=3))[..., None]
        shown = resized(np.moveaxis(images, 3, 1), self._input_grid, self.window)
        answers["input"] = self.rounded(shown)
        return answers
