"""Two models that are both fed wrongly can agree, which says nothing of them as they are used."""

from collections.abc import Sequence
from dataclasses import replace

from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.scope import failed
from dxonnx.core.records.comparison import PASSES, Cause, Comparison, Pair
from dxonnx.inputs.text.notes import lacks_pairs
from dxonnx.setup.column_order import doubted_order
from dxonnx.setup.health import health_warnings, misfed
from dxonnx.setup.ranking import Ranking

_MISFED = "The two agree, but the reference is not fed as it should be, so that shows little."
_NO_PAIRS = "The two agree on single texts, but they are for pairs of texts, and none was tried."
_MISFED_LIMIT = "No limit can pass while the reference is not fed as it should be."
_NO_PAIRS_LIMIT = "No limit can pass, as the models are for pairs of texts, and none was tried."


def with_misfed_reference(
    comparison: Comparison, heads: Sequence[HeadSurvey], notes: list[str]
) -> Comparison:
    """No verdict or limit passes whose reference the labels show to be fed wrongly, or was
    trained on pairs of texts, of which none was tried. Lesser doubts are added to `notes`."""
    pairs, limits = list(comparison.pairs), comparison.limits
    for head in heads:
        own = [at for at, pair in enumerate(pairs) if pair.head == head.ensemble.name]
        reason, bar, causes = _MISFED, _MISFED_LIMIT, []
        if any(map(lacks_pairs, head.ensemble.models)):
            reason, bar = _NO_PAIRS, _NO_PAIRS_LIMIT
        elif known := [at for at in own if any(c.of_reference for c in pairs[at].causes)]:
            own = known
        elif own and (advice := _advice(head, [pairs[at] for at in own], notes)):
            causes = [Cause(kind="preprocessing", text=advice, of_reference=True)]
        else:
            continue
        for at in own:
            update = {"verdict": "unsure", "reason": reason} if pairs[at].verdict in PASSES else {}
            pairs[at] = pairs[at].model_copy(update={**update, "causes": pairs[at].causes + causes})
        limits = [failed(each, bar) if each.pair in own else each for each in limits]
    return comparison.model_copy(update={"pairs": pairs, "limits": limits})


def _advice(head: HeadSurvey, pairs: Sequence[Pair], notes: list[str]) -> str | None:
    if not (sample := head.sample()):
        return None
    (seeds, answers, labels), at, ranked = sample, pairs[0].reference, list[Ranking]()
    alone = replace(head.ensemble, heads=[head.ensemble.heads[at]])
    advice = misfed(alone, seeds, labels, answers[at], ranked)
    advice = advice or doubted_order(head.ensemble, at, labels, answers[at])
    if not (advice or any(pair.causes for pair in pairs)):
        notes += health_warnings(alone, seeds, labels, answers=answers[[at]], ranked=ranked)
    return advice
