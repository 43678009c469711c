"""The one place where an input becomes a finding."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.core.records.findings import Finding, NonFinite, Result, Strongest
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.kinds.registry import continuations_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label, is_broken, stack
from dxonnx.store.accounts import accounts, file_name, side_file
from dxonnx.store.survival import survivors


@dataclass
class Seed:
    """A seed, as one head of the models sees it."""

    index: int
    value: Array
    answers: Answers  # one per participant
    name: str | None = None
    label: Label | None = None
    # All its findings need these, so the first keeps them.
    verdict: Answers | None = field(default=None, init=False)
    file_content: bytes | None = field(default=None, init=False)


def confirm(
    ensemble: Ensemble,
    constraint: Constraint,
    tag: str,
    seeds: Sequence[Seed],
    points: Array,
    *,
    survival: bool = False,
) -> list[Result | None]:
    """The finding that each point of a search stands for, or `None` where it is not one.

    A finding is exactly what is saved, lies within its constraint, and makes the untouched
    files disagree at batch size 1 by more than rounding. `tag` sets its file apart from the same
    seed's other findings. `survival` asks whether it holds after a distortion too.
    """
    if not seeds:
        return []
    space, originals = constraint.space, np.stack([seed.value for seed in seeds])
    candidates = constraint.render(originals.astype(space.real), points).astype(space.dtype)
    motion = constraint.motion(points)
    on_seeds = ensemble.moved(_on_seeds(ensemble, seeds), motion)
    answers = ensemble.verdict(candidates, on_seeds)
    rows = np.flatnonzero(ensemble.disagree(answers, on_seeds)).tolist()
    results: list[Result | None] = [None] * len(seeds)
    if not rows:
        return results
    labels = [seeds[row].label for row in rows]
    told = accounts(ensemble, answers[:, rows], on_seeds[:, rows], labels)
    held = (
        survivors(ensemble, candidates[rows], on_seeds[:, rows]) if survival else [None] * len(rows)
    )
    for row, account, survives in zip(rows, told, held, strict=True):
        seed, candidate = seeds[row], candidates[row]
        parameters = constraint.parameters(points[row])
        change = constraint.measure(seed.value, candidate, parameters)
        if change is None or change.size == 0:
            continue
        file = file_name("findings", seed.index, tag, space.files.suffix)
        one = slice(row, row + 1)
        large, files = side_file(ensemble, answers[:, one], on_seeds[:, one], seed.index, tag)
        files[file], seed_file = space.files.save(candidate), None
        if (seed_row := space.sparse_entries(seed.value)) is None:
            seed_file = file_name("seeds", seed.index, "", space.files.suffix)
            seed.file_content = seed.file_content or space.files.save(seed.value)
            files[seed_file] = seed.file_content
        finding = Finding(
            seed=seed.index,
            seed_name=seed.name,
            constraint=constraint.spec,
            file=file,
            seed_file=seed_file,
            seed_row=seed_row,
            size=change.size,
            relative_size=change.size / constraint.limit,
            change=change.text,
            distance=change.distance,
            parameters=parameters,
            motion=None if motion is None or not ensemble.uses_seeds else motion[row].tolist(),
            columns=space.moves(seed.value, candidate),
            level=ensemble.oracle.level(account["margin"]),
            survives=survives,
            continuations=continuations_of(ensemble.oracle, ensemble.heads, candidates[one])[0],
            seed_tokens=_as_text(ensemble, account.get("seed_predictions", [])),
            **account | large,
        )
        results[row] = Result(finding, files, candidate)
    return results


def _on_seeds(ensemble: Ensemble, seeds: Sequence[Seed]) -> Answers:
    """From the untouched files, wherever the judgement depends on them."""
    if ensemble.uses_seeds and (new := [seed for seed in seeds if seed.verdict is None]):
        verdicts = ensemble.verdict(np.stack([seed.value for seed in new]))
        for seed, verdict in zip(new, verdicts.T, strict=True):
            seed.verdict = verdict
    return stack([seed.answers if seed.verdict is None else seed.verdict for seed in seeds]).T


def _as_text(ensemble: Ensemble, tokens: Sequence[int]) -> list[str] | None:
    encoder = ensemble.models[0].encoder
    if not (isinstance(encoder, Prompts) and ensemble.oracle.reads == "tokens"):
        return None
    return [encoder.text_of([token]) for token in tokens]


def with_strongest(smallest: Result, other: Result | None) -> Result:
    """One record for two findings of a seed. The other counts only if its margin is larger."""
    first, second = smallest.record, (other or smallest).record
    assert isinstance(first, Finding)
    assert isinstance(second, Finding)
    if other is None or second.margin <= first.margin:
        other, second = smallest, first
    record = first.model_copy(update={"strongest": Strongest.of(second), "level": second.level})
    return Result(record, smallest.files | other.files, smallest.value)


def confirm_nonfinite(
    ensemble: Ensemble, seed: Seed, value: Array, constraint: str | None = None, tag: str = ""
) -> list[Result]:
    """The record of an input, if an untouched model really returns NaN or infinity for it."""
    space = ensemble.models[0].space
    value = value.astype(space.dtype)
    broken = [is_broken(head.verdict(value[None]))[0] for head in ensemble.heads]
    file = file_name("nonfinite", seed.index, tag, space.files.suffix)
    record = NonFinite(
        seed=seed.index,
        seed_name=seed.name,
        head=ensemble.name,
        constraint=constraint,
        file=file,
        models=np.flatnonzero(broken).tolist(),
    )
    return [Result(record, {file: space.files.save(value)})] if record.models else []
