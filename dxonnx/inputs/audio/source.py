"""Seeds that are sound files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dxonnx.bindings.encoders.sound import resampled
from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.audio.space import MAX_SAMPLES, AudioSpace
from dxonnx.inputs.base.file_names import folder_labels, printable
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.io.files import SeedFiles, UnreadableFile
from dxonnx.io.images.files import IMAGE_SUFFIXES
from dxonnx.io.sound import SOUND_SUFFIXES, Header, read_header, read_samples
from dxonnx.portable.arrays import Array

MAX_SECONDS = 60  # every row of a batch is as wide as the longest clip
_LEAST_SECONDS = 0.025  # the usual window of a speech model, which cannot run on less


class MixedRatesError(SeedError):
    def __init__(self, message: str, highest: int = 0, has_labels: bool = False) -> None:
        super().__init__(message)
        self.highest, self.has_labels = highest, has_labels  # for `init`, which can then try rates


def sound_seeds(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds | None:
    """A folder that holds more images than clips is left to those, unless a model has a rate."""
    files = SeedFiles(path)
    names = files.ending_in(SOUND_SUFFIXES)
    is_asked = any(entry.sample_rate for entry, _ in hint.models)
    if not names or (len(files.ending_in(IMAGE_SUFFIXES)) > len(names) and not is_asked):
        return None
    return SoundSeeds(files, names, config, hint)


class SoundSeeds(Seeds):
    are_files = True

    def __init__(
        self, files: SeedFiles, names: Sequence[str], config: SeedsConfig, hint: SeedHint
    ) -> None:
        self._files, self._names = files, names
        self._headers = [self._surveyed(name) for name in names]
        headers = [each for each in self._headers if isinstance(each, Header)]
        if not headers:
            first = f"{printable(names[0])}: {self._headers[0]}"
            raise SeedError(f"{files.path}: no clip can be read ({first})")
        rates = sorted({each.rate for each in headers})
        shared = config.sample_rate or (rates[0] if len(rates) == 1 else None)
        shown = list(map(printable, names))
        labels = folder_labels(shown)
        has_labels = bool(config.labels) or (labels is not None and len(set(labels)) > 1)
        rate = _rate(files.path, rates, shared, hint, has_labels)
        longest = max(-(-each.frames * rate // each.rate) for each in headers)
        if longest >= MAX_SAMPLES:
            raise SeedError(f"{files.path}: a clip has over {MAX_SAMPLES:,} samples at {rate} Hz")
        like = hint.like if isinstance(hint.like, AudioSpace) else None
        self._space = like or AudioSpace.of(longest, rate, shared)
        super().__init__(files.path, self._space, len(names))
        self.names, self.labels = shown, labels
        if rates != [rate]:
            self.notes.append(f"The clips are resampled from {_listed(rates)} to {rate:,} Hz.")
        if any(each.channels > 1 for each in headers):
            self.notes.append("Each clip's channels are averaged into one.")

    def _surveyed(self, name: str) -> Header | str:
        """What a file says of itself, or why it cannot be used. No samples are decoded."""
        try:
            with self._files.open(name) as file:
                header = read_header(file, printable(name))
        except UnreadableFile as cause:
            return str(cause)
        if (seconds := header.frames / header.rate) > MAX_SECONDS:
            raise SeedError(
                f"{self._files.path}: {printable(name)} lasts {seconds:,.1f} s, and the limit for "
                f"a clip is {MAX_SECONDS} s. Cut it into pieces, as with: ffmpeg -i FILE -f "
                "segment -segment_time 30 piece%03d.wav"
            )
        if seconds < _LEAST_SECONDS:
            return f"shorter than {_LEAST_SECONDS * 1000:g} ms" if seconds else "holds no samples"
        return header

    def _read(self, start: int, stop: int) -> SeedBatch:
        rows, skipped = {}, []
        for index in range(start, stop):
            try:
                rows[index] = self._row(self._names[index], self._headers[index])
            except UnreadableFile as cause:
                skipped.append((index, f"{self.name(index)}: {cause}"))
        values = np.array([*rows.values()], np.float32).reshape(-1, *self.space.shape)
        return SeedBatch(np.array([*rows], np.int64), values, skipped)

    def _row(self, name: str, header: Header | str) -> Array:
        if isinstance(header, str):
            raise UnreadableFile(header)
        with self._files.open(name) as file:
            samples = read_samples(file, header)
        if len(samples) < _LEAST_SECONDS * header.rate:
            raise UnreadableFile("the file is cut off")
        clip = resampled(samples, header.rate, self._space.rate)
        return self._space.row(clip[: self._space.longest])

    def _content(self) -> Iterator[bytes]:
        yield str(self._space.rate).encode()
        yield from self._files.digests(self._names)


def _rate(
    path: Path, rates: list[int], shared: int | None, hint: SeedHint, has_labels: bool
) -> int:
    """The highest that any model takes. A model for which nothing states one takes the clips'."""
    if isinstance(hint.like, AudioSpace):
        return hint.like.rate
    wanted = [entry.sample_rate or shared for entry, _ in hint.models] or [shared]
    if None in wanted:
        model = hint.models[wanted.index(None)][0].path if hint.models else "the model"
        raise MixedRatesError(
            f"{path}: the clips are at {_listed(rates)} Hz, and nothing states the rate of "
            f"{model}. Give it `sample_rate` in its [[models]] entry, or let `dxonnx init` find "
            "the rate from labels",
            rates[-1],
            has_labels,
        )
    return max(filter(None, wanted))


def _listed(rates: list[int]) -> str:
    return " and ".join(f"{rate:,}" for rate in rates[:4]) + (" and more" if rates[4:] else "")
