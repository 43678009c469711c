"""The convention to find for a model of sound is its sample rate."""

from collections.abc import Sequence

from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.inputs.base.setup import Convention, InputSetup
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array

_COMMON_RATES = (16_000, 8000, 22_050, 24_000, 32_000, 44_100, 48_000)


class AudioSetup(InputSetup[AudioSpace]):
    preamble = "Each model gets the clips in one channel, at its own sample rate."

    def check(self, models: Sequence[Model], samples: Array) -> None:
        super().check(models, samples)
        for model in models:
            steps = model.encoder.steps
            rate, heard = steps["sample_rate"], steps["length"]
            if model.config.sample_rate is None and self.space.source_rate:
                model.warn(
                    f"Nothing states its sample rate, so it gets the clips' {rate:,} Hz. If it was "
                    "trained at another, set `sample_rate` in its [[models]] entry."
                )
            if steps["frames"] and not heard:
                heard = steps["frames"] * steps["features"]["hop_length"]
            if heard and heard + 1 < self.space.longest * rate / self.space.rate:
                model.warn(f"It takes {heard / rate:.3g} s, so it hears only that of longer clips.")

    def conventions(self, model: Model, seeds: Array) -> list[Convention]:
        """A rate that the model's files state, or that it is told as an input, is not in doubt."""
        steps = model.encoder.steps
        if not (model.config.sample_rate or self.space.source_rate):  # an array of unknown rate
            return []
        rates = [steps["sample_rate"]]
        if "sample_rate" not in (model.config.sources or {}) and not steps["stream"]:
            rates += [rate for rate in _COMMON_RATES if rate not in rates]
        return [Convention(f"{rate:,} Hz", {"sample_rate": rate}) for rate in rates]
