"""Find a CTC model's output: for each frame, a score for each token of its vocabulary."""

import re

import numpy as np

from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.kinds.base.recogniser import Recogniser, Suggestion
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output
from dxonnx.portable.decoders.transcript import Transcript

_BLANK = re.compile(r"(?i)[<\[](pad|blk|blank|eps|epsilon)[>\]]")
_SILENT = re.compile(r"(?i)[<\[](pad|blk|blank|eps|epsilon|/?s|sos/eos|bos|eos)[>\]]")
_SPACE = re.compile(r"^(\||<space>)$|\u2581")
_CHARACTERS_A_SECOND = 100  # fast speech has 25, and a broken model may write one in every frame


class TranscriptRecogniser(Recogniser):
    decoder_type = Transcript
    remedy = "give each model its tokens as class_names"

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        names, found = stated_names(model.file, model.config), {}
        for output in _fitting(model):
            axes = _axes(output, len(names))
            # Scores for events have names too, but no blank among them or after them.
            if any(map(_BLANK.fullmatch, names)) or output.results[0].shape[axes[1]] > len(names):
                reason = f"{output.name!r} scores the {len(names):,} tokens of its vocabulary"
                found[output.name] = Suggestion("transcript", f"{reason} in each frame")
        return found

    def heads(self, model: Model) -> list[str]:
        if not (fitting := _fitting(model)):
            raise _refusal(model)
        return [output.name for output in fitting]

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Transcript:
        if head not in self.heads(model):
            raise _refusal(model)
        output, names, space = (
            model.outputs[head],
            stated_names(model.file, model.config),
            model.space,
        )
        assert isinstance(space, AudioSpace)
        axes, first = _axes(output, len(names)), output.results[0]
        tokens = ["" if _SILENT.fullmatch(name) else _SPACE.sub(" ", name) for name in names]
        tokens += [""] * (first.shape[axes[1]] - len(names))
        is_probability = first.min() >= 0 and np.allclose(first.sum(axes[1]), 1, atol=0.02)
        length = _CHARACTERS_A_SECOND * -(-space.longest // space.rate)
        scale = output.facts.quantisation[0]
        return Transcript(head, tuple(tokens), axes, length, bool(is_probability), scale)


def _fitting(model: Model) -> list[Output]:
    if not isinstance(model.space, AudioSpace):
        return []
    count = len(stated_names(model.file, model.config))
    outputs = [o for o in model.outputs.values() if model.config.output in (None, o.name)]
    return [output for output in outputs if count and _axes(output, count) != (0, 0)]


def _axes(output: Output, tokens: int) -> tuple[int, int]:
    """Of frames and of tokens, or zeros. A blank that the vocabulary lacks comes after it."""
    shapes = [np.shape(result) for result in output.results]
    axes = [at for at in range(-len(shapes[0]), 0) if any(shape[at] > 1 for shape in shapes)]
    for frames, own in (axes, axes[::-1]) if len(axes) == 2 else ():
        if {shape[own] for shape in shapes} in ({tokens}, {tokens + 1}):
            return frames, own
    return 0, 0


def _refusal(model: Model) -> NoOracleError:
    return NoOracleError(
        f'{model.file.path}: kind = "transcript" is for clips, and an output with a score for each '
        "token in each frame. Put the model's vocab.json or tokens.txt beside it, or list the "
        "tokens as `class_names` in its [[models]] entry."
    )
