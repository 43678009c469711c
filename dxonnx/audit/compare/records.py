"""Put each candidate's heads on record, together with what its raw outputs show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.raw.check import RawCheck, Shown
from dxonnx.audit.compare.raw.heads import Positions
from dxonnx.core.records.comparison import Pair, Verdict


def pair_records(
    heads: Sequence[HeadSurvey], checks: dict[Positions, RawCheck], has_raw_heads: bool
) -> list[Pair]:
    """By head, and then by pair. A search has no raw heads on record, so there the first head of a
    pair takes the verdict of a raw one that fares worse."""
    found: dict[tuple[HeadSurvey, Positions], Pair] = {}
    for pair, check in checks.items():
        own = [head for head in heads if pair in head.pairs]
        reported: list[HeadSurvey] = []
        for head in own:
            sample = None if check.failure else head.sample()  # a failure needs no other cause
            record = found[head, pair] = head.pairs[pair].record(
                _shown(head, own, pair, check), sample
            )
            is_worse = all(_rank(record) > _rank(found[each, pair]) for each in reported)
            if head.is_raw and not has_raw_heads:
                if is_worse:
                    found[own[0], pair] = _overruled(found[own[0], pair], record)
            elif not head.is_second:
                reported.append(head)
            elif is_worse and _has_say(head, own, pair, record):
                found[head, pair] = _explained(record)
                reported.append(head)
        for head in set(own) - set(reported):
            del found[head, pair]
    return [found[head, pair] for head in heads for pair in head.pairs if (head, pair) in found]


def _outputs(head: HeadSurvey, pair: Positions) -> list[str]:
    return head.ensemble.heads[pair[0]].decoder.outputs


def _shown(head: HeadSurvey, own: Sequence[HeadSurvey], pair: Positions, check: RawCheck) -> Shown:
    """The first head also answers for the outputs that have no head."""
    names = _outputs(head, pair)
    if head is own[0]:
        others = {name for each in own for name in _outputs(each, pair)}
        names = names + [each.name for each in check.outputs if each.name not in others]
    shown = check.shown(names, head is own[0])
    if head.is_second:
        return replace(shown, fault=None, causes=[], lesser_causes=[], remarks=[])
    has_second = any(each.is_second and _outputs(each, pair)[0] in names for each in own)
    return replace(shown, columns=None) if has_second else shown


def _has_say(head: HeadSurvey, own: Sequence[HeadSurvey], pair: Positions, record: Pair) -> bool:
    """A doubt counts against a guess. A plain reading is overruled only by a plain result."""
    first = next(each for each in own if _outputs(each, pair)[0] == _outputs(head, pair)[0])
    return record.verdict != "unsure" or first.ensemble.is_guess


def _explained(record: Pair) -> Pair:
    reason = f"Its raw values count too, as no file says how they are used. {record.reason}"
    return record.model_copy(update={"reason": reason})


def _overruled(record: Pair, raw: Pair) -> Pair:
    update = raw.model_dump(include={"verdict", "seeds_needed", "possible_harm"})
    update["reason"] = f"This is by its output {raw.head!r}, which is not searched. {raw.reason}"
    return record.model_copy(update=update | {"causes": record.causes + raw.causes})


def _rank(record: Pair) -> int:
    """A copy that differs in a decoder's terms gains nothing by being called worse in raw ones."""
    return min(record.severity[0], get_args(Verdict).index("differs"))
