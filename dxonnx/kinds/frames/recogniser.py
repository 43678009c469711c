"""Find an output that has a few scores for each frame of a clip."""

import math
from dataclasses import replace

import numpy as np

from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output
from dxonnx.portable.decoders.frames import FrameScores

_LEAST_HOP = 16  # samples per frame; an output with more frames is sound itself, or a mask on it
_ROUNDING = 1e-4


class FrameRecogniser(Recogniser):
    decoder_type = FrameScores
    remedy = "their frames must be equally long, with as many scores in each"

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        found = {}
        for output in _fitting(model):
            if not output.is_steady and _are_probabilities(output):
                reason = f"{output.name!r} has probabilities for each frame of a clip"
                found[output.name] = Suggestion("frames", reason)
        return found

    def heads(self, model: Model) -> list[str]:
        fitting = _fitting(model)
        if not (heads := [o.name for o in fitting if not o.is_steady] or [o.name for o in fitting]):
            raise _refusal(model)
        return heads

    def decoder(self, model: Model, head: str, oracle_kind: str) -> FrameScores:
        if head not in (each.name for each in _fitting(model)):
            raise _refusal(model)
        output, space = model.outputs[head], model.space
        assert isinstance(space, AudioSpace)
        axis, shape = _frame_axis(output, model), output.results[-1].shape
        short, long = model.network.samples[[0, -1], -1].tolist()
        fewer, frames = output.results[0].shape[axis], shape[axis]
        hop = long / frames
        if output.is_steady:
            steps = model.encoder.steps
            hop = (steps["length"] or long) * space.rate / steps["sample_rate"] / frames
        else:  # with one frame to spare, since the probes show the hop only roughly
            frames += math.ceil((space.longest - long) * (frames - fewer + 1) / (long - short))
        copies = model.network.inputs_per_run
        ahead = [at for at in (-len(shape), 1 - len(shape)) if at < 0 and at != axis]
        batch_axis = next((at for at in ahead if shape[at] == copies), None)
        batch_axis = batch_axis if model.encoder.batched else None
        columns = math.prod(shape) // shape[axis] // (copies if batch_axis else 1)
        kind = model.config.output_kind or (
            "probabilities" if _are_probabilities(output) else "logits"
        )
        return FrameScores(
            head, kind, axis, batch_axis, frames, columns, hop, *output.facts.quantisation
        )

    def align(self, decoders: list[FrameScores], lineup: Lineup) -> list[FrameScores]:
        """Exports of one model may differ by a frame at the end."""
        pairs = zip(lineup.models, decoders, strict=True)
        counts = [model.outputs[d.output].results[-1].shape[d.axis] for model, d in pairs]
        if np.ptp(counts) > 1 or any(lineup.recorded):
            return decoders
        return [replace(each, frames=max(d.frames for d in decoders)) for each in decoders]


def _fitting(model: Model) -> list[Output]:
    if not isinstance(model.space, AudioSpace):
        return []
    states, samples = model.network.interface.states.values(), model.network.samples[-1, -1]
    return [
        output
        for output in model.outputs.values()
        if model.config.output in (None, output.name)
        and output.name not in states
        and (axis := _frame_axis(output, model))
        and (output.is_steady or output.results[-1].shape[axis] * _LEAST_HOP <= samples)
    ]


def _frame_axis(output: Output, model: Model) -> int:
    """The one that follows the clip's length, or in a model of fixed length the first. 0: none."""
    short, long = np.shape(output.results[0]), np.shape(output.results[-1])
    if not isinstance(output.results[0], np.ndarray) or len(short) != len(long):
        return 0
    axes = range(-len(long), 0)
    if not model.encoder.is_ragged:
        return next((at for at in axes[model.encoder.batched :] if long[at] > 1), 0)
    growing = [at for at in axes if short[at] < long[at]]
    return growing[0] if len(growing) == 1 else 0


def _are_probabilities(output: Output) -> bool:
    scale, zero_point = output.facts.quantisation
    values = (np.concatenate(output.results, None).astype(float) - zero_point) * scale
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def _refusal(model: Model) -> NoOracleError:
    return NoOracleError(
        f'{model.file.path}: kind = "frames" is for clips, and an output with a score for each of '
        "their frames. A model that takes a clip in several calls needs `chunk` in its entry."
    )
