"""Find a segmenter's masks, and tell what their numbers are."""

import math
import re
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from dxonnx.backends.facts import DECISIONS, SIGMOIDS, SOFTMAXES
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.kinds.base.matching import match_classes
from dxonnx.kinds.base.recogniser import Lineup, Suggestion
from dxonnx.kinds.classes.recogniser import checked_class_map
from dxonnx.kinds.embeddings.recogniser import sign_of_embedding
from dxonnx.kinds.maps.recogniser import MapRecogniser, bounded, own_size, values_of
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.portable.decoders.masks import MaskKind, Masks

# The cells of the grid. With many classes it has fewer, so that an answer stays near 2 MB.
_MOST_CELLS, _FEWEST_CELLS, _MOST_VALUES = 256 * 256, 64 * 64, 2**19
_MOST_CLASSES = 1024
# Raw numbers in more channels, or on a coarser map, are likelier to be a backbone's features.
_MOST_RAW_CLASSES, _COARSEST = 200, 8
_SLACK = 0.02  # quantised probabilities overshoot a little
_NAME = re.compile(r"mask|seg|logit|matte|alpha")


class MaskRecogniser(MapRecogniser):
    decoder_type = Masks
    noun = "masks"

    def suggestion(self, model: Model, output: Output) -> Suggestion | None:
        found, note = self._read(model, output), None
        if found.kind == "logits" and not (model.config.masks or model.config.output_kind):
            if not _may_be_logits(model, output, found):
                return None
            note = (
                f"{output.name!r} is compared as the logits of masks, by 1 - IoU. If it is an "
                'image, set kind = "psnr" under [oracle].'
            )
        reason = f"{output.name!r} has {found.content} for each pixel"
        return Suggestion("masks", reason, note)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Masks:
        found, given = self._read(model, model.outputs[head]), model.config.class_map
        if found.kind == "label" and found.is_assumed and given:
            found = replace(found, classes=len(given), is_assumed=False)
        if found.classes > _MOST_CLASSES:
            raise ModelError(
                f"{model.file.path}: its output {head!r} would be masks of {found.classes:,} "
                f"classes, and no more than {_MOST_CLASSES:,} can be compared."
            )
        names = stated_names(model.file, model.config, fewest=1)
        return replace(
            found,
            names=names if len(names) == found.classes else (),
            class_map=checked_class_map(model, found.classes, fewest=1),
        )

    def _read(self, model: Model, output: Output) -> Masks:
        plain, config = self.plain(Masks, model, output.name), model.config
        passed = output.facts.finishing
        values = values_of(plain, output.results)
        is_whole = output.results[0].dtype.kind != "f" and (plain.scale, plain.zero_point) == (1, 0)
        plain = replace(plain, classes=plain.channels)
        if passed & SIGMOIDS and not passed & DECISIONS and values.max(initial=0) > 1 + _SLACK:
            plain, values, is_whole = replace(plain, scale=plain.scale / 255), values / 255, False
        if is_whole or passed & DECISIONS:
            if plain.channels > 1 or ("ArgMax" not in passed and _is_binary(output, passed)):
                return replace(plain, kind="flags", softmax=False)
            known = output.facts.ranked_classes or len(stated_names(model.file, model.config))
            seen = max(int(np.nan_to_num(result).max()) for result in output.results) + 1
            return replace(plain, kind="label", classes=known or max(seen, 2), is_assumed=not known)
        kind: MaskKind = "logits"
        if "LogSoftmax" in passed or ("Log" in passed and passed & (SOFTMAXES | SIGMOIDS)):
            kind = "log_probabilities"
        elif passed & (SOFTMAXES | SIGMOIDS) or (len(values) and abs(values - 0.5).max() <= 0.52):
            kind = "probabilities"
        kind = config.output_kind or kind
        if plain.channels == 1 and config.masks == "softmax":
            raise ConfigError(f'{model.file.path}: masks = "softmax" takes two channels or more.')
        softmax = plain.channels > 1 and not passed & SIGMOIDS
        if softmax and kind == "probabilities" and not passed & SOFTMAXES:
            softmax = bool(np.allclose(values.sum(axis=1), 1, atol=_SLACK))
        is_assumed = softmax and kind == "logits" and config.masks is None
        softmax = softmax if config.masks is None else config.masks == "softmax"
        return replace(plain, kind=kind, softmax=softmax, is_assumed=is_assumed)

    def check(self, model: Model, decoder: Masks) -> None:
        classes = decoder.classes
        if (
            not 0 < classes <= _MOST_CLASSES
            or (decoder.kind != "label" and classes != decoder.channels)
            or {len(decoder.names), len(decoder.class_map or ())} - {0, classes}
            or max(decoder.class_map or [0]) >= classes
        ):
            raise ValueError("not this output's classes")
        super().check(model, decoder)

    def grid(self, decoders: Sequence[Masks]) -> tuple[tuple[int, int], tuple[int, int]]:
        """Coarse masks are enlarged, as their users do. Pixels are then sampled rather than
        averaged, which would rub out thin shapes. Verdicts use every pixel of the lattice."""
        finest = max(map(own_size, decoders), key=math.prod)
        cells = _MOST_VALUES / max(each.classes for each in decoders)
        return finest, bounded(finest, min(max(cells, _FEWEST_CELLS), _MOST_CELLS))

    def align(self, decoders: list[Masks], lineup: Lineup) -> list[Masks]:
        own = [
            each if is_kept else _settled(model, each, decoders)
            for model, each, is_kept in zip(lineup.models, decoders, lineup.recorded, strict=True)
        ]
        own = self.on_one_grid(match_classes(own, lineup), lineup)
        guide = own[lineup.guide]
        keeps_pixels = guide.keeps_pixels if any(lineup.recorded) else guide.grid != guide.lattice
        return [replace(each, keeps_pixels=keeps_pixels) for each in own]


def _settled(model: Model, decoder: Masks, all_models: Sequence[Masks]) -> Masks:
    """What one file leaves open is taken from the others."""
    sure = [each for each in all_models if not each.is_assumed]
    if decoder.is_assumed and decoder.kind == "label":
        classes = max(decoder.classes, *(each.width for each in all_models))
        if all(each.is_assumed and each.kind == "label" for each in all_models):
            model.warn(
                f"Its labels are taken to be those of {classes} classes, as on the first seeds, "
                "and higher ones are not told apart. class_map in its entry can list more."
            )
        decoder = replace(decoder, classes=classes)
    elif decoder.is_assumed and (alike := [d for d in sure if d.classes == decoder.classes]):
        decoder = replace(decoder, softmax=alike[0].softmax)
    elif decoder.is_assumed:
        model.warn(
            "Its masks are raw logits, and each pixel is given its highest class. If each class "
            'has a mask of its own, set masks = "sigmoid" in its [[models]] entry.'
        )
    is_pair = decoder.softmax and decoder.classes == 2 and decoder.class_map is None
    if is_pair and any(each.width == 1 for each in all_models):
        model.warn("Its class 1 is compared with the one mask of the other model.")
        return replace(decoder, class_map=(-1, 0))
    return decoder


def _is_binary(output: Output, passed: Set[str]) -> bool:
    """Whether it is a threshold's decision, or a mask that is drawn in black and white."""
    if output.results[0].dtype.kind == "b" or passed & DECISIONS:
        return True
    return np.unique(output.results).tolist() == [0, 255]


def _may_be_logits(model: Model, output: Output, found: Masks) -> bool:
    """One channel that is never negative is likelier a depth or a density."""
    if _NAME.search(output.name.casefold()) or model.config.class_map:
        return True
    if sign_of_embedding(output, model) or found.channels > _MOST_RAW_CLASSES:
        return False
    is_fine = found.size[0] * _COARSEST >= found.place.fed_height
    return is_fine and any((result < found.zero_point).any() for result in output.results)
