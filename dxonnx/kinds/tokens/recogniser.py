"""Find a generator's logits."""

import numpy as np

from dxonnx.backends.probes import agree
from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.kinds.base.matching import OtherClassesError
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.kinds.tokens.generator import cache_outputs, presents_of
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, named_output
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.tokens import TokenScores


class TokenRecogniser(Recogniser):
    decoder_type = TokenScores

    def heads(self, model: Model) -> list[str]:
        if found := _logits(model):
            return found
        raise NoOracleError(
            f"{model.file.path}: is not read as a generator, which takes token ids and gives a "
            'logit for every token of its vocabulary. If it is one, set task = "generation" in its '
            "[[models]] entry."
        )

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        reason, claims = "it gives a logit for each token", tuple(cache_outputs(model))
        return dict.fromkeys(_logits(model), Suggestion("tokens", reason, claims=claims))

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Decoder:
        presents_of(model)
        return TokenScores(head, model.outputs[head].shape[-1])

    def usual_feeding(self, model: Model) -> tuple[Json, str]:
        if type(model.encoder) is Tokenizer and not model.config.task and _is_causal(model):
            note = "It is read as a generator: its logits for a token ignore the tokens after it."
            return {"task": "generation"}, note
        return {}, ""

    def align(self, decoders: list[Decoder], lineup: Lineup) -> list[Decoder]:
        first, *others = lineup.models
        for model, decoder in zip(others, decoders[1:], strict=True):
            if cause := _other_vocabulary(first, model, decoders[0], decoder):
                raise OtherClassesError(
                    f"{model.file.path} and {first.file.path} have different vocabularies: "
                    f"{cause}. Generators are compared token by token, so they must share one."
                )
        return decoders


def _logits(model: Model) -> list[str]:
    """A vocabulary may be padded to a round size, or lack a few tokens that were added later."""
    if not isinstance(model.encoder, Prompts):
        return []
    outputs = [o for o in model.outputs.values() if o.name not in cache_outputs(model)]
    if model.config.output:
        outputs = [named_output(model.outputs, model.config.output, model.file.path)]
    rows = [each for each in outputs if len(each.shape) == 1 and each.is_steady]
    named = [each for each in rows if "logit" in each.name.casefold()]
    size = model.encoder.vocabulary_size
    return [each.name for each in named or rows if named or 2 * each.shape[0] > size][:1]


def _other_vocabulary(first: Model, second: Model, own: Decoder, other: Decoder) -> str:
    assert isinstance(first.encoder, Prompts)
    assert isinstance(second.encoder, Prompts)
    if own.dtype != other.dtype:
        return f"one has {other.summary}, and the other {own.summary}"
    if first.encoder.steps["sha256"] == second.encoder.steps["sha256"]:
        return ""
    ours, theirs = first.encoder.vocabulary.items(), second.encoder.vocabulary.items()
    # A token that only one tokenizer has, such as one for padding, changes the meaning of no id.
    moved = {at for _, at in ours - theirs} & {at for _, at in theirs - ours}
    return f"their tokenizers give {len(moved):,} ids to other tokens" if moved else ""


def _is_causal(model: Model) -> bool:
    """Whether a graph with no cache and no config.json gives logits that look back alone."""
    network, encoder = model.network, model.encoder
    assert isinstance(encoder, Tokenizer)
    single, before = network.probes[0], network.probe_outputs[0][0]
    ids, last = single[encoder.ids_name].copy(), int(encoder.mask(single).sum()) - 1
    is_per_token = np.ndim(before) == 3 and before.shape[:2] == ids.shape and last > 0
    if not is_per_token or not 0 <= before.shape[2] - encoder.vocabulary_size < before.shape[2] / 8:
        return False
    ids[0, last] = ids[0, last] - 1 if ids[0, last] else 1
    after = network.run_untouched(single | {encoder.ids_name: ids})[0]
    return agree(after[0, :last], before[0, :last], network.precision)
