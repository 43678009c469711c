"""The one place where an input becomes a finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.constraints import Constraint
from dxonnx.findings.panel import Panel
from dxonnx.findings.records import Finding, NonFinite, Result
from dxonnx.inputs import input_suffix
from dxonnx.inputs.space import Array, InputSpace

_RECORDED_OUTPUTS = 10
_WIDE_ROW, _SPARSE_SHARE = 1000, 0.1


@dataclass(frozen=True)
class Seed:
    index: int
    value: Array
    scores: Array  # (models, outputs)
    name: str | None = None
    label: int | float | None = None


def file_name(folder: str, space: InputSpace, seed: int, tag: str = "") -> str:
    return f"{folder}/{seed:06d}{tag and '-'}{tag}{input_suffix(space)}"


def confirm(
    panel: Panel, constraint: Constraint, tag: str, seeds: Sequence[Seed], states: Array
) -> list[Result | None]:
    """The finding that each search state stands for, or `None` where it is not one.

    A finding is exactly what is saved, lies within its constraint, and makes the untouched
    files disagree at batch size 1 by more than rounding. `tag` sets its file apart from the same
    seed's findings under other constraints.
    """
    if not seeds:
        return []
    space, oracle = constraint.space, panel.oracle
    originals = np.stack([seed.value for seed in seeds]).astype(space.real)
    candidates = constraint.render(originals, states).astype(space.dtype)
    scores = panel.verdict(candidates)
    accounts = panel.accounts(scores, [seed.label for seed in seeds])
    before = oracle.predictions(np.stack([seed.scores for seed in seeds], axis=1))
    deciding = np.sort(np.argsort(-oracle.relevance(scores))[:, :_RECORDED_OUTPUTS])

    results: list[Result | None] = [None] * len(seeds)
    for row in np.flatnonzero(panel.disagree(scores)).tolist():
        seed, candidate = seeds[row], candidates[row]
        parameters = constraint.parameters(states[row])
        change = constraint.measure(seed.value, candidate, parameters)
        if change is None or change.size == 0:
            continue
        file = file_name("findings", space, seed.index, tag)
        files, seed_file, seed_row, columns = {file: candidate}, None, None, []
        if space.kind == "table":
            changed = np.flatnonzero(candidate != seed.value).tolist()
            columns = [(at, seed.value[at], candidate[at]) for at in changed]
            seed_row = _sparse_entries(seed.value)
        if seed_row is None:
            seed_file = file_name("seeds", space, seed.index)
            files[seed_file] = seed.value
        finding = Finding(
            seed=seed.index,
            seed_name=seed.name,
            constraint=constraint.spec,
            file=file,
            seed_file=seed_file,
            seed_row=seed_row,
            seed_predictions=before[:, row].tolist(),
            size=change.size,
            relative_size=change.size / constraint.limit,
            change=change.text,
            parameters=parameters,
            columns=columns,
            outputs=deciding[row].tolist(),
            scores=scores[:, row, deciding[row]].tolist(),
            **accounts[row],
        )
        results[row] = Result(finding, files)
    return results


def _sparse_entries(row: Array) -> list[tuple[int, float]] | None:
    """The columns and values that are not zero, if a file of the whole row would waste space."""
    filled = np.flatnonzero(row)
    if len(row) < _WIDE_ROW or len(filled) > _SPARSE_SHARE * len(row):
        return None
    return list(zip(filled.tolist(), row[filled].tolist(), strict=True))


def confirm_nonfinite(
    panel: Panel, seed: Seed, value: Array, constraint: str | None = None, tag: str = ""
) -> list[Result]:
    """The record of an input, if an untouched model really returns NaN or infinity for it."""
    space = panel.models[0].space
    value = value.astype(space.dtype)
    models = np.flatnonzero(np.isnan(panel.verdict(value[None])[:, 0, 0])).tolist()
    file = file_name("nonfinite", space, seed.index, tag)
    record = NonFinite(
        seed=seed.index, seed_name=seed.name, constraint=constraint, file=file, models=models
    )
    return [Result(record, {file: value})] if models else []


def rank(finding: Finding, unit: float) -> tuple[float, int, str]:
    """Sorts small changes first. A confident disagreement counts as up to half its size.

    `unit` is the oracle's.
    """
    weighted = finding.relative_size / (1 + float(np.tanh(finding.margin / unit)))
    return weighted, finding.seed, finding.constraint
