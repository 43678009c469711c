"""The image preprocessing that the files of transformers and timm state.

Each function gives one group of an entry's keys, so that a user's own keys for a group spare it
from being read, and from being refused.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from dxonnx.core.presets import PRESETS, Size
from dxonnx.model.stated_files import SideFile
from dxonnx.portable.arrays import Json

_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_GEOMETRY, _SCALING = "`resize` and `crop`", "`divide`, `mean` and `std`"
_CONVNEXT_WARPS = 384  # from this size on it stretches a photo, and crops none of it

_IMAGENET = {"image_mean": PRESETS["torchvision"].mean, "image_std": PRESETS["torchvision"].std}
_CLIP = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_CROPS = {"do_center_crop": True, "crop_size": 224, "is_square": False}
_BICUBIC = {"resample": 3}
# What transformers' classes do where a file is silent. `is_square` is how a bare `size` is read.
_USUAL: Json = {
    "do_resize": True,
    "size": 224,
    "is_square": True,
    "resample": 2,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_PROCESSORS: dict[str, Json] = {
    "vit": {},
    "beit": _BICUBIC | {"crop_size": 224},
    "bit": _BICUBIC | _CROPS | _CLIP,
    "blip": _BICUBIC | _CLIP | {"size": 384},
    "chineseclip": _BICUBIC | _CROPS | _CLIP,
    "clip": _BICUBIC | _CROPS | _CLIP,
    "convnext": _BICUBIC | {"size": 384, "is_square": False, "crop_pct": 224 / 256},
    "deit": _BICUBIC | _CROPS | {"size": 256, "is_square": True},
    "detr": _IMAGENET | {"size": 800, "is_square": False, "max_size": 1333},
    "dinov3vit": _IMAGENET,
    "dpt": _BICUBIC | {"size": 384},
    "efficientnet": _BICUBIC | {"size": 346, "crop_size": 289, "include_top": True},
    "levit": _BICUBIC | _CROPS | _IMAGENET,
    "mobilenetv1": _CROPS | {"size": 256},
    "mobilenetv2": _CROPS | {"size": 256},
    "mobilevit": _BICUBIC
    | _CROPS
    | {"crop_size": 256, "do_normalize": False, "do_flip_channel_order": True},
    "poolformer": _BICUBIC | _CROPS | _IMAGENET | {"crop_pct": 0.9},
    "pvt": _BICUBIC | _IMAGENET,
    "rtdetr": _IMAGENET | {"size": 640, "do_normalize": False},
    "segformer": _IMAGENET | {"size": 512},
    "siglip": _BICUBIC,
    "yolos": _IMAGENET | {"size": 800, "is_square": False, "max_size": 1333},
}
# The processor of a model type, for old files that name none.
_OF_MODEL = {"resnet": "convnext", "regnet": "convnext", "convnextv2": "convnext"}
_OF_MODEL |= {"cvt": "convnext", "swin": "vit", "swinv2": "vit", "dinov2": "bit"}
_OF_MODEL |= {"vitmae": "vit", "vitmsn": "vit", "visionencoderdecoder": "vit"}
# Steps that change the pixels and are not followed. DETR's `do_pad` only evens out a batch.
_UNFOLLOWED = ("keep_aspect_ratio", "pad_size", "do_thumbnail", "do_align_long_axis")


@dataclass(frozen=True)
class Processor:
    """A preprocessor_config.json, with the defaults of the class that it is for."""

    file: SideFile
    family: str

    @classmethod
    def of(cls, file: SideFile, config: SideFile) -> "Processor":
        named = file.get("image_processor_type") or file.get("feature_extractor_type")
        name = str(named or config.get("model_type", "")).lower()
        name = re.sub(r"(imageprocessor|featureextractor).*|[_-]", "", name)
        return cls(file, _OF_MODEL.get(name, name))

    def __getitem__(self, key: str) -> Any:
        return self.file.get(key, (_USUAL | _PROCESSORS.get(self.family, {})).get(key))

    def _check_known(self, keys: str) -> None:
        """A class may have steps of its own, which its file does not show."""
        if self.family and self.family not in _PROCESSORS:
            raise self.file.refusal(f"it is for the image processor of {self.family!r:.60}", keys)

    def scaling(self) -> Json:
        self._check_known(_SCALING)
        if self["rescale_offset"]:
            raise self.file.refusal("it sets rescale_offset", _SCALING)
        # Files round the factor, and 1 / 0.00392156862745098 is not quite 255.
        divide = float(f"{1 / self['rescale_factor']:.12g}") if self["do_rescale"] else 1
        mean, std = (self["image_mean"], self["image_std"]) if self["do_normalize"] else (0, 1)
        if self["include_top"]:  # EfficientNet divides by the deviation once more
            again = _listed(self["image_std"])
            std = [each * each for each in again] if self["do_normalize"] else again
        return {"divide": divide, "mean": mean, "std": std}

    def channels(self) -> Json:
        flips = self["do_flip_channel_order"] and self.file.get("do_flip_channels", True)
        return {"channel_order": "bgr"} if flips else {}

    def filter(self) -> Json:
        if self["resample"] not in _FILTERS:
            raise self.file.refusal(f"its resample is {self['resample']!r:.20}", "`interpolation`")
        return {"interpolation": _FILTERS[self["resample"]]}

    def geometry(self, fixed: Size | None) -> Json:
        """`fixed` is the height and width of the graph's input, if it leaves neither open."""
        self._check_known(_GEOMETRY)
        steps = (*_UNFOLLOWED, *(() if "detr" in self.family else ("do_pad",)))
        if step := next((key for key in steps if self[key]), None):
            raise self.file.refusal(f"it sets {step}", _GEOMETRY)
        crop = self._sides("crop_size", is_square=True) if self["do_center_crop"] else None
        resize = self._sides("size", self["is_square"]) if self["do_resize"] else None
        if isinstance(resize, int) and self.family == "convnext":
            if resize >= _CONVNEXT_WARPS:
                resize = resize, resize
            else:
                resize, crop = int(resize / self["crop_pct"]), (resize, resize)
        elif isinstance(resize, int) and self.family == "levit":
            resize = int(256 / 224 * resize)
        elif isinstance(resize, int) and self.family == "poolformer":
            resize = int(resize / self["crop_pct"])
        if isinstance(resize, int) and crop is None:  # each photo would get a size of its own
            cause = f"it brings a photo's shorter side to {resize} and crops nothing"
            if fixed is None:
                raise self.file.refusal(cause, "one size as `resize = [height, width]`")
            resize = fixed  # the graph takes nothing else
        return _geometry(self.file, resize, crop, "floor", fixed)

    def _sides(self, key: str, is_square: bool) -> int | Size:
        size = self[key]
        if isinstance(size, int):
            return (size, size) if is_square else size
        if isinstance(size, list):
            height, width = size
            return height, width
        given = {name for name, side in size.items() if side is not None}
        if given == {"height", "width"}:
            return size["height"], size["width"]
        if given == {"shortest_edge"} or ("shortest_edge" in given and not self["do_center_crop"]):
            return size["shortest_edge"]
        raise self.file.refusal(f"its {key} is {size!r:.80}", _GEOMETRY)


@dataclass(frozen=True)
class Timm:
    """The `pretrained_cfg` of a config.json, as timm's `create_transform` reads it."""

    file: SideFile

    def _get(self, key: str, default: Any) -> Any:
        return self.file.get("pretrained_cfg").get(key) or default

    def scaling(self) -> Json:
        usual = PRESETS["torchvision"]
        return {
            "divide": 255,
            "mean": self._get("mean", usual.mean),
            "std": self._get("std", usual.std),
        }

    def channels(self) -> Json:
        return {}

    def filter(self) -> Json:
        if (name := self._get("interpolation", "bicubic")) not in _FILTERS.values():
            raise self.file.refusal(f"its interpolation is {name!r:.20}", "`interpolation`")
        return {"interpolation": name}

    def geometry(self, fixed: Size | None) -> Json:
        """A graph may have been exported at the size for testing, or at one of the user's."""
        height, width = size = fixed or tuple(self._get("input_size", (3, 224, 224))[1:])
        share = self._get("crop_pct", 0.875)
        if list(size) == self._get("test_input_size", [])[1:] != self._get("input_size", [])[1:]:
            share = self._get("test_crop_pct", share)
        scaled, mode = tuple(math.floor(side / share) for side in size), self._get("crop_mode", "")
        if mode == "border" or (mode != "squash" and height != width):
            raise self.file.refusal(f"its crop_mode is {mode!r:.20} at {height}x{width}", _GEOMETRY)
        resize = scaled if mode == "squash" else scaled[0]
        return _geometry(self.file, resize, (height, width), "round", fixed)


def _geometry(file: SideFile, resize: Any, crop: Any, offset: str, fixed: Size | None) -> Json:
    final = crop or resize
    if fixed and final and final != fixed:
        cause = f"it gives {final[0]}x{final[1]} images to a graph for {fixed[0]}x{fixed[1]}"
        raise file.refusal(cause, _GEOMETRY)
    if crop and resize and any(c > r for c, r in zip(crop, _listed(resize) * 2, strict=False)):
        raise file.refusal("its crop is larger than the resized image, and so pads it", _GEOMETRY)
    keys: Json = {"resize": resize} if resize else {}
    return keys | ({"crop": crop, "crop_offset": offset} if crop else {})


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
