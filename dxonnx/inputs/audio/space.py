"""Clips of one channel at one sample rate. `portable/wav_format.py` says how a row holds one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.formats import FileFormat
from dxonnx.portable.wav_format import Wav, clip_of, clip_rows

MAX_SAMPLES = 2**24  # a float32 counts exactly up to here
_PROBE_SECONDS = 2  # a longer probe shows no more, and a large model takes longer to load
_PROBE_GROWTH = 1.5  # of the last probe; enough for more frames of any usual size


@dataclass(frozen=True, eq=False, kw_only=True)
class AudioSpace(NumericSpace):
    """Full scale is 1. The bounds are those of the samples, and not of a row's last place."""

    kind = "audio"
    default_constraints = ("snr:min=30", "gain", "shift", "filter")
    ranks = range(1, 2)
    dtypes = ("float32",)

    rate: int
    source_rate: int | None = None  # of the clips as they were given, if one is known for all

    @classmethod
    def of(cls, longest: int, rate: int, source_rate: int | None, peak: float = 1) -> Self:
        high = np.array(peak, np.float32)
        bounds = -high, high, np.array(False)
        return cls((longest + 1,), high.dtype, *bounds, rate=rate, source_rate=source_rate)

    @property
    def longest(self) -> int:
        return self.shape[0] - 1

    @property
    def file_format(self) -> type[FileFormat]:
        return Wav

    def row(self, clip: Array) -> Array:
        """The valid input nearest to some samples."""
        return clip_rows([np.clip(clip, self.low, self.high)], self.shape[0])[0]

    def snap(self, values: Array) -> Array:
        rows = [self.row(clip_of(row)) for row in values.reshape(-1, *self.shape)]
        return np.reshape(rows, values.shape)

    def blank(self) -> Array:
        time = np.arange(min(self.longest, self.rate)) / self.rate
        return self.row(0.1 * np.sin(2 * np.pi * 440 * time))

    def probes(self, samples: Array) -> Array:
        """Three of one length, which can share a batch, and one of another, which shows the
        outputs that have a part per frame."""
        clips = [clip_of(row) for row in samples]
        usual = min(max(map(len, clips)), _PROBE_SECONDS * self.rate)
        other = int(usual * _PROBE_GROWTH)
        if other > self.longest:
            usual, other = int(self.longest / _PROBE_GROWTH), self.longest
        random, rows = np.random.default_rng(0), []
        for at, length in enumerate((usual, usual, usual, other)):
            clip = np.resize(clips[at % len(clips)], length)
            noise = at * 0.01 * (clip.std() or 1) * random.standard_normal(length)
            rows.append(self.row(clip + noise))
        return np.stack(rows)

    def to_json(self) -> Json:
        return super().to_json() | {"sample_rate": self.rate, "source_rate": self.source_rate}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        (width,), rate, source = data["shape"], data["sample_rate"], data["source_rate"]
        if not (
            all(type(n) is int and 1 < n <= MAX_SAMPLES for n in (width, rate, source or rate))
            and 0 < data["high"] < np.finfo(np.float32).max
        ):
            raise ValueError("impossible length, rate or bounds")
        return cls.of(width - 1, rate, source, data["high"])


class AudioDomain(NumericDomain):
    """A clip's samples are free, and its length is not."""

    space: AudioSpace

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        inside = np.arange(seeds.shape[-1]) < seeds[..., -1:]
        return np.where(inside, self.space.low, seeds), np.where(inside, self.space.high, seeds)


def loudness(rows: Array) -> Array:
    """The root of each clip's energy."""
    return np.sqrt(np.square(rows[..., :-1], dtype=np.float64).sum(axis=-1))
