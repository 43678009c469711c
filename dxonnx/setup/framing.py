"""How photos of another aspect become seeds, for models that answer about places in them."""

from collections.abc import Sequence
from contextlib import suppress

from dxonnx.backends.base import Backend
from dxonnx.core.config import Config, Fit, ModelConfig
from dxonnx.core.presets import stated_fit
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.kinds.boxes.reading import read_detector
from dxonnx.kinds.masks.recogniser import MaskRecogniser
from dxonnx.kinds.pictures.recogniser import PictureRecogniser
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError
from dxonnx.setup.loading import load_models

_BOX_WIDTHS = (4, 6)  # of a list of boxes with no batch axis, which is declared as scores are


def wanted_fits(config: Config, files: Sequence[Backend], seeds: ImageSeeds) -> frozenset[Fit]:
    """A detector gets its family's letterbox, and a segmenter the whole photo, since a crop would
    hide what a copy does at the sides. Only its outputs show what a model is, so it must run."""
    fits = [stated_fit(entry) for entry in config.models]
    if not all(fits) and any(map(_may_locate, files, config.models)):
        read = (seeds.read(at, at + 1).values for at in range(len(seeds)))
        sample = next((each for each in read if len(each)), seeds.space.blank()[None])
        models = load_models(config, files, seeds.space, sample)
        is_masks = config.oracle.kind == "masks"
        fits = [fit or _usual_fit(model, is_masks) for fit, model in zip(fits, models, strict=True)]
    return frozenset(fit for fit in fits if fit)


def _may_locate(file: Backend, entry: ModelConfig) -> bool:
    """Classifiers and embedders declare a row for each input, and are spared the trial."""
    shapes = [each.sides for each in file.outputs]
    are_rows = all(len(s) == 2 and s[1] and s[1] not in _BOX_WIDTHS for s in shapes)
    return entry.detector is not None or not (shapes and are_rows)


def _usual_fit(model: Model, is_masks: bool) -> Fit | None:
    with suppress(NoOracleError):  # a detector of no clear family
        if model.derived(read_detector) is None and not is_masks:
            has_masks = MaskRecogniser().suggest(model) and not PictureRecogniser().suggest(model)
            return "stretch" if has_masks else None
    return "pad" if model.config.letterbox else "stretch"
