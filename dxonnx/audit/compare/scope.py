"""What a pass cannot stand on: seeds that were not read, and classes that were not compared."""

from collections.abc import Sequence

from dxonnx.core.layout import listing
from dxonnx.core.records.comparison import PASSES, Comparison, Limit, Pair, Verdict
from dxonnx.kinds.boxes.coco_classes import UNUSED
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head

# `close` rules out harm to 5% of inputs, so no more than that may be left unseen.
_MOST_UNREAD = 0.05
_BY_NAME = (
    "Its classes are numbered otherwise and were matched by name, so this holds only for callers "
    "that read the names."
)


def within_scope(comparison: Comparison, ensembles: Sequence[Ensemble]) -> Comparison:
    """The comparison, with no verdict or limit passing on what was left out."""
    pairs, limits = [], list(comparison.limits)
    unread = comparison.available - comparison.seeds
    for at, pair in enumerate(comparison.pairs):
        heads = [each.heads for each in ensembles if each.name == pair.head]
        own = next((each for each in heads if not each[pair.candidate].is_absent), None)
        reason, verdict, gap = pair.reason, pair.verdict, _unread(unread, comparison.available)
        if own and (lost := _lost_classes(own[pair.reference], own[pair.candidate])):
            gap = "differs", f"It lacks the reference's classes {listing(lost)}."
        elif own and _is_renumbered(own, pair):
            reason = f"{reason} {_BY_NAME}"
        if gap:
            reason = f"{gap[1]} On the rest: {reason[:1].lower()}{reason[1:]}"
            verdict = gap[0] if verdict in (*PASSES, "unsure") else verdict
            limits = [failed(each, gap[1]) if each.pair == at else each for each in limits]
        pairs.append(pair.model_copy(update={"reason": reason, "verdict": verdict}))
    return comparison.model_copy(update={"pairs": pairs, "limits": limits})


def _unread(unread: int, seeds: int) -> tuple[Verdict, str] | None:
    if unread <= _MOST_UNREAD * seeds:
        return None
    return "unsure", (
        f"{unread:,} of the {seeds:,} seeds could not be read, which is too many for a pass: mend "
        "or remove those that skipped.jsonl lists."
    )


def failed(limit: Limit, cause: str) -> Limit:
    if not limit.passed:
        return limit
    return limit.model_copy(update={"passed": False, "text": f"{cause} {limit.text}"})


def _places(head: Head) -> dict[str, tuple[int, int]]:
    """By name, each class's own number and its shared one. Empty if the user said how to match."""
    names = getattr(head.decoder, "names", ()) if head.model.config.class_map is None else ()
    shared = getattr(head.decoder, "class_map", None) or range(len(names))
    pairs = enumerate(zip(names, shared, strict=False))
    return {name: (at, place) for at, (name, place) in pairs if name != UNUSED}


def _lost_classes(reference: Head, candidate: Head) -> list[str]:
    """With several candidates, one that still has a class is not to blame for its loss."""
    kept = set(map(str.casefold, _places(candidate)))
    dropped = [name for name, (_, place) in _places(reference).items() if place < 0]
    return [name for name in dropped if kept and name.casefold() not in kept]


def _is_renumbered(heads: Sequence[Head], pair: Pair) -> bool:
    first, second = (
        {place: at for at, place in _places(heads[each]).values() if place >= 0}
        for each in (pair.reference, pair.candidate)
    )
    return any(second.get(place, at) != at for place, at in first.items())
