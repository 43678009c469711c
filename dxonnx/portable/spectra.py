"""Log-mel spectrograms and MFCCs, as the libraries that define them compute them."""

from collections.abc import Callable

import numpy as np

from dxonnx.portable.arrays import Array, Json

Back = Callable[[Array], Array]  # from a gradient by a step's result to one by its argument

# Slaney's scale is linear up to 1 kHz, and logarithmic from there.
_HZ_PER_MEL, _BEND_HZ, _LOG_STEP = 200 / 3, 1000, np.log(6.4) / 27


class Spectra:
    """`steps` are complete, as `inputs/audio/features.py` makes them."""

    def __init__(self, steps: Json, rate: int) -> None:
        self._steps, size, width = steps, steps["n_fft"], steps["win_length"]
        if steps["window"] == "hann":
            window = np.hanning(width + 1)[:-1]
        else:  # Kaldi's are symmetric
            window = np.hanning(width) ** (0.85 if steps["window"] == "povey" else 1)
        if steps["center"]:  # the window then stands in the middle of a whole transform
            window = np.pad(window, ((size - width) // 2, size - width - (size - width) // 2))
        self._window, self._bank = window, mel_bank(steps, rate)
        self._cosines = None
        if steps["n_mfcc"]:
            bands, orders = steps["n_mels"], np.arange(steps["n_mfcc"])
            self._cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, orders))
            self._cosines *= np.sqrt(2 / bands)
            self._cosines[:, 0] /= np.sqrt(2) if steps["orthonormal"] else 1

    def samples_for(self, frames: int) -> int:
        """The usual length of a clip that gives so many frames."""
        steps = self._steps
        rest = steps["win_length"] if not steps["center"] else 0
        return max((frames - 1 + steps["drops_last"]) * steps["hop_length"] + rest, 1)

    def __call__(self, clip: Array) -> tuple[Array, Back]:
        """A row per frame, and the way back for a gradient."""
        steps, size, power = self._steps, self._steps["n_fft"], self._steps["power"]
        places = self._places(len(clip))
        frames = np.append(clip.astype(np.float64), 0)[places] * steps["gain"]
        if steps["preemphasis"]:
            frames -= frames.mean(axis=1, keepdims=True)
            frames -= steps["preemphasis"] * np.hstack([frames[:, :1], frames[:, :-1]])
        spectrum = np.fft.rfft(frames * self._window, size)
        magnitude = np.abs(spectrum)
        logs, from_logs = self._logarithm(magnitude**power @ self._bank)

        def back(gradient: Array) -> Array:
            if self._cosines is not None:
                gradient = gradient @ self._cosines.T
            slope = power * np.maximum(magnitude, 1e-30) ** (power - 2)
            by_bins = from_logs(gradient) @ self._bank.T * slope * spectrum
            by_bins[:, 1 : (size + 1) // 2] /= 2  # the inverse transform counts these twice
            by_frames = size * np.fft.irfft(by_bins, size)[:, : len(self._window)] * self._window
            if steps["preemphasis"]:
                earlier = steps["preemphasis"] * by_frames
                by_frames[:, :-1] -= earlier[:, 1:]
                by_frames[:, 0] -= earlier[:, 0]
                by_frames -= by_frames.mean(axis=1, keepdims=True)
            summed = np.bincount(places.ravel(), by_frames.ravel(), len(clip) + 1)
            return summed[:-1] * steps["gain"]

        return (logs if self._cosines is None else logs @ self._cosines), back

    def _places(self, count: int) -> Array:
        """Each frame's samples. The place after the last stands for a zero."""
        steps, places, width = self._steps, np.arange(count), len(self._window)
        if steps["center"] == "reflect":
            places = np.pad(places, width // 2, "reflect")
        elif steps["center"]:
            places = np.pad(places, width // 2, constant_values=count)
        least = width + steps["drops_last"] * steps["hop_length"]
        places = np.pad(places, (0, max(least - len(places), 0)), constant_values=count)
        frames = np.lib.stride_tricks.sliding_window_view(places, width)[:: steps["hop_length"]]
        return frames[: len(frames) - steps["drops_last"]]

    def _logarithm(self, bands: Array) -> tuple[Array, Back]:
        steps = self._steps
        floored = np.maximum(bands + steps["log_offset"], steps["floor"])
        logs = steps["log_factor"] * np.log(floored)
        lowest = -np.inf if steps["log_range"] is None else logs.max() - steps["log_range"]

        def back(gradient: Array) -> Array:
            own = np.where(logs >= lowest, gradient, 0)
            own.flat[logs.argmax()] += gradient[logs < lowest].sum()
            return own * steps["log_factor"] / floored * (floored > steps["floor"])

        return np.maximum(logs, lowest) + steps["log_shift"], back


def mel_bank(steps: Json, rate: int) -> Array:
    """Triangular filters, as `(frequencies, bands)`."""
    is_slaney = steps["mel_scale"] == "slaney"
    ends = _mels(np.array([steps["f_min"], steps["f_max"]], float), is_slaney)
    edges = np.linspace(ends[0], ends[1], steps["n_mels"] + 2)
    bins = np.fft.rfftfreq(steps["n_fft"], 1 / rate)
    if steps["straight_in_mels"]:
        bins = _mels(bins, is_slaney)
    else:
        edges = _hertz(edges, is_slaney)
    rising = (bins[:, None] - edges[:-2]) / np.diff(edges)[:-1]
    falling = (edges[2:] - bins[:, None]) / np.diff(edges)[1:]
    bank = np.maximum(np.minimum(rising, falling), 0)
    return bank * 2 / (edges[2:] - edges[:-2]) if steps["equal_areas"] else bank


def _mels(hertz: Array, is_slaney: bool) -> Array:
    if not is_slaney:
        return 1127 * np.log1p(hertz / 700)
    above = np.log(np.maximum(hertz, _BEND_HZ) / _BEND_HZ) / _LOG_STEP
    return np.minimum(hertz, _BEND_HZ) / _HZ_PER_MEL + above


def _hertz(mels: Array, is_slaney: bool) -> Array:
    if not is_slaney:
        return 700 * np.expm1(mels / 1127)
    bend = _BEND_HZ / _HZ_PER_MEL
    return np.minimum(mels, bend) * _HZ_PER_MEL * np.exp(_LOG_STEP * np.maximum(mels - bend, 0))
