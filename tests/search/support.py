"""Audits whose right answers are known, and ways to make a part of dxonnx misbehave in them.

The tests of the guarantee reach dxonnx's internals through this module alone.
"""

import numpy as np

import dxonnx
from dxonnx.core.config import FeaturesConfig, Rule
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.inputs.table.space import TableSpace
from dxonnx.kinds.registry import make_oracle
from dxonnx.model.head import Head
from dxonnx.search.strategies import random
from tests.builders import linear, lines


def thresholds(folder, cuts=(4, 6)):
    """Models a, b, c: each gives class 1 once the first of two columns is above its cut."""
    return [
        linear(folder / f"{name}.onnx", [[0, 1], [0, 0]], [0, -cut])
        for name, cut in zip("abc", cuts, strict=False)
    ]


def audit(folder, rows, models=None, labels=None, tables=None, **search):
    """Search `rows`, whose two columns may take any value from 0 to 10. Nothing is shrunk."""
    np.save(folder / "rows.npy", np.array(rows, float))
    settings = {
        "features": {"free": ["*"], "integer": [], "bounds": {"*": [0, 10]}},
        "search": {"device": "cpu", "shrink": False, "strategy": "random"},
    }
    settings["search"] |= {"constraints": ["linf:eps=3"], **search}
    if labels is not None:
        np.save(folder / "labels.npy", labels)
        settings["seeds"] = {"labels": folder / "labels.npy"}
    for table, keys in (tables or {}).items():
        settings[table] = settings.get(table, {}) | keys
    return dxonnx.run(
        models or thresholds(folder),
        seeds=folder / "rows.npy",
        out=folder / "run",
        settings=settings,
    )


def found(run):
    """The saved input of each finding, by seed."""
    return {each["seed"]: run.load(each["file"]).tolist() for each in run.findings()}


def naturals(run):
    """For each seed on which the models differ as it is, whether that is a tie."""
    path = run.path / "natural.jsonl"
    return {each["seed"]: each["tie"] for each in (lines(path) if path.exists() else [])}


def claim(monkeypatch, inputs):
    """Make the `random` strategy report these inputs as hits, one per seed, without any check."""

    def liar(state):
        state.points[:], state.strongest[:], state.hit[:] = inputs, inputs, True
        yield

    monkeypatch.setattr(random, "search", liar)


def skew_batches(monkeypatch, name, offset):
    """Add `offset` to the last score that one model gives in batches, and not to single runs."""
    honest = Head.answers

    def answers(head, inputs, on_seeds=None):
        result = honest(head, inputs, on_seeds).copy()
        result[head.decoder.role][:, -1] += offset * (head.name == name)
        return result

    monkeypatch.setattr(Head, "answers", answers)


def oracle(kind, tolerance=None):
    return make_oracle(Rule(kind=kind, tolerance=tolerance))


def measured(spec, seed, candidate, parameters=(), **rules):
    """The size of a change to a grey image or to a row of 0..10, or `None` if it is forbidden."""
    seed, candidate = np.array(seed, float), np.array(candidate, float)
    if seed.ndim == 2:
        space = ImageSpace.pixels(*seed.shape, 1)
    else:
        low, high, whole = np.array(0.0), np.array(10.0), np.array(False)
        space = TableSpace(seed.shape, seed.dtype, low, high, whole)
    constraint = make_constraint(
        spec, make_domain(space, FeaturesConfig(**rules) if rules else None)
    )
    change = constraint.measure(
        seed.reshape(space.shape), candidate.reshape(space.shape), list(parameters)
    )
    return change and change.size
