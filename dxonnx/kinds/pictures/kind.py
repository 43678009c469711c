"""The record of image-to-image models."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.pictures.objective import PictureDistance
from dxonnx.kinds.pictures.recogniser import PictureRecogniser
from dxonnx.kinds.pictures.setup import PictureSetup
from dxonnx.kinds.pictures.tally import PictureTally
from dxonnx.kinds.pictures.view import PictureView
from dxonnx.kinds.pictures.wording import PicturePresenter
from dxonnx.portable.oracles.psnr import PeakSignalToNoise

PSNR = AnswerKind(
    PictureRecogniser(),
    PeakSignalToNoise,
    PictureDistance,
    PicturePresenter,
    PictureView,
    PictureTally,
    PictureSetup,
)
