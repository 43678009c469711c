"""Find a detector's boxes. All of its outputs make one head."""

from contextlib import suppress
from dataclasses import replace

from dxonnx.core.errors import ModelError
from dxonnx.inputs.base.setup import Convention
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.kinds.boxes.classes import match_classes
from dxonnx.kinds.boxes.coco_classes import NUMBERINGS
from dxonnx.kinds.boxes.families import FAMILIES
from dxonnx.kinds.boxes.parts import share_parts
from dxonnx.kinds.boxes.reading import DESCRIBE, read_detector, usual_feeding
from dxonnx.kinds.classes.recogniser import checked_class_map
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.boxes import Boxes
from dxonnx.portable.oracles.box_gaps import PARTS

_LARGEST_PART = 2**16  # keypoints or further columns, which every candidate has room for
# Of the conventions for classifiers, those that detectors are known to use.
_IN_USE = ("0..1", "0..255", "-1..1", "ImageNet mean and std", "BGR, 0..1", "BGR, 0..255", "BGR")
_FITS = {None: "", "centre": ", in a centred letterbox", "top-left": ", in a top-left letterbox"}


class BoxRecogniser(Recogniser):
    decoder_type = Boxes

    def usual_feeding(self, model: Model) -> tuple[Json, str]:
        return usual_feeding(model)

    def conventions(self, model: Model, found: list[Convention]) -> list[Convention]:
        with suppress(NoOracleError):  # a detector of no clear family, compared in some other way
            if (detector := model.derived(read_detector)) is not None:
                return _conventions(model, detector, found)
        return found

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        if model.config.output is not None and model.config.detector is None:
            return {}
        if (found := model.derived(read_detector)) is None:
            return {}
        reason = f"its outputs are those of a detector: {FAMILIES[found.family].title}"
        return {found.outputs[0]: Suggestion("boxes", reason, claims=tuple(model.outputs))}

    def heads(self, model: Model) -> list[str]:
        return self._found(model).outputs[:1]

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Boxes:
        found, given = self._found(model), model.config.class_map
        try:
            super().check(model, found)
        except ValueError as cause:
            title = FAMILIES[found.family].title
            raise ModelError(f"{model.file.path}: cannot be read as {title}: {cause}.") from None
        if not found.names and found.classes in NUMBERINGS:
            found = replace(found, names=NUMBERINGS[found.classes])
            model.warn(f"Its file names no classes, so its {found.classes} are taken to be COCO's.")
        if given is None:
            return found
        classes = found.classes or len(given)
        return replace(
            found, classes=classes, class_map=checked_class_map(model, classes, fewest=1)
        )

    def check(self, model: Model, decoder: Boxes) -> None:
        if decoder.family not in FAMILIES or min(decoder.widths) < 1 or decoder.levels < 1:
            raise ValueError("not a table of boxes")
        if min(*decoder.place[:4], *decoder.place[6:], *decoder.strides, *decoder.extent) <= 0:
            raise ValueError("not an image's size")
        if len(decoder.sizes) != len(PARTS) or max(decoder.sizes) > _LARGEST_PART:
            raise ValueError("not the parts of an object")
        super().check(model, decoder)

    def align(self, decoders: list[Boxes], lineup: Lineup) -> list[Boxes]:
        return share_parts(match_classes(decoders, lineup), lineup.recorded)

    def _found(self, model: Model) -> Boxes:
        if (found := model.derived(read_detector)) is None:
            outputs = " and ".join(map(str, list(model.outputs.values())[:4])) or "no tensor"
            raise NoOracleError(
                f"{model.file.path}: is no detector of a known family: it gives {outputs} per "
                f"input. If those are boxes, describe them in its entry, as in {DESCRIBE}."
            )
        return found


def _conventions(model: Model, decoder: Boxes, scales: list[Convention]) -> list[Convention]:
    """Its family's first, each with every way to fit an image. `scales` suit its type of input."""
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
