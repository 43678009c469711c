"""Tell an output image, with its range and its order of channels, by its likeness to the input."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dxonnx.backends.facts import DECISIONS, SIGMOIDS, SOFTMAXES
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.kinds.base.recogniser import Lineup, Suggestion
from dxonnx.kinds.maps.recogniser import MapRecogniser, bounded, own_size, values_of
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.picture import Picture

_THUMBNAIL = 32 * 32  # cells, on which a picture is held against its input
_ALIKE = 0.1  # the root mean square distance within which a picture shows its input
_CLEARLY = 0.7  # a less usual reading wins only if it leaves this share of the distance
_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))
_OVERSHOOT = 0.25  # of a range, by which a picture's values may leave it
_LAST_STEPS = {"Tanh", "Clip", "DepthToSpace"}


class PictureRecogniser(MapRecogniser):
    decoder_type = Picture
    noun = "picture"
    remedy = "only pictures with as many channels can be compared"

    def suggestion(self, model: Model, output: Output) -> Suggestion | None:
        config = model.config
        if config.masks or config.output_kind or config.class_map:
            return None
        if not (sign := self._sign(model, output)):
            return None
        note = (
            f"{output.name!r} is compared as a picture, by PSNR, because it {sign}. If it holds "
            'masks, set kind = "masks" under [oracle].'
        )
        return Suggestion("psnr", f"{output.name!r} {sign}", note)

    def _sign(self, model: Model, output: Output) -> str | None:
        """What shows that an output is a picture, to follow the word "it"."""
        plain = self._plain(model, output.name)
        if model.config.output_range or model.config.output_channel_order:
            return "has the keys of a picture in its entry"
        passed = output.facts.finishing
        values = values_of(plain, output.results)
        if plain.channels not in (1, 3) or passed & (SOFTMAXES | DECISIONS) or not len(values):
            return None
        if len(np.unique(values)) > 2 and _read(model, plain, output.results)[1]:
            return "is an image that resembles the input"
        if passed & SIGMOIDS or (plain.channels == 1 and output.results[0].dtype.kind != "f"):
            return None
        ends_as_image = output.facts.source_step in _LAST_STEPS
        is_colour = plain.channels == 3 and not np.allclose(values.sum(axis=1), 1, atol=0.02)
        if ends_as_image or is_colour:
            usual = _usual_range(values)
            if usual and (usual[0] == 0 or ends_as_image):
                return "has the channels and the values of an image"
        return None

    def _plain(self, model: Model, head: str) -> Picture:
        space, seed_range = model.space, (0.0, 255.0)
        if isinstance(space, ImageSpace) and not space.is_8bit:
            low, high = float(space.low.min()), float(space.high.max())
            seed_range = (low, high) if 0 < high - low < math.inf else (0.0, 1.0)
        return self.plain(Picture, model, head, seed_range=seed_range)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Picture:
        plain, path = self._plain(model, head), model.file.path
        if model.config.output_channel_order == "bgr" and plain.channels != 3:
            raise ConfigError(f"{path}: output_channel_order is for a picture of three channels.")
        return _read(model, plain, model.outputs[head].results)[0]

    def refitted(self, model: Model, decoder: Picture) -> Picture:
        singles = model.encoder.singly(model.network.samples[:2])
        results = [model.network.run_untouched(one, decoder.outputs)[0] for one in singles]
        return _read(model, decoder, results)[0]

    def grid(self, decoders: Sequence[Picture]) -> tuple[tuple[int, int], tuple[int, int]]:
        """The largest picture's, since scaling one down could hide its finest detail."""
        size = max(map(own_size, decoders), key=math.prod)
        return size, size

    def align(self, decoders: list[Picture], lineup: Lineup) -> list[Picture]:
        own, first = self.on_one_grid(decoders, lineup), lineup.guide
        for at, model in enumerate(lineup.models):
            if lineup.recorded[at]:
                continue
            if at != first and own[at].channels == own[first].channels:
                own[at] = _read_like(model, own[at], lineup.models[first], own[first])
            else:
                results = model.outputs[own[at].output].results
                _warn_of_reading(model, own[at], _read(model, own[at], results)[1])
        return own


def _read_like(model: Model, own: Picture, guide: Model, guiding: Picture) -> Picture:
    """One range and order serve all the models whose entries state none, since another range or
    order may be the very fault. What the picture itself suggests only explains the difference."""
    keys = {key: getattr(guiding, key) for key in ("black", "white", "clipped", "bgr")}
    options = _allowed(model, [replace(own, **keys), own])
    rows = _rows(guiding, guide.outputs[guiding.output].results)
    wanted = _small(guiding).decode(rows)["picture"]
    shared, seeming = options[0], _nearest(options, model.outputs[own.output].results, wanted)[0]
    ends = min(seeming.black), max(seeming.white)
    settings = []
    if (seeming.black, seeming.white) != (shared.black, shared.white):
        settings.append(f"output_range = [{ends[0]:.3g}, {ends[1]:.3g}]")
    if seeming.bgr != shared.bgr:
        settings.append(f'output_channel_order = "{"bgr" if seeming.bgr else "rgb"}"')
    if not settings:
        return shared
    oddity = (
        f"Its picture seems to be {seeming.convention}, where that of {guide.name} is "
        f"{guiding.convention}. If that is meant, set {' and '.join(settings)} in its [[models]] "
        "entry."
    )
    model.warn(oddity)
    return replace(shared, oddity=oddity)


def _read(model: Model, plain: Picture, results: Sequence[Array]) -> tuple[Picture, bool]:
    """With whether it shows the input. `results` are the output on the model's first samples."""
    steps, (low, high) = model.encoder.steps, plain.seed_range
    plain = replace(plain, bgr=steps["bgr"] and plain.channels == 3, clipped=True)
    mean, std = np.ravel(steps["mean"] or 0), np.ravel(steps["std"] or 1)
    as_fed = [tuple(((end / steps["divide"] - mean) / std).tolist()) for end in (low, high)]
    ranges = [as_fed] * (len(as_fed[0]) in (1, plain.channels))
    ranges += [[(black,), (white,)] for black, white in _RANGES]
    options = [replace(plain, black=black, white=white) for black, white in ranges]
    # The last samples have noise in them, which a denoiser's picture would not show.
    samples = model.network.samples[: len(few := results[:2])]
    small = _small(plain)
    wanted = small.add_inputs(np.zeros(len(samples), small.dtype), samples)["input"]
    best, distance = _nearest(_allowed(model, options), few, wanted)
    if distance < min(_ALIKE, max(float(wanted.std()), _ALIKE / 4)):
        return best, True
    values = values_of(plain, results)
    usual = _usual_range(values) if len(values) and np.ptp(values) else _RANGES[0]
    black, white = usual or (float(values.min()), float(values.max()))
    guess = replace(plain, black=(black,), white=(white,), clipped=usual is not None)
    return _allowed(model, [guess])[0], False


def _allowed(model: Model, options: Sequence[Picture]) -> list[Picture]:
    """Each in both orders of channels, as far as the model's entry leaves that open."""
    ends, order = model.config.output_range, model.config.output_channel_order
    if ends is not None:
        options = [replace(options[0], black=ends[:1], white=ends[1:], clipped=True)]
    if order is not None:
        return [replace(each, bgr=order == "bgr") for each in options]
    return [*options, *(replace(each, bgr=not each.bgr) for each in options if each.channels == 3)]


def _nearest(
    options: Sequence[Picture], results: Sequence[Array], wanted: Array
) -> tuple[Picture, float]:
    """The first reading, unless a later one brings the output clearly nearer to some thumbnails."""
    rows = _rows(options[0], results)
    best, least = options[0], math.inf
    for option in options:
        found = _small(option).decode(rows)["picture"]
        errors = np.square(found - wanted).mean(axis=(1, 2, 3))
        errors = errors[np.isfinite(errors)]
        if len(errors) and (distance := float(np.sqrt(errors.mean()))) < _CLEARLY * least - 1e-4:
            best, least = option, distance
    return best, least


def _small(decoder: Picture) -> Picture:
    height, width = (max(round(side), 1) for side in decoder.window[2:])
    size = bounded((height, width), _THUMBNAIL)
    return replace(decoder, lattice=size, grid=size)


def _rows(decoder: Picture, results: Sequence[Array]) -> Array:
    return np.stack([_small(decoder).rows([result])[0] for result in results])


def _usual_range(values: Array) -> tuple[float, float] | None:
    """The first usual range that holds nearly all the values, and of which they fill a part."""
    low, high = np.quantile(values, [0.02, 0.98])
    for black, white in _RANGES:
        slack = _OVERSHOOT * (white - black) / (1 + (black < 0))
        if low >= black - slack and high <= white + slack and high > black + (white - black) / 8:
            return black, white
    return None


def _warn_of_reading(model: Model, decoder: Picture, shows_input: bool) -> None:
    """Say what was chosen, unless it is plain: a wrong range or order may be the very fault."""
    config, is_colour = model.config, decoder.channels == 3
    chosen = f"Its picture is read as {decoder.convention}"
    keys = ["output_range"] if config.output_range is None else []
    if is_colour and config.output_channel_order is None:
        keys.append("output_channel_order")
    remedy = f"{' and '.join(keys)} in its [[models]] entry can say otherwise."
    if keys and not shows_input:
        model.warn(f"{chosen}, which is a guess, since it does not resemble the input. {remedy}")
    elif keys and decoder.convention not in ("0..1", "RGB, 0..1"):
        model.warn(f"{chosen}, in which it resembles the input. {remedy}")
