"""The families of detectors that have a name, and how each is usually fed."""

from dataclasses import dataclass, field

from dxonnx.core.presets import PRESETS
from dxonnx.portable.arrays import Json

_IMAGENET = PRESETS["torchvision"]
_UNIT: Json = {"divide": 255}
_BGR: Json = {"divide": 1, "channel_order": "bgr"}


@dataclass(frozen=True)
class Family:
    title: str
    feeding: str = ""  # `keys` in words
    keys: Json = field(default_factory=dict)  # of a [[models]] entry, for 8-bit images


_ULTRALYTICS = "0..1, in a centred letterbox", _UNIT | {"letterbox": "centre"}
_DETR = "ImageNet mean and std", _UNIT | {"mean": _IMAGENET.mean, "std": _IMAGENET.std}

# By the name that `detector` takes in a [[models]] entry. "list" is one that the entry describes.
FAMILIES = {
    "yolov8": Family("YOLOv8 or YOLO11", *_ULTRALYTICS),
    "yolov5": Family("YOLOv5", *_ULTRALYTICS),
    "yolov10": Family("YOLOv10, YOLO26 or a YOLO with NMS inside", *_ULTRALYTICS),
    "ultralytics-rt-detr": Family("Ultralytics RT-DETR", "0..1", _UNIT),
    "yolox": Family(
        "YOLOX", "BGR, 0..255, in a top-left letterbox", _BGR | {"letterbox": "top-left"}
    ),
    "detr": Family("DETR", *_DETR),
    "rt-detr": Family("RT-DETR, D-FINE or DEIM", "0..1", _UNIT),
    "torchvision": Family("torchvision", "0..1", _UNIT),
    "tensorflow": Family("TensorFlow's Object Detection API"),
    "yunet": Family("YuNet", "BGR, 0..255", _BGR),
    "ultraface": Family(
        "UltraFace", "(RGB - 127) / 128", {"divide": 1, "mean": (127,), "std": (128,)}
    ),
    "list": Family("boxes as its entry describes them"),
}
