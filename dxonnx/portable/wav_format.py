"""A clip of sound as a row of numbers, and as a WAV file.

Clips differ in length, and batches do not. A row therefore holds a clip's samples, then zeros, and
in its last place the number of samples.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.formats import FileFormat

_HEADER = struct.Struct("<4sI4s 4sIHHIIHHH 4sII 4sI")
_IEEE_FLOAT = 3


def clip_of(row: Array) -> Array:
    return row[: int(row[-1])]


def clip_rows(clips: Sequence[Array], width: int) -> Array:
    rows = np.zeros((len(clips), width), np.float32)
    for row, clip in zip(rows, clips, strict=True):
        row[: len(clip)], row[-1] = clip, len(clip)
    return rows


class Wav(FileFormat):
    """One channel of 32-bit floats, which hold a resampled or 24-bit clip exactly."""

    suffix = ".wav"

    def __init__(self, space: Json) -> None:
        super().__init__(space)
        self._rate = space["sample_rate"]

    def save(self, value: Array) -> bytes:
        clip = clip_of(value).astype("<f4")
        return self._header(len(clip)) + clip.tobytes()

    def load(self, path: Path) -> Array:
        count = (path.stat().st_size - _HEADER.size) // 4
        content = path.read_bytes() if 0 < count < self.shape[0] else b""
        if not content or not content.startswith(self._header(count)):
            raise ValueError(f"not a WAV file of floats at {self._rate} Hz as the run saved it")
        clip = np.frombuffer(content, "<f4", count, _HEADER.size)
        if not np.isfinite(clip).all():
            raise ValueError("holds NaN or infinity")
        return clip_rows([clip], self.shape[0])[0]

    def _header(self, count: int) -> bytes:
        return _HEADER.pack(
            *(b"RIFF", _HEADER.size - 8 + 4 * count, b"WAVE"),
            *(b"fmt ", 18, _IEEE_FLOAT, 1, self._rate, 4 * self._rate, 4, 32, 0),
            *(b"fact", 4, count),
            *(b"data", 4 * count),
        )
