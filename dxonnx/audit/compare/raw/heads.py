"""The heads of a comparison: those that are decoded, and one for each output that is judged raw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dxonnx.audit.compare.raw.plan import Output, raw_ensemble
from dxonnx.core.config import OracleConfig
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.decoders.raw import Raw

Positions = tuple[int, int]  # of a reference and a candidate


@dataclass(frozen=True)
class Compared:
    ensemble: Ensemble
    pairs: list[Positions]
    # It doubts a decoder's reading of the same output, and is reported only if it fares worse.
    is_second: bool = False

    @property
    def is_raw(self) -> bool:
        return self.ensemble.oracle.reads == "raw"


def pairs_in(ensemble: Ensemble, pairs: Sequence[Positions]) -> list[Positions]:
    return [pair for pair in pairs if not any(ensemble.heads[at].is_absent for at in pair)]


def raw_heads(
    models: Sequence[Model],
    decoded: Sequence[Ensemble],
    outputs: dict[Positions, list[Output]],
    oracle: OracleConfig,
) -> list[Compared]:
    groups: dict[tuple[int, str, bool], dict[int, Raw]] = {}
    for (reference, candidate), own in outputs.items():
        for each in own:
            if each.is_judged and each.candidate is not None:
                key = reference, each.name, each.is_decoded
                groups.setdefault(key, {reference: each.reference})[candidate] = each.candidate
    heads, taken = [], {each.name for each in decoded}
    for (reference, output, is_second), readers in sorted(groups.items(), key=lambda g: g[0][2]):
        name = f"{output}, raw" if is_second or output in taken else output
        while name in taken:
            name += " again"
        taken.add(name)
        is_alone = not decoded and len(groups) == 1
        ensemble = raw_ensemble(models, readers, None if is_alone else name, oracle)
        heads.append(Compared(ensemble, [(reference, at) for at in [*readers][1:]], is_second))
    return heads


def named(decoded: Sequence[Ensemble], outputs: dict[Positions, list[Output]]) -> list[Ensemble]:
    """A lone decoded head goes by its output's name too, where raw ones stand beside it."""
    if not any(o.is_judged and not o.is_decoded for own in outputs.values() for o in own):
        return list(decoded)
    reference, taken = next(iter(outputs))[0], {each.name for each in decoded}
    names = [each.heads[reference].decoder.outputs[0] for each in decoded]
    return [
        each if each.name or name in taken else replace(each, name=name)
        for each, name in zip(decoded, names, strict=True)
    ]
