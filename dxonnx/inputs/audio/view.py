"""A clip is shown as its spectrogram, with the sound itself to play."""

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
_SHADES = np.array([(0, 0, 10), (70, 20, 110), (190, 55, 85), (250, 150, 30), (255, 255, 215)])


class AudioView(InputView[AudioSpace]):
    legend = (
        Span(
            "In a spectrogram, time runs across and pitch upwards, to half the sample rate. "
            f"Brighter is louder, over {_RANGE_DB} dB, on one scale for a seed and its finding."
        ),
    )

    def seeds(self) -> str:
        seconds = self.space.longest / self.space.rate
        return f"clips of up to {seconds:.3g} s at {self.space.rate:,} Hz"

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        seed, found = clip_of(evidence.seed), clip_of(evidence.value)
        top = self._levels(seed).max()
        figures = [
            Figure(self._picture(clip, top), name, f"The {name}'s spectrogram", self._sound(clip))
            for name, clip in (("seed", seed), ("finding", found))
        ]
        if len(seed) == len(found):
            change = self._picture(found - seed, top)
            figures.append(Figure(change, "difference", "The spectrogram of their difference"))
        return [Strip(figures)]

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

    def _sound(self, clip: Array) -> bytes:
        """In 16 bits, which every browser plays, at half the size of the saved file."""
        content = io.BytesIO()
        with wave.open(content, "wb") as file:
            file.setparams((1, 2, self.space.rate, len(clip), "NONE", ""))
            file.writeframes(np.rint(clip / self.space.high * (2**15 - 1)).astype("<i2").tobytes())
        return content.getvalue()
