"""Seeds that are an array of waveforms."""

import re
from collections.abc import Iterator

import numpy as np

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.audio.source import MAX_SECONDS
from dxonnx.inputs.audio.space import MAX_SAMPLES, AudioSpace
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey
from dxonnx.portable.wav_format import clip_rows

_WAVEFORM = re.compile(
    r"(?i)input_values|(?<![a-z])(wav|wave|waveforms?|audio|speech|pcm)(?![a-z])"
)
_FEWEST_SAMPLES = 1000  # a shorter row that only its name suggests is more likely an embedding
_USUAL_RATE = 16_000


def waveform_seeds(array: StoredArray, survey: Survey, hint: SeedHint) -> Seeds | None:
    """An array is sound if a rate is stated for it, or a model's input is named so."""
    sides = [side for side in array.shape[1:] if side > 1]
    if len(sides) != 1 or not (hint.like is None or isinstance(hint.like, AudioSpace)):
        return None
    if not (hint.sample_rate or any(_listens(*model, sides[0]) for model in hint.models)):
        return None
    stated = {entry.sample_rate for entry, _ in hint.models} - {None}
    if len(stated) > 1 and not hint.sample_rate:
        raise SeedError(
            f"{array.path}: the models take different rates, and an array states none. Give "
            "`sample_rate` under [seeds]"
        )
    known = hint.sample_rate or next(iter(stated), None)
    rate = known or _USUAL_RATE
    if sides[0] > min(MAX_SECONDS * rate, MAX_SAMPLES - 1):
        raise SeedError(
            f"{array.path}: its clips last {sides[0] / rate:,.1f} s at {rate:,} Hz, and the limit "
            f"is {MAX_SECONDS} s. Cut them into pieces"
        )
    scale = 1 / 2**15 if array.dtype == np.int16 else 1
    peak = max(-survey.low.min() * scale, survey.high.max() * scale, 1)
    seeds = _Waveforms(array, AudioSpace.of(sides[0], rate, known, peak), scale)
    seeds.notes.append(f"The rows of {array.path.name} are read as sound at {rate:,} Hz.")
    if not known:
        seeds.notes[-1] += (
            " The models get the samples as they are; `sample_rate` under [seeds] sets the rate "
            "for filters and playback."
        )
    if scale != 1:
        seeds.notes.append("Its 16-bit samples are divided by 32,768, as those of a WAV file are.")
    return seeds


def _listens(entry: ModelConfig, inputs: tuple[InputSpec, ...], samples: int) -> bool:
    if entry.columns is not None:
        return False
    is_named = samples >= _FEWEST_SAMPLES and _WAVEFORM.search(str(inputs[0].name))
    # A model whose rate is stated may still be given its features, or one chunk for each call.
    is_told = entry.sample_rate and "sample_rate" not in (entry.sources or {})
    is_plain = len(inputs) == 1 and entry.features is None
    is_stated = entry.sample_rate and samples >= _FEWEST_SAMPLES
    return bool(is_told or (is_plain and is_named) or (is_stated and (is_plain or entry.features)))


class _Waveforms(Seeds):
    def __init__(self, array: StoredArray, space: AudioSpace, scale: float) -> None:
        super().__init__(array.path, space, len(array))
        self._array, self._scale, self._rate = array, scale, space.rate

    def _read(self, start: int, stop: int) -> SeedBatch:
        clips = [np.ravel(clip) * self._scale for clip in self._array[start:stop]]
        rows, indices = clip_rows(clips, self.space.size), np.arange(start, stop)
        is_sound = np.isfinite(rows).all(axis=1)
        skipped = [(at, f"row {at}: holds NaN") for at in indices[~is_sound].tolist()]
        return SeedBatch(indices[is_sound], rows[is_sound], skipped)

    def _content(self) -> Iterator[bytes]:
        yield str(self._rate).encode()
        for _, block in self._array.blocks():
            yield block.astype(np.float32).tobytes()
