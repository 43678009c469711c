"""What happens to sound. Each effect takes a clip's samples, and gives as many."""

import numpy as np

from dxonnx.portable.arrays import Array

_ORDER = 4  # of the filters: 24 dB an octave, as in a telephone's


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
