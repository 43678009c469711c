"""Two models that are both fed wrongly can agree, which says nothing of them as they are used."""

from collections.abc import Sequence
from dataclasses import replace

from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.core.records.comparison import PASSES, Cause, Comparison, Pair
from dxonnx.inputs.text.notes import lacks_pairs
from dxonnx.setup.health import misfed

_MISFED = "The two agree, but the reference is not fed as it should be, so that shows little."
_NO_PAIRS = "The two agree on single texts, but they are for pairs of texts, and none was tried."


def with_misfed_reference(comparison: Comparison, heads: Sequence[HeadSurvey]) -> Comparison:
    """No pair passes whose reference the labels show to need other preprocessing, or was
    trained on pairs of texts, of which none was tried."""
    pairs = comparison.pairs
    for head in heads:
        own = [pair for pair in pairs if pair.head == head.ensemble.name]
        if any(map(lacks_pairs, head.ensemble.models)):
            pairs = [_unsure(pair, _NO_PAIRS) if pair in own else pair for pair in pairs]
            continue
        is_known = any(cause.of_reference for pair in own for cause in pair.causes)
        if not own or is_known or not (sample := head.sample()):
            continue
        (seeds, answers, labels), at = sample, own[0].reference
        alone = replace(head.ensemble, heads=[head.ensemble.heads[at]])
        if advice := misfed(alone, seeds, labels, answers[at]):
            pairs = [_doubted(pair, advice) if pair in own else pair for pair in pairs]
    return comparison.model_copy(update={"pairs": pairs})


def _doubted(pair: Pair, advice: str) -> Pair:
    cause = Cause(kind="preprocessing", text=advice, of_reference=True)
    return _unsure(pair.model_copy(update={"causes": [*pair.causes, cause]}), _MISFED)


def _unsure(pair: Pair, reason: str) -> Pair:
    if pair.verdict not in PASSES:
        return pair
    return pair.model_copy(update={"verdict": "unsure", "reason": reason})
