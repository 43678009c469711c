"""The record of images."""

from pathlib import Path

from dxonnx.core.config import SeedsConfig
from dxonnx.inputs.base.affine_steps import for_images
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.seeds import Seeds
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
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes
from dxonnx.io.images.files import ImageFiles
from dxonnx.portable.encoders.affine import Affine


def _read(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds:
    """It is asked last, and says what is wrong with a folder or a zip file without images."""
    is_zipped = not path.is_dir() and first_bytes(path).startswith(ZIP_MAGIC)
    return ImageSeeds(ImageFiles(path, is_zipped), config, hint)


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
    read=_read,
    domain=NumericDomain,
    block=random_square,
    everyday=image_changes,
    distortion=image_distortion,
    setup=ImageSetup,
    view=ImageView,
    similarity=lambda space, _: Ssim(space),
)
