"""The changes that a search may make to a seed."""

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.image.constraints.blackout import Blackout
from dxonnx.inputs.image.constraints.blur import Blur
from dxonnx.inputs.image.constraints.contrast import Contrast
from dxonnx.inputs.image.constraints.jpeg import Jpeg
from dxonnx.inputs.image.constraints.light import Light
from dxonnx.inputs.image.constraints.noise import Noise
from dxonnx.inputs.image.constraints.occlusion import Occlusion
from dxonnx.inputs.image.constraints.rotate import Rotate
from dxonnx.inputs.image.constraints.shift import Shift
from dxonnx.inputs.image.constraints.zoom import Zoom
from dxonnx.inputs.table.constraint import Features
from dxonnx.inputs.text.constraints.style import Style
from dxonnx.inputs.text.constraints.typo import Typo

CONSTRAINTS: dict[str, type[Constraint]] = {
    "light": Light,
    "occlusion": Occlusion,
    "blackout": Blackout,
    "linf": Linf,
    "features": Features,
    "contrast": Contrast,
    "blur": Blur,
    "rotate": Rotate,
    "shift": Shift,
    "zoom": Zoom,
    "typo": Typo,
    "style": Style,
    "jpeg": Jpeg,
    "noise": Noise,
}
