"""The encoder that turns clips into a model's waveform or features."""

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.errors import ModelError
from dxonnx.portable.spectra import Back, Spectra
from dxonnx.portable.wav_format import clip_of

_LEAST_VARIANCE = 1e-7  # as in transformers' Wav2Vec2FeatureExtractor


def resampled(clip: Array, old: int, new: int) -> Array:
    if old == new:
        return clip
    try:
        import soxr
    except ImportError:
        raise ModelError(
            "a change of sample rate needs the package soxr, which is in the extra dxonnx[audio]. "
            "Install it with: pip install soxr"
        ) from None
    return soxr.resample(np.ascontiguousarray(clip), old, new)


def fitted(values: Array, length: int) -> Array:
    """Cut along the first axis, or filled up with zeros."""
    if len(values) >= length:
        return values[:length]
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]), "f4")])


class Sound(Encoder):
    """A clip is padded only to a length that the graph fixes, since padding changes answers.
    Clips therefore share a batch only if they are equally long."""

    name = "sound"
    pads = True

    def __init__(self, steps: Json) -> None:
        super().__init__(steps)
        self.batched, self.is_ragged = steps["batched"], not (steps["length"] or steps["frames"])
        self.differentiable = [steps["input"]]
        self.stream = steps["stream"]
        self._rates = steps["clip_rate"], steps["sample_rate"]
        self._spectra = steps["features"] and Spectra(steps["features"], steps["sample_rate"])

    def __call__(self, batch: Array) -> Tensors:
        steps, dtype = self.steps, self.steps["dtype"]
        encoded = [self._encoded(clip_of(row))[:2] for row in batch]
        width, filled = max(len(each) for each, _ in encoded), np.array([n for _, n in encoded])
        values = np.stack([fitted(each, width) for each, _ in encoded])
        if np.dtype(dtype).kind != "f":
            values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = values.swapaxes(1, 2) if steps["bands_first"] else values
        values = np.expand_dims(values, steps["unit_axes"])
        fed = {steps["input"]: np.ascontiguousarray(values, dtype)}
        for name, each in steps["others"].items():
            mask = np.arange(width) < filled[:, None]
            roles = {"mask": mask, "padding": ~mask, "length": filled, "share": filled / width}
            fed[name] = roles[each["role"]].astype(each["dtype"])
        return fed

    def groups(self, batch: Array) -> list[Array]:
        if not self.is_ragged:
            return super().groups(batch)
        return [np.flatnonzero(batch[:, -1] == length) for length in np.unique(batch[:, -1])]

    def pullback_at(self, batch: Array, gradients: Tensors) -> Array:
        steps, result = self.steps, np.zeros(batch.shape, np.float32)
        by_values = gradients[steps["input"]].squeeze(tuple(steps["unit_axes"]))
        for row, own, gradient in zip(batch, result, by_values, strict=True):
            clip = clip_of(row)
            gradient = gradient.T if steps["bands_first"] else gradient
            for back in reversed(self._encoded(clip)[2]):
                gradient = back(gradient)
            own[: len(clip)] = gradient
        return result

    def _encoded(self, clip: Array) -> tuple[Array, int, list[Back]]:
        """With time as the first axis; how much of that is no padding; and each step's way back."""
        steps, (old, new), count = self.steps, self._rates, len(clip)
        values = resampled(clip, old, new)
        # The resampling filter is symmetric, so its transpose is the way back, but for a factor.
        backs: list[Back] = [lambda by: fitted(resampled(by, new, old), count) * (new / old)]
        if steps["length"]:
            values = _fit(values, min(steps["length"], len(values)), backs)
        if steps["normalize"] == "clip":
            values = _standardise(values, _LEAST_VARIANCE, backs)
        filled = len(values)
        values = _fit(values, steps["length"] or filled, backs)
        if self._spectra:
            values, back = self._spectra(values)
            backs.append(back)
            filled = min(-(-filled // steps["features"]["hop_length"]), len(values))
            if steps["normalize"] == "bands":
                values = _standardise(values, 1e-20, backs)
            values = _fit(values, steps["frames"] or len(values), backs)
        scale, offset = np.float32(steps["scale"]), np.float32(steps["offset"])
        backs.append(lambda by: by * scale)
        return values * scale + offset, filled, backs


def _fit(values: Array, length: int, backs: list[Back]) -> Array:
    backs.append(lambda by: fitted(by, len(values)))
    return fitted(values, length)


def _standardise(values: Array, least_variance: float, backs: list[Back]) -> Array:
    deviation = np.sqrt(values.var(axis=0) + least_variance)
    result = (values - values.mean(axis=0)) / deviation
    backs.append(lambda by: (by - by.mean(axis=0) - result * (by * result).mean(0)) / deviation)
    return result
