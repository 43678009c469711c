"""Conventions for images: those for pixels, with colour, and a size for each model."""

from typing import ClassVar

from dxonnx.backends.base import Backend
from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.array_setup import ArraySetup
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import Convention
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.model.metadata import stated_size
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json, Shape
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.placement import Placement, placement_of

_PHOTO_SIDE = 160  # models this large mostly start from PyTorch's or Keras's ImageNet weights


class ImageSetup(ArraySetup[ImageSpace]):
    neutral: ClassVar[Json] = ArraySetup.neutral | {"channel_order": "rgb", "letterbox": None}

    def for_integers(self, model: Model) -> list[Convention]:
        found = super().for_integers(model)
        if self._takes_colour(model):
            found.append(Convention("BGR", {"divide": 1, "channel_order": "bgr"}))
        return found

    def for_floats(self, model: Model) -> list[Convention]:
        found = super().for_floats(model)
        if self._takes_colour(model) and model.encoder.steps["layout"] == "flat":
            planes = {"layout": "nchw"}
            found += [Convention(f"{c.name}, in planes", c.keys | planes) for c in found[:3]]
        return found

    def for_pixels(self, model: Model) -> list[Convention]:
        steps, colour = model.encoder.steps, self._takes_colour(model)
        found = self.pixel_scales(grey=not (colour and self.space.shape[2] == 3), colour=colour)
        if colour and min(count for _, _, count in steps["resize_crop"]) >= _PHOTO_SIDE:
            usual = "ImageNet mean and std" if steps["channels_first"] else "-1..1"
            found.sort(key=lambda each: each.name != usual)
        return found

    @property
    def white(self) -> int | None:
        return 1 if self.space.low.min() >= 0 and self.space.high.max() <= 1 else super().white

    def stated_size(self, file: Backend, config: ModelConfig, main: InputSpec) -> Shape | None:
        size = stated_size(file, config, main)
        return None if size == self.space.shape[:2] else size

    def placement(self, encoder: Encoder) -> Placement:
        return placement_of(encoder.steps, self.space.shape)

    def entry_keys(self, model: Model) -> Json:
        sizes = [size for size, _, _ in model.encoder.steps["resize_crop"]]
        return {"resize": sizes} if model.encoder.resizes else {}

    def seeds_keys(self, source: Seeds) -> Json:
        """A `resize` in the entries would change how files are fitted."""
        return {"fit": source.fit} if isinstance(source, ImageSeeds) and source.fit else {}

    def _takes_colour(self, model: Model) -> bool:
        steps = model.encoder.steps
        return bool(steps["to_rgb"] or (self.space.shape[2] == 3 and not steps["to_grey"]))
