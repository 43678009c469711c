"""Decode sound files."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.files import UnreadableFile
from dxonnx.portable.arrays import Array

# These cannot be decoded, but are listed so that such clips are reported rather than passed over.
_AAC = frozenset({".aac", ".m4a", ".m4b"})
SOUND_SUFFIXES = _AAC | {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
_BLOCK_VALUES = 2**20  # that are decoded at once, however many channels there are
_LOUDEST = 2  # lossy formats overshoot full scale a little; more is another scale altogether


class Header(NamedTuple):
    rate: int
    frames: int
    channels: int


def read_header(file: IO[bytes], name: str) -> Header:
    """Raises UnreadableFile. `name` is for the command that would convert it."""
    start, path = file.read(8), PurePosixPath(name)
    file.seek(0)
    try:
        with _opened(file) as sound:
            return Header(sound.samplerate, sound.frames, sound.channels)
    except UnreadableFile:
        if start[4:] != b"ftyp" and path.suffix.lower() not in _AAC:
            raise
    new = path.with_name(f"{path.stem}.{'wav' if path.suffix.lower() == '.flac' else 'flac'}")
    command = shlex.join(["ffmpeg", "-i", f"./{path}", f"./{new}"])
    raise UnreadableFile(f"AAC cannot be read; convert it with: {command}")


def read_samples(file: IO[bytes], header: Header) -> Array:
    """The mean of the channels, with 1 as full scale. Raises UnreadableFile."""
    parts, left = [np.zeros(0, np.float32)], header.frames
    with _opened(file) as sound:
        size = _BLOCK_VALUES // header.channels
        while left and len(block := sound.read(min(size, left), "float32", always_2d=True)):
            parts.append(block.mean(axis=1))
            left -= len(block)
    samples = np.concatenate(parts)
    if not np.isfinite(samples).all():
        raise UnreadableFile("holds NaN or infinity")
    if (peak := np.abs(samples).max(initial=0)) > _LOUDEST:
        raise UnreadableFile(f"its samples reach {peak:.5g}, and full scale is 1; scale them down")
    return samples


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    try:
        import soundfile
    except ImportError:
        raise SeedError(
            "reading sound files needs the packages soundfile and soxr, which are the extra "
            "dxonnx[audio]. Install them with: pip install soundfile soxr"
        ) from None
    try:
        with soundfile.SoundFile(file) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise UnreadableFile(f"not a sound file that can be read: {error.error_string}") from None
