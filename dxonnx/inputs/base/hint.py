"""What the models say about seeds that could be read in more than one way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dxonnx.core.config import Fit, ModelConfig
from dxonnx.core.geometry import is_square, square_image
from dxonnx.core.layout import ImageAxes, InputSpec, image_axes, values_per_input
from dxonnx.core.presets import Size, resize_and_crop, stated_fit
from dxonnx.core.space import Space
from dxonnx.portable.arrays import Shape


@dataclass(frozen=True)
class SeedHint:
    """`SeedHint()` says nothing, which leaves every decision to the seeds themselves."""

    images: tuple[ImageAxes, ...] = ()  # of the models that take images
    counts: tuple[int | None, ...] = ()  # values per input, of the other models
    size: Size | None = None  # the largest that any model's preprocessing starts from
    interpolation: str = "bilinear"  # of that model
    fits: frozenset[Fit] = frozenset()  # those that the models' entries state
    models: tuple[tuple[ModelConfig, tuple[InputSpec, ...]], ...] = ()  # with all that seeds feed
    like: Space | None = None  # of the seeds, for other data that must be read as they were
    sample_rate: int | None = None  # that `[seeds]` states
    inner_crop: tuple[Size, str] | None = None  # what that model keeps of `size`, and its offset

    @property
    def row_lengths(self) -> list[int]:
        """The numbers of columns that some model could take."""
        return sorted({*filter(None, self.counts), *map(math.prod, self.image_shapes)})

    def takes_row(self, length: int) -> bool:
        """False only if no model could take a table of this many columns."""
        return length in self.row_lengths or not self.row_lengths or None in self.counts

    @property
    def image_shapes(self) -> list[Shape]:
        """Height, width and channels of the models that fix all three."""
        return [
            (axes.height, axes.width, axes.channels)
            for axes in self.images
            if axes.height and axes.width and axes.channels
        ]

    def takes_grey(self, size: Size) -> bool:
        """Whether every model takes one channel, given images of this size."""
        grey = [axes.channels == 1 for axes in self.images]
        for count in self.counts:
            grey.append(count is not None and (count == math.prod(size) or is_square(count)))
        return bool(grey) and all(grey)


def seed_hint(models: Sequence[tuple[ModelConfig, InputSpec]]) -> SeedHint:
    images: list[ImageAxes] = []
    counts: list[int | None] = []
    starts: list[tuple[Size, ModelConfig | None]] = []
    for config, spec in models:
        axes = image_axes(spec.shape, config.layout)
        if axes:
            images.append(axes)
        else:
            counts.append(values_per_input(spec.shape))
        if size := _start_size(config, axes):
            starts.append((size, config))
    if not starts:
        starts = [(square[:2], None) for square in map(square_image, counts) if square]
    size, entry = max(starts, key=lambda s: math.prod(s[0]), default=(None, None))
    interpolation, inner = (entry and entry.interpolation) or "bilinear", None
    if entry and entry.crop_offset and (crop := resize_and_crop(entry, None, None)[1]):
        inner = crop, entry.crop_offset
    fits = frozenset(fit for config, _ in models if (fit := stated_fit(config)))
    return SeedHint(tuple(images), tuple(counts), size, interpolation, fits, inner_crop=inner)


def _start_size(config: ModelConfig, axes: ImageAxes | None) -> Size | None:
    height, width = (axes.height, axes.width) if axes else (None, None)
    resize, crop = resize_and_crop(config, height, width)
    final = crop or ((height, width) if height and width else None)
    if isinstance(resize, int):
        return (max(resize, final[0]), max(resize, final[1])) if final else (resize, resize)
    return resize or final
