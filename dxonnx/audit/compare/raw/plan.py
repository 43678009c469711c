"""Match every output of a reference with a candidate's, and settle how each is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.core.config import OracleConfig, Rule
from dxonnx.kinds.base.recogniser import Lineup
from dxonnx.kinds.raw.recogniser import RawRecogniser
from dxonnx.kinds.registry import make_oracle
from dxonnx.model.counterparts import in_order_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.head_raw import RawHead, among
from dxonnx.model.model import Model
from dxonnx.portable.decoders.raw import Raw
from dxonnx.portable.oracles.base import MARGIN
from dxonnx.portable.oracles.raw import RawValues

# Two raw answers are different ones from this share of the gap between the answers to two inputs.
_TOLERANCE = 0.25
_OF_CONSTANT = 0.1  # the same, as a share of its size, for an output that no input moves
_READER = RawRecogniser()


@dataclass(frozen=True)
class Output:
    """One output of the reference."""

    reference: Raw
    candidate: Raw | None
    first: tuple[Any, ...]  # what each model's runtime gave for one input
    place: int = 0  # among the candidate's outputs
    is_lost: bool = False  # the candidate lacks it, and should not
    is_judged: bool = False  # by its raw values, against the reference's own drift
    is_decoded: bool = False
    is_step: bool = False  # a decoded answer is made from it
    is_list: bool = False  # rounding may reorder its entries, or change their number
    is_ragged: bool = False  # it may have a part for each token
    is_mapped: bool = False  # a `class_map` says how its columns differ
    is_scores: bool = False
    by_columns: bool = False  # each column is also judged by itself
    keeps_scale: bool = False  # another scale is a mistake
    must_fit: bool = False  # and so is another shape or type
    may_branch: bool = False  # a source is among the two, and both compute in float32

    @property
    def name(self) -> str:
        return self.reference.output


def plan_outputs(
    models: Sequence[Model], pair: tuple[int, int], decoded: Sequence[Ensemble], is_copy: bool
) -> list[Output]:
    """`decoded` are the heads in which both models take part."""
    reference, candidate = (models[at] for at in pair)
    entries = reference.config, candidate.config
    heads = [(each.heads[pair[0]], each.heads[pair[1]]) for each in decoded]
    readers = {name: each for each in decoded for name in each.heads[pair[0]].decoder.outputs}
    is_namesake = bool(reference.probed[0].keys() & candidate.probed[0].keys())
    is_chosen = any(each.output is not None for each in entries)
    is_stated = all(each.output_kind is not None for each in entries)
    steps, outputs = reference.outputs_before(list(readers)), []
    for name, other in _matched(reference, candidate, heads).items():
        own, ensemble = _READER.decoder(reference, name, "raw"), readers.get(name)
        kind = ensemble.oracle.reads if ensemble else "raw"
        if other is None:
            # A detector of another family gives the same objects in outputs of its own.
            is_replaced = not is_namesake and any(e.oracle.reads == "boxes" for e in decoded)
            outputs.append(Output(own, None, (), is_lost=not (is_chosen or is_replaced)))
            continue
        both = [own, _READER.decoder(candidate, other, "raw")]
        theirs = _READER.align(both, Lineup([reference, candidate], [False, False]))[1]
        is_mapped = kind != "raw" and any(each.class_map is not None for each in entries)
        is_main = ensemble is not None and ensemble.heads[pair[0]].decoder.outputs[0] == name
        is_scores = kind in ("classes", "labels", "masks")
        is_free = is_mapped or (is_stated and (is_scores or not decoded)) or kind == "boxes"
        is_doubted = is_main and ensemble is not None and _is_doubted(ensemble, pair)
        is_doubted &= _kind(reference, name) == _kind(candidate, other)
        is_judged = is_copy and (kind == "raw" or (is_doubted and not is_free))
        is_alike = name == other and _shapes(reference) == _shapes(candidate)
        outputs.append(
            Output(
                own,
                theirs,
                (reference.probed[0][name], candidate.probed[0][other]),
                list(candidate.probed[0]).index(other),
                is_judged=is_judged,
                is_step=kind == "embedding" or name in steps,
                is_decoded=kind != "raw",
                is_list=kind == "boxes" or bool(own.entry),
                is_ragged=reference.encoder.is_ragged or bool(own.entry),
                is_mapped=is_mapped,
                is_scores=is_scores,
                by_columns=is_copy and not is_free and (is_judged or kind == "values"),
                may_branch=_may_branch(reference, candidate) and not (is_free or own.entry),
                keeps_scale=not is_free and kind != "picture",
                must_fit=kind == "raw" or (is_alike and not is_free),
            )
        )
    return outputs


def _may_branch(*models: Model) -> bool:
    """Nothing tells in what precision a function computes."""
    files = [model.network.backend for model in models]
    is_exact = all(file.precision == "float32" and not file.takes_seeds for file in files)
    return is_exact and any(file.may_branch for file in files)


def _is_doubted(ensemble: Ensemble, pair: tuple[int, int]) -> bool:
    """Whether equal answers could come of unlike values: the reading is a guess, drops a vector's
    length or its tokens, or is another one for each model."""
    kinds = {getattr(ensemble.heads[at].decoder, "kind", None) for at in pair}
    return ensemble.is_guess or ensemble.oracle.reads == "embedding" or len(kinds) > 1


def raw_ensemble(
    models: Sequence[Model], readers: dict[int, Raw], name: str | None, oracle: OracleConfig
) -> Ensemble:
    """`readers` has the reference's first."""
    heads: dict[int, Head] = {at: RawHead(models[at], each) for at, each in readers.items()}
    reference = next(iter(heads.values()))
    given = oracle.for_head(reference.decoder.outputs[0])
    stated = given.tolerance if given.kind == "raw" else None
    tolerance = _tolerance(reference) if stated is None else stated
    rule, margin = Rule(kind="raw", tolerance=tolerance), MARGIN * tolerance
    reason, is_guess = "no decoder reads all of it", stated is None and tolerance > 0
    return Ensemble(
        among(list(models), heads), rule, make_oracle(rule), margin, (), name, reason, is_guess
    )


def _tolerance(head: Head) -> float:
    answers, oracle = head.decode(head.model.probed, head.model.network.samples), RawValues(0)
    if answers["values"][0].dtype.kind != "f":
        return 0.0
    gaps = oracle.drift(answers, np.roll(answers, 1))
    spread = float(gaps[np.isfinite(gaps)].sum()) / len(gaps)
    tolerance = _TOLERANCE * spread or _OF_CONSTANT * float(oracle.magnitude(answers[None]))
    return float(f"{tolerance:.2g}")


def _matched(
    reference: Model, candidate: Model, heads: Sequence[tuple[Head, Head]]
) -> dict[str, str | None]:
    """As the heads have it, then by name, then by size and kind in order, and last in order."""
    own, other = reference.probed[0], candidate.probed[0]
    found: dict[str, str] = {}

    def match(name: str, theirs: Sequence[str]) -> None:
        if name not in found and (free := [each for each in theirs if each not in found.values()]):
            found[name] = free[0]

    for first, second in heads:
        name, theirs = first.decoder.outputs[0], second.decoder.outputs[0]
        match(name, [theirs] if theirs == name or theirs not in own else [])
    for name in own:
        match(name, [name] if name in other else [])
    renamed = [name for name in other if name not in own and name not in found.values()]
    renamed = in_order_of(
        reference, [each for each in own if each not in found], candidate, renamed
    )
    for name in own:
        kind = _kind(reference, name)
        match(name, [each for each in renamed if _kind(candidate, each) == kind])
    if len(own) == len(other) or not found:
        for name in own:
            match(name, renamed)
    return {name: found.get(name) for name in own}


def _kind(model: Model, name: str) -> tuple[int, bool]:
    values = Raw(name, holds_labels=True, copies=model.network.inputs_per_run).read(
        model.probed[0][name]
    )
    is_scaled = name in model.outputs and model.outputs[name].facts.quantisation != (1, 0)
    return values.size, values.dtype.kind == "f" or is_scaled


def _shapes(model: Model) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in model.network.probes[0].items()}
