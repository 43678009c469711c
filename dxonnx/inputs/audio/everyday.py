"""What happens to sound on its way to a model."""

from collections.abc import Callable

import numpy as np

from dxonnx.inputs.audio.effects import amplified, band_passed, delayed, with_noise
from dxonnx.inputs.audio.space import AudioSpace, loudness
from dxonnx.inputs.base.distortion import Distortion
from dxonnx.inputs.base.everyday import Changed, EverydayChange, Slicer, either_sign
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.portable.arrays import Array
from dxonnx.portable.wav_format import clip_of

Effect = Callable[[Array, np.random.Generator], Array]

# Each is mild, and leaves speech as clear to a listener as it was. Stronger ones would raise the
# reference's own drift, and with it the drift that a close copy is allowed.
_GAIN_DB = 3
_NOISE_DB = 30  # a quiet room
_TELEPHONE_HZ = 300, 3400
_CLIPPED = 0.7  # of the clip's peak, which is 3 dB too much for the recorder
_ECHO_SECONDS, _ECHO_DB = 0.02, -15  # from a wall some three metres away
_SHIFT_SECONDS = 0.005  # half of a usual frame, so that every frame is cut elsewhere

_QUIET_DBFS, _LONG_SECONDS = -40, 5  # where calibration data and traced lengths often end


def sound_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    space = domain.space
    assert isinstance(space, AudioSpace)
    rate, (low, high) = space.rate, _TELEPHONE_HZ

    def change(name: str, summary: str, effect: Effect) -> EverydayChange:
        return EverydayChange(
            name, summary, lambda seed, rng: Changed(space.row(effect(clip_of(seed), rng)))
        )

    def clipped(clip: Array, _: np.random.Generator) -> Array:
        return clip.clip(-(most := _CLIPPED * np.abs(clip).max()), most)

    def shift(seed: Array, rng: np.random.Generator) -> Changed:
        samples = either_sign(rng) * max(round(_SHIFT_SECONDS * rate), 1)
        return Changed(space.row(delayed(clip_of(seed), samples)), motion_of(samples))

    return [
        change(
            "gain",
            f"{_GAIN_DB} dB louder or quieter",
            lambda clip, rng: amplified(clip, either_sign(rng) * _GAIN_DB),
        ),
        change(
            "noise",
            f"background noise {_NOISE_DB} dB under the clip",
            lambda clip, rng: with_noise(clip, _NOISE_DB, rng),
        ),
        change(
            "telephone",
            f"only {low} to {high:,} Hz",
            lambda clip, _: band_passed(clip, rate, low, high),
        ),
        change("clipping", f"clipped at {_CLIPPED:.0%} of its peak", clipped),
        change(
            "echo",
            f"an echo after {_ECHO_SECONDS * 1000:g} ms, {-_ECHO_DB} dB down",
            lambda clip, _: clip + amplified(delayed(clip, round(_ECHO_SECONDS * rate)), _ECHO_DB),
        ),
        EverydayChange("shift", f"{_SHIFT_SECONDS * 1000:g} ms earlier or later", shift),
    ]


def motion_of(samples: float) -> Array:
    """A delay, as the motion of a picture with one row and a column per sample."""
    return np.array([[1, 0, 0], [0, 1, samples]], float)


def sound_slicer(domain: Domain, seeds: Seeds) -> Slicer:
    space = domain.space
    assert isinstance(space, AudioSpace)

    def slices(batch: Array) -> dict[str, Array]:
        is_quiet = loudness(batch) / np.sqrt(batch[:, -1]) < 10 ** (_QUIET_DBFS / 20)
        is_long = batch[:, -1] > _LONG_SECONDS * space.rate
        return {
            f"clips quieter than {_QUIET_DBFS} dBFS": is_quiet,
            f"clips longer than {_LONG_SECONDS} s": is_long,
        }

    return slices


def sound_distortion(space: AudioSpace) -> Distortion:
    def rounded(batch: Array) -> list[Array]:
        return [space.snap(np.rint(batch * 2.0**15) / 2**15)]

    return Distortion("rounding to 16 bits", rounded)
