"""Models of table rows, with every kind of answer that is a short vector."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.compare.trials.conversions import four_bit, static_int8
from benchmarks.compare.trials.family import CALIBRATION, EXACT, Family, feeds_of
from benchmarks.compare.trials.graphs import (
    Source,
    dense,
    exchanged,
    node_of,
    reweighted,
    without_output,
)
from benchmarks.copies import halve
from dxonnx.portable.arrays import Array

_ROWS, _WIDTH = 400, 48
_COLUMNS = "age", "income", "debt", "visits", "score", "member"
_RARE = 0.03  # the share of the rows that a rare fault ruins
_TRUNK = """centred = Sub(x, mean) scaled = Div(centred, std)
    z = MatMul(scaled, w) shifted = Add(z, b) h = Tanh(shifted)"""
_IS_RARE = "income = Gather<axis=1>(x, column) rare = Greater(income, high)"


class _Table:
    """Rows of customers, and a hidden layer over them on which each model puts its heads."""

    def __init__(self, rng: Generator, folder: Path, shown: int | None = None) -> None:
        self.rows, self.spare = _rows(rng, _ROWS), _rows(rng, 10 * CALIBRATION)
        path = folder / "rows.csv"
        high = np.quantile(self.rows[:, 1], 1 - _RARE)
        rows = self.rows if shown is None else self.rows[self.rows[:, 1] < high][:shown]
        np.savetxt(path, rows, "%.6g", ",", header=",".join(_COLUMNS), comments="")
        self._seeds = {"path": str(path)}
        self._weights = {
            "mean": self.spare.mean(axis=0),
            "std": self.spare.std(axis=0),
            "w": dense(rng, len(_COLUMNS), _WIDTH),
            "b": rng.normal(size=_WIDTH) / 2,
            "column": [1],
            "high": high,
        }

    def source(self, outputs: str, heads: str, **weights: Any) -> Source:
        text = f"g (float[N, {len(_COLUMNS)}] x) => ({outputs}) {{ {_TRUNK} {heads} }}"
        return Source(text, **self._weights, **weights)

    def family(self, source: Source, bad: dict[str, Any]) -> Family:
        return Family(source.model(), self._seeds, bad, calibration=feeds_of("x", self.spare))


def table_classes(rng: Generator, folder: Path) -> Family:
    table = _Table(rng, folder)
    net = table.source(
        "float[N, 3] probabilities",
        "logits = MatMul(h, head) probabilities = Softmax(logits)",
        head=6 * dense(rng, _WIDTH, 3),
    )
    bad = {
        "wrong on the richest 3%": net.but(
            "probabilities = Softmax(logits)",
            f"{_IS_RARE} n = Neg(logits) l = Where(rare, n, logits) probabilities = Softmax(l)",
        ),
        "NaN on the richest 3%": net.but(
            "Softmax(logits)",
            f"Softmax(l) {_IS_RARE} l = Where(rare, huge, logits)",
            huge=np.inf,
        ),
        "two columns exchanged": net.but(
            "centred = Sub(x, mean) scaled = Div(centred, std)",
            "centred = Sub(x, mean) s = Div(centred, std) scaled = Gather<axis=1>(s, order)",
            order=[0, 1, 4, 3, 2, 5],
        ),
        "percentages": net.but(
            "probabilities = Softmax(logits)",
            "p = Softmax(logits) probabilities = Mul(p, hundred)",
            hundred=100.0,
        ),
        "int8 before the scaler": static_int8(
            net.but(
                "centred = Sub(x, mean)", "r = MatMul(x, eye) centred = Sub(r, mean)", eye=np.eye(6)
            ),
            feeds_of("x", table.spare),
        ),
    }
    return table.family(net, bad)


def small_sample(rng: Generator, folder: Path) -> Family:
    """Twenty rows, none of which shows the fault."""
    table = _Table(rng, folder, shown=20)
    net = table.source(
        "float[N, 3] logits", "logits = MatMul(h, head)", head=6 * dense(rng, _WIDTH, 3)
    )
    rare = net.but(
        "logits = MatMul(h, head)",
        f"{_IS_RARE} l = MatMul(h, head) n = Neg(l) logits = Where(rare, n, l)",
    )
    bad = {"float16, wrong on the richest 3%": halve(rare)}
    return replace(table.family(net, bad), conversions=("twin", "float16"))


def four_bits(rng: Generator, folder: Path) -> Family:
    table = _Table(rng, folder)
    net = table.source(
        "float[N, 3] logits", "logits = MatMul(h, head)", head=6 * dense(rng, _WIDTH, 3)
    )
    model = four_bit(net.model())
    packed = node_of(model, "MatMulNBits", -1).input[1]
    bad = {"nibbles in the other order": reweighted(model, packed, lambda old: old << 4 | old >> 4)}
    return replace(table.family(net, bad), reference=model, conversions=("twin", "simplified"))


def table_values(rng: Generator, folder: Path) -> Family:
    table = _Table(rng, folder)
    net = table.source(
        "float[N, 1] price",
        "unit = MatMul(h, head) wide = Mul(unit, spread) price = Add(wide, middle)",
        head=dense(rng, _WIDTH, 1),
        spread=80.0,
        middle=300.0,
    )
    bad = {
        "target not scaled back": net.but("Add(wide, middle)", "Identity(unit)"),
        "bias lost": net.model(middle=200.0),
        "zero for the richest 3%": net.but(
            "price = Add(wide, middle)",
            f"{_IS_RARE} p = Add(wide, middle) price = Where(rare, zero, p)",
            zero=0.0,
        ),
        "sign lost": net.but("Mul(unit, spread)", "Mul(a, spread) a = Abs(unit)"),
    }
    return table.family(net, bad)


def table_values_with_tolerance(rng: Generator, folder: Path) -> Family:
    return replace(table_values(rng, folder), oracle={"kind": "distance", "tolerance": 10})


def table_labels(rng: Generator, folder: Path) -> Family:
    table, head = _Table(rng, folder), 6 * dense(rng, _WIDTH, 8)
    net = table.source("float[N, 8] tags", "l = MatMul(h, head) tags = Sigmoid(l)", head=head)
    # The label that is spoiled is never the highest, so the top score does not show the fault.
    capped = np.where(np.arange(8) == rng.integers(8), -4.0, 100.0)
    bad = {
        "sigmoid lost": net.but("Sigmoid", "Identity"),
        "softmax for sigmoid": net.but("Sigmoid", "Softmax"),
        "one label never on": net.but(
            "tags = Sigmoid(l)", "c = Min(l, cap) tags = Sigmoid(c)", cap=capped
        ),
        "two labels exchanged": net.model(head=head[:, [0, 1, 2, 3, 4, 5, 7, 6]]),
    }
    return table.family(net, bad)


def table_embeddings(rng: Generator, folder: Path) -> Family:
    table, head = _Table(rng, folder), dense(rng, _WIDTH, 32)
    net = table.source(
        "float[N, 32] embedding",
        "e = MatMul(h, head) length = ReduceL2<axes=[1]>(e) embedding = Div(e, length)",
        head=head,
    )
    bad = {
        "no longer normalised": net.but("Div(e, length)", "Identity(e)"),
        "normalised over the batch too": net.but("axes=[1]", "axes=[0, 1]"),
        "normalised by the sum": net.but("ReduceL2", "ReduceL1"),
        "zero for the richest 3%": net.but(
            "embedding = Div(e, length)",
            f"{_IS_RARE} u = Div(e, length) embedding = Where(rare, zero, u)",
            zero=0.0,
        ),
        "half of the projection lost": net.model(head=head * (np.arange(32) < 16)),
    }
    return table.family(net, bad)


def table_heads(rng: Generator, folder: Path) -> Family:
    table = _Table(rng, folder)
    net = table.source(
        "float[N, 4] product, float[N, 4] channel, float[N, 2] spend, float[N, 3, 4] attention",
        """p = MatMul(h, w1) product = Softmax(p) c = MatMul(h, w2) channel = Softmax(c)
        raw = MatMul(h, w3) spend = Softplus(raw)
        a = MatMul(h, w4) attention = Reshape(a, grid)""",
        w1=5 * dense(rng, _WIDTH, 4),
        w2=5 * dense(rng, _WIDTH, 4),
        w3=2 * dense(rng, _WIDTH, 2),
        w4=dense(rng, _WIDTH, 12),
        grid=[-1, 3, 4],
    )
    bad = {
        "a head lost": without_output(net.model(), "channel"),
        "an unread output lost": without_output(net.model(), "attention"),
        "two heads exchanged": exchanged(net.model(), "product", "channel"),
        "second softmax lost": net.but("Softmax(c)", "Identity(c)"),
        "NaN in the values": net.but("Softplus", "Sqrt"),
        "the values' activation lost": net.but("Softplus", "Identity"),
        "an unread output in another layout": net.but(
            "attention = Reshape(a, grid)",
            "t = Reshape(a, grid) attention = Transpose<perm=[0, 2, 1]>(t)",
            grid=[-1, 4, 3],
        ),
    }
    return table.family(net, bad)


def trees(rng: Generator, folder: Path) -> Family:
    """Stumps as a boosted regressor has them, with thresholds on values that whole columns take."""
    table, count = _Table(rng, folder), 24
    columns = rng.choice([0, 0, 1, 2, 4], count)
    borders = table.spare[rng.integers(len(table.spare), size=count), columns]
    columns[0], borders[0] = _COLUMNS.index("visits"), 5
    leaves = rng.normal(size=(count, 2))
    leaves[0] = -4, 4

    def listed(*each: Any) -> str:
        """For each tree, its branch's and its leaves' values in turn."""
        return str(np.column_stack(np.broadcast_arrays(*each, columns)[:-1]).ravel().tolist())

    ids, modes = np.arange(count), ", ".join(['"BRANCH_LEQ", "LEAF", "LEAF"'] * count)
    net = Source(f"""g (float[N, {len(_COLUMNS)}] x) => (float[N, 1] variable) {{
        variable = ai.onnx.ml.TreeEnsembleRegressor<
            n_targets=1, nodes_treeids={listed(ids, ids, ids)}, nodes_nodeids={listed(0, 1, 2)},
            nodes_featureids={listed(columns, 0, 0)}, nodes_values={listed(borders, 0, 0)},
            nodes_modes=[{modes}], nodes_truenodeids={listed(1, 0, 0)},
            nodes_falsenodeids={listed(2, 0, 0)}, target_treeids={listed(ids, ids)},
            target_nodeids={listed(1, 2)}, target_ids={listed(0, 0)},
            target_weights={listed(*leaves.T)}, base_values=[20.0],
            aggregate_function="SUM">(x) }}""")
    bad = {
        "< for <=": net.but("BRANCH_LEQ", "BRANCH_LT"),
        "base value lost": net.but("[20.0]", "[0.0]"),
        "trees averaged": net.but('"SUM"', '"AVERAGE"'),
    }
    return replace(table.family(net, bad), conversions=EXACT)


def _rows(rng: Generator, count: int) -> Array:
    columns = [
        rng.integers(18, 80, count),
        rng.lognormal(9.5, 0.35, count).round(),  # small enough for a float16 input
        rng.random(count).round(3),
        rng.poisson(3, count),
        rng.normal(650, 60, count).round(1),
        rng.random(count) < 0.3,
    ]
    return np.column_stack(columns).astype(float)
