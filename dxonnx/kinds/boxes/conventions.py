"""Conventions for a detector: its family's first, and each way to fit an image to its input."""

from collections.abc import Sequence

from dxonnx.inputs.base.setup import Convention
from dxonnx.kinds.boxes.families import FAMILIES
from dxonnx.model.model import Model
from dxonnx.portable.decoders.boxes import Boxes

# Of the conventions for classifiers, those that detectors are known to use.
_IN_USE = ("0..1", "0..255", "-1..1", "ImageNet mean and std", "BGR, 0..1", "BGR, 0..255", "BGR")
_FITS = {None: "", "centre": ", in a centred letterbox", "top-left": ", in a top-left letterbox"}


def for_detector(model: Model, decoder: Boxes, scales: Sequence[Convention]) -> list[Convention]:
    """`scales` are those that suit the model's type of input."""
    family, place = FAMILIES[decoder.family], decoder.place
    usual = {key: value for key, value in family.keys.items() if key != "letterbox"}
    scales = [each for at, each in enumerate(scales) if each.name in _IN_USE or at == 0]
    if usual and model.feeding_note:
        own = next(
            (each for each in scales if each.keys == usual), Convention(family.feeding, usual)
        )
        scales = [own, *(each for each in scales if each is not own)]
    fits = [family.keys.get("letterbox")]
    if abs(place.height / place.width * place.fed_width - place.fed_height) >= 1:
        fits += [fit for fit in _FITS if fit not in fits]
    return [
        Convention(each.name + _FITS[fit], each.keys | ({"letterbox": fit} if fit else {}))
        for each in scales
        for fit in fits
    ]
