"""A clip is shown as its spectrogram, with the sound itself to play."""

import base64
import io
import wave

import numpy as np
from PIL import Image

from dxonnx.inputs.audio.effects import short_spectra
from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.inputs.base.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.inputs.base.view import Evidence, InputView
from dxonnx.portable.arrays import Array
from dxonnx.portable.wav_format import clip_of

_SIZE = 192, 96  # pixels across and down
_RANGE_DB = 90  # from black to white; enough to show what is added at 50 dB under the clip
# Of all the sound in one page. It goes to the first cards, and the others play the run's files.
_EMBEDDED_BYTES = 2_000_000
_SHADES = np.array([(0, 0, 10), (70, 20, 110), (190, 55, 85), (250, 150, 30), (255, 255, 215)])


class AudioView(InputView[AudioSpace]):
    legend = (
        Span(
            "In a spectrogram, time runs across and pitch upwards, to half the sample rate. "
            f"Brighter is louder, over {_RANGE_DB} dB, on one scale for a seed and its finding."
        ),
    )

    def __init__(self, space: AudioSpace) -> None:
        super().__init__(space)
        self._room = _EMBEDDED_BYTES

    def seeds(self) -> str:
        seconds = self.space.longest / self.space.rate
        return f"clips of up to {seconds:.3g} s at {self.space.rate:,} Hz"

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        seed, found = clip_of(evidence.seed), clip_of(evidence.value)
        top = self._levels(seed).max()
        finding, size = evidence.finding, 2 * (len(seed) + len(found))
        fits, figures = size <= self._room, []
        self._room -= size if fits else 0
        for name, clip, file in ("seed", seed, finding.seed_file), ("finding", found, finding.file):
            picture, sound = self._picture(clip, top), self._sound(clip) if fits else ""
            figures.append(Figure(picture, name, f"The {name}'s spectrogram", sound, file or ""))
        if len(seed) == len(found):
            change = self._picture(found - seed, top)
            figures.append(Figure(change, "difference", "The spectrogram of their difference"))
        return [Strip(figures[:2]), Strip(figures[2:])]

    def canvas(self, value: Array) -> Image.Image:
        return self._picture(clip_of(value), self._levels(clip_of(value)).max())

    def _levels(self, clip: Array) -> Array:
        return 20 * np.log10(np.abs(short_spectra(clip, self.space.rate)) + 1e-9)

    def _picture(self, clip: Array, top: float) -> Image.Image:
        shares = 1 + (self._levels(clip).T[::-1] - top) / _RANGE_DB
        small = Image.fromarray(shares.astype(np.float32)).resize(_SIZE, Image.Resampling.BOX)
        stops = np.linspace(0, 1, len(_SHADES))
        planes = [np.interp(np.asarray(small), stops, shades) for shades in _SHADES.T]
        return Image.fromarray(np.stack(planes, axis=-1).astype(np.uint8))

    def _sound(self, clip: Array) -> str:
        """In 16 bits, which every browser plays, at half the size of the saved file."""
        content = io.BytesIO()
        with wave.open(content, "wb") as file:
            file.setparams((1, 2, self.space.rate, len(clip), "NONE", ""))
            file.writeframes(np.rint(clip / self.space.high * (2**15 - 1)).astype("<i2").tobytes())
        return f"data:audio/wav;base64,{base64.b64encode(content.getvalue()).decode()}"
