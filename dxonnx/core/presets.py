"""The preprocessing conventions that have a name, and the sizes that a model entry asks for."""

from dataclasses import dataclass

from dxonnx.core.config import Fit, ModelConfig

Size = tuple[int, int]

LETTERBOX_GREY = 114  # of 255, as every YOLO pads


@dataclass(frozen=True)
class Preset:
    """Values for 0..255 pixels. `mean` and `std` are in the model's channel order."""

    divide: float
    mean: tuple[float, ...]
    std: tuple[float, ...] = (1.0,)
    channel_order: str = "rgb"


PRESETS = {
    "torchvision": Preset(255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "keras": Preset(127.5, (1.0,)),
    "caffe": Preset(1, (103.939, 116.779, 123.68), channel_order="bgr"),
}


def stated_fit(config: ModelConfig) -> Fit | None:
    """What a model's entry says is done to a photo of another aspect, if it says."""
    if config.letterbox:
        return "pad"
    if isinstance(config.resize, tuple):
        return "stretch"
    if config.resize or config.crop or config.preset == "torchvision":
        return "crop"
    return "stretch" if config.preset else None


def resize_and_crop(
    config: ModelConfig, height: int | None, width: int | None
) -> tuple[int | Size | None, Size | None]:
    """The `resize` and `crop` of a model whose graph takes `height` x `width`."""
    resize = config.resize
    if config.letterbox:  # the frame, where the graph leaves it open
        frame = (resize, resize) if isinstance(resize, int) else resize
        return (height, width) if height and width else frame, None
    crop = (config.crop, config.crop) if isinstance(config.crop, int) else config.crop
    if config.preset == "torchvision":
        if crop is None:
            dynamic = 224 if resize is None else None
            rows, columns = height or dynamic, width or dynamic
            crop = (rows, columns) if rows and columns else None
        if resize is None and crop is not None:
            rows, columns = (round(side * 256 / 224) for side in crop)
            resize = rows if rows == columns else (rows, columns)
    return resize, crop
