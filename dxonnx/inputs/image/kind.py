"""The record of images."""

from dxonnx.inputs.base.affine_steps import for_images
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.image.constraints.blackout import Blackout
from dxonnx.inputs.image.constraints.blur import Blur
from dxonnx.inputs.image.constraints.contrast import Contrast
from dxonnx.inputs.image.constraints.jpeg import Jpeg
from dxonnx.inputs.image.constraints.light import Light
from dxonnx.inputs.image.constraints.noise import Noise
from dxonnx.inputs.image.constraints.occlusion import Occlusion
from dxonnx.inputs.image.constraints.rectangles import random_square
from dxonnx.inputs.image.constraints.rotate import Rotate
from dxonnx.inputs.image.constraints.shift import Shift
from dxonnx.inputs.image.constraints.zoom import Zoom
from dxonnx.inputs.image.distortion import image_distortion
from dxonnx.inputs.image.everyday import image_changes
from dxonnx.inputs.image.setup import ImageSetup
from dxonnx.inputs.image.similarity import Ssim
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.image.view import ImageView
from dxonnx.portable.encoders.affine import Affine

IMAGE = InputKind(
    ImageSpace,
    [Affine],
    for_images,
    {
        "light": Light,
        "occlusion": Occlusion,
        "blackout": Blackout,
        "linf": Linf,
        "contrast": Contrast,
        "blur": Blur,
        "rotate": Rotate,
        "shift": Shift,
        "zoom": Zoom,
        "jpeg": Jpeg,
        "noise": Noise,
    },
    read=ImageSeeds,  # it is asked last, and says what is wrong with a folder without images
    domain=NumericDomain,
    block=random_square,
    everyday=image_changes,
    distortion=image_distortion,
    setup=ImageSetup,
    view=ImageView,
    similarity=lambda space, _: Ssim(space),
)
