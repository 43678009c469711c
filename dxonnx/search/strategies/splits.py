"""Where the models' trees branch, in the units of a table's columns.

A scaler, an imputer or any other step may lie between a column and the trees. So each column is
moved through its range, and the features that follow it are read off the running graph.
"""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from dxonnx.backends.network import Network
from dxonnx.core.errors import ModelError
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.portable.arrays import Array

_GRID, _SLOW_GRID = 129, 17  # values per column; more follow a curved step more closely
_MOST_VALUES = 2**27  # that are fed to one model, so that a very wide table stays quick

Splits = dict[int, Array]  # per column, the valid values on and beside its thresholds, in order

_KNOWN: WeakKeyDictionary[TableDomain, Splits] = WeakKeyDictionary()


def split_points(domain: TableDomain, networks: Sequence[Network]) -> Splits:
    if domain not in _KNOWN:
        found: dict[int, list[Array]] = {}
        for network in networks:
            try:
                for column, thresholds in _thresholds(domain, network):
                    found.setdefault(column, []).append(_beside(domain, column, thresholds))
            except ModelError:  # the search still has each column's ends, and bisection
                continue
        _KNOWN[domain] = {column: np.unique(np.concatenate(own)) for column, own in found.items()}
    return _KNOWN[domain]


def _thresholds(domain: TableDomain, network: Network) -> list[tuple[int, Array]]:
    space, found = domain.space, []
    low, high = (np.broadcast_to(ends, space.shape) for ends in (space.low, space.high))
    columns = np.flatnonzero(domain.is_quantity & domain.may_rise & ~domain.is_flag & (high > low))
    count = min(
        _GRID if network.is_dynamic else _SLOW_GRID,
        _MOST_VALUES // max(1, len(columns) * space.size),
    )
    if count < 2 or not len(columns):
        return []
    for tensor, (features, thresholds) in network.tree_splits.items():
        read = _reader(network, tensor)
        for column in columns.tolist():
            grid = np.linspace(low[column], high[column], count)
            with np.errstate(over="ignore"):
                grid = np.unique(np.rint(grid) if space.step[column] == 1 else np.float32(grid))
            rows = network.samples[:1].repeat(len(grid), axis=0)
            rows[:, column] = grid
            seen = read(rows).astype(np.float64)
            for feature in np.flatnonzero((seen != seen[0]).any(axis=0)):
                sign = 1 if seen[-1, feature] >= seen[0, feature] else -1
                curve, own = sign * seen[:, feature], sign * thresholds[features == feature]
                own = own[(curve[0] <= own) & (own <= curve[-1])]
                if len(own) and (curve[1:] >= curve[:-1]).all():
                    found.append((column, np.interp(own, curve, grid)))
    return found


def _reader(network: Network, tensor: str) -> Callable[[Array], Array]:
    """From rows of the table to the features that the trees see."""
    if tensor in network.interface.names:
        return lambda rows: network.encoder(rows)[tensor].reshape(len(rows), -1)
    run = network.reader([tensor], exact=True)

    def read(rows: Array) -> Array:
        if network.is_dynamic:
            return run(network.encoder(rows))[0].reshape(len(rows), -1)
        runs = (run(network.one_run(single))[0] for single in network.encoder.singly(rows))
        return np.stack([each.reshape(network.inputs_per_run, -1)[0] for each in runs])

    return read


def _beside(domain: TableDomain, column: int, thresholds: Array) -> Array:
    """The nearest value is among them, since converters differ on the side that it takes."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = thresholds.astype(np.float32)
        step = np.maximum(domain.space.step[column], np.abs(np.spacing(single)))
        nearest = domain.space.rounded(single.astype(np.float64), column)
        values = np.concatenate([nearest - step, nearest, nearest + step])
    return domain.space.rounded(values[np.isfinite(values)], column)
