"""What the recognisers share whose answers are maps over the image."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.kinds.boxes.reading import read_detector
from dxonnx.kinds.maps.outputs import layout_of, main_maps, map_heads
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output, no_oracle
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.maps import MapDecoder
from dxonnx.portable.placement import placement_of

D = TypeVar("D", bound=MapDecoder)

_MOST_VALUES = 2**28  # in an answer, or in the lattice behind it, as a run folder describes it


class MapRecogniser(Recogniser):
    noun: ClassVar[str]  # what it finds, as in "gives no ..."

    def heads(self, model: Model) -> list[str]:
        if not (found := map_heads(model)):
            raise self._no_map(model, list(model.outputs.values()))
        names = [output.name for output in found]
        if model.config.output is None and (part := _detector_masks(model)) in names:
            names.remove(part)
            if not names:
                raise ConfigError(
                    f"{model.file.path}: {part!r} is part of a detector's answer, and means "
                    "nothing without its boxes. Leave out `kind` under [oracle], and each box "
                    "is compared with its mask."
                )
        return names

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        found = {output.name: self.suggestion(model, output) for output in main_maps(model)}
        return {head: each for head, each in found.items() if each is not None}

    @abstractmethod
    def suggestion(self, model: Model, output: Output) -> Suggestion | None:
        """The oracle for one map, if the graph and its values show it to be of this kind."""

    def plain(self, decoder: type[D], model: Model, head: str, **fields: Any) -> D:
        """A decoder for all that the model sees, at the size of its output."""
        output = model.outputs[head]
        if (layout := layout_of(model, output)) is None:
            raise self._no_map(model, [output])
        place = placement_of(model.encoder.steps, model.space.shape)
        corners = place.to_seed(np.array([0, 0, place.fed_width, place.fed_height]))
        left, top, right, bottom = corners.clip(0, [place.width, place.height] * 2).tolist()
        window = top, left, bottom - top, right - left
        found = decoder(head, *layout, tuple(place), *output.facts.quantisation, window, **fields)
        return replace(found, lattice=own_size(found), grid=own_size(found))

    def _no_map(self, model: Model, outputs: list[Output]) -> NoOracleError:
        if not isinstance(model.space, ImageSpace):
            cause = f"that takes images, and the seeds are a {model.space.kind}"
        elif outputs:
            cause = f"no map over its input is among {' and '.join(map(str, outputs[:4]))}"
        else:
            return no_oracle(outputs, model.file.path)
        return NoOracleError(f"{model.file.path}: gives no {self.noun}: {cause}.")

    def check(self, model: Model, decoder: Any) -> None:
        sides = [*decoder.size, *decoder.grid, *decoder.place[:4], *decoder.place[6:]]
        if min(*sides, *decoder.lattice, *decoder.window[2:]) <= 0:
            raise ValueError("not an image's size")
        if max(decoder.dtype.itemsize // 4, math.prod(decoder.lattice)) > _MOST_VALUES or not all(
            0 < length <= side + 1
            for length, side in zip(decoder.stretches[2:], decoder.size, strict=True)
        ):
            raise ValueError("not a grid over the output")
        super().check(model, decoder)

    @abstractmethod
    def grid(self, decoders: Sequence[Any]) -> tuple[tuple[int, int], tuple[int, int]]:
        """The shared `lattice` and `grid`, for decoders that have the shared window."""

    def on_one_grid(self, decoders: Sequence[D], lineup: Lineup) -> list[D]:
        if any(lineup.recorded):
            kept = decoders[lineup.guide]
            window, lattice, grid = kept.window, kept.lattice, kept.grid
        else:
            windows = np.array([each.window for each in decoders])
            start, end = windows[:, :2].max(axis=0), (windows[:, :2] + windows[:, 2:]).min(axis=0)
            if (end <= start).any():
                raise ModelError(
                    f"{lineup.models[0].file.path}: the models see no part of a seed in common."
                )
            window = (*start.tolist(), *(end - start).tolist())
            lattice, grid = self.grid([replace(each, window=window) for each in decoders])
        return [replace(each, window=window, lattice=lattice, grid=grid) for each in decoders]


def _detector_masks(model: Model) -> str:
    """The output from which a detector's objects get their masks, if there is one."""
    try:
        return found.mask_output if (found := model.derived(read_detector)) else ""
    except NoOracleError:
        return ""


def own_size(decoder: MapDecoder) -> tuple[int, int]:
    """How many of the output's pixels lie in the window."""
    height, width = (max(round(side), 1) for side in decoder.stretches[2:])
    return height, width


def bounded(size: tuple[int, int], cells: float) -> tuple[int, int]:
    """The size, or the largest of its aspect that has no more than so many cells."""
    scale = min(math.sqrt(cells / math.prod(size)), 1)
    return max(int(size[0] * scale), 1), max(int(size[1] * scale), 1)


def values_of(decoder: MapDecoder, results: Sequence[Array]) -> Array:
    """A sample of an output's finite values, as `(pixels, channels)`."""
    pixels, samples = math.prod(decoder.size), []
    for result in results:
        own = result.reshape(-1, decoder.channels * pixels)[0]
        own = own.reshape(pixels, -1) if decoder.channels_last else own.reshape(-1, pixels).T
        samples.append(own[:: pixels // 4096 | 1].astype(np.float64))
    values = (np.concatenate(samples) - decoder.zero_point) * decoder.scale
    return values[np.isfinite(values).all(axis=1)]
