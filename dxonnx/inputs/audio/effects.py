"""What happens to sound. Each effect takes a clip's samples, and gives as many."""

import numpy as np

from dxonnx.portable.arrays import Array

_ORDER = 4  # of the filters: 24 dB an octave, as in a telephone's
_HOP_SECONDS = 0.016
# The slope of a logarithm falls with the level. A power of 1 would undo that in full, but then
# what leaks from the loud parts of a frame drowns the quiet ones.
_SHAPING = 0.5


def amplified(clip: Array, decibels: float) -> Array:
    return clip * 10 ** (decibels / 20)


def delayed(clip: Array, samples: int) -> Array:
    """Later, or earlier for a negative number. Silence takes the place of what is gone."""
    moved, kept = np.zeros_like(clip), max(len(clip) - abs(samples), 0)
    if samples > 0:
        moved[len(clip) - kept :] = clip[:kept]
    else:
        moved[:kept] = clip[len(clip) - kept :]
    return moved


def band_passed(clip: Array, rate: int, low: float = 0, high: float = np.inf) -> Array:
    """By the magnitudes of Butterworth filters, with no change of phase, so nothing is delayed."""
    size = 1 << (len(clip) + rate // 10).bit_length()  # so that no ringing wraps around
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / rate), 1e-3)
    gains = ((1 + (low / hertz) ** (2 * _ORDER)) * (1 + (hertz / high) ** (2 * _ORDER))) ** -0.5
    return np.fft.irfft(np.fft.rfft(clip.astype(np.float64), size) * gains, size)[: len(clip)]


def with_noise(clip: Array, snr: float, rng: np.random.Generator) -> Array:
    """Pink noise, like that of a room, `snr` decibels under the clip."""
    spectrum = np.fft.rfft(rng.standard_normal(1 << len(clip).bit_length()))
    spectrum[0] = 0
    spectrum[1:] /= np.sqrt(np.arange(1, len(spectrum)))
    noise = np.fft.irfft(spectrum)[: len(clip)]
    return clip + amplified(noise * np.sqrt(np.square(clip).sum() / np.square(noise).sum()), -snr)


def short_spectra(clip: Array, rate: int) -> Array:
    """A row per frame of about 32 ms. Each frame overlaps half of the next."""
    hop = 1 << max(round(np.log2(_HOP_SECONDS * rate)), 1)
    halves = np.pad(clip, (hop, hop + -len(clip) % hop)).reshape(-1, hop)
    return np.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * _window(hop))


def shaped_like(sound: Array, clip: Array, rate: int) -> Array:
    """`sound`, made stronger at the times and pitches at which `clip` is loud."""
    levels = np.abs(short_spectra(clip, rate))
    frames = np.fft.irfft(short_spectra(sound, rate) * (levels + 1e-9) ** _SHAPING)
    hop = frames.shape[1] // 2
    frames *= _window(hop)
    return (frames[1:, :hop] + frames[:-1, hop:]).ravel()[: len(sound)]


def _window(hop: int) -> Array:
    """Its squares add up to one, where two frames overlap."""
    return np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
