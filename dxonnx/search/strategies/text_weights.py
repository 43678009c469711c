"""Weigh the sites of a text by the gradient at the embeddings of their tokens."""

from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.network import Saliency
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.inputs.text.constraints.base import Site, TextConstraint
from dxonnx.inputs.text.space import text_batch
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.text_climb import Climb

_EVEN = 1e-3  # weights within this share of each other differ only by rounding, and rank nothing
_SALIENCY: "WeakKeyDictionary[Head, Saliency | None]" = WeakKeyDictionary()


def site_weights(
    state: SearchState[TextConstraint], climbs: Sequence[Climb]
) -> list[dict[Site, float] | None]:
    """From the first model that has such a gradient. A site that it does not read weighs 0."""
    weights: list[dict[Site, float] | None] = [None] * len(climbs)
    for head in state.ensemble.heads if climbs else ():
        encoder = head.model.encoder
        if not isinstance(encoder, Tokenizer) or (saliency := _saliency(head, encoder)) is None:
            continue
        seeds = text_batch(climb.seed for climb in climbs)
        for rows in head.groups(seeds):
            state.evaluator.check_time()
            state.evaluator.evaluations += len(rows)
            if (norms := saliency(encoder(seeds[rows]))) is not None:
                for row, own in zip(rows.tolist(), norms, strict=True):
                    weights[row] = _by_site(climbs[row], encoder, own)
        break
    return weights


def _by_site(climb: Climb, encoder: Tokenizer, norms: Array) -> dict[Site, float] | None:
    if not (spans := encoder.spans(climb.seed)):
        return None
    starts, stops = np.array(spans).T
    norms = norms[-len(spans) :] if encoder.steps["padding"] == "left" else norms[: len(spans)]
    if np.ptp(norms) <= _EVEN * norms.max():  # as in a bag of words, which is linear
        return None
    return {s: float(norms[(starts < s.stop) & (stops > s.start)].sum()) for s in climb.sites}


def _saliency(head: Head, encoder: Tokenizer) -> "Saliency | None":
    """The direction in which embeddings part is not known in advance, nor is the word on which
    taggers part, so they have none."""
    if head not in _SALIENCY:
        _SALIENCY[head], network = None, head.model.network
        if head.decoder.answer not in ("embedding", "tags", "span"):
            with suppress(NoGradientError):
                _SALIENCY[head] = network.saliency(encoder.ids_name, head.decoder.outputs[0])
    return _SALIENCY[head]
