"""Figures from several trials, shown as their mean and standard deviation."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from benchmarks.measuring import print_table


class Results:
    def __init__(self) -> None:
        self._tables: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(dict)

    def add(self, table: str, row: str, figures: Mapping[str, float]) -> None:
        """One trial's figures, by column. NaN stands for a figure that does not exist."""
        cells = self._tables[table].setdefault(row, {})
        for column, figure in figures.items():
            cells.setdefault(column, []).append(figure)

    def print(self) -> None:
        for title, rows in self._tables.items():
            columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
            lines = [[row, *(_cell(rows[row].get(each, [])) for each in columns)] for row in rows]
            print_table([title, *columns], lines)


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else np.nan


def _cell(figures: list[float]) -> str:
    if not figures or np.isnan(figures).any():
        return "–"
    mean, spread = np.mean(figures), np.std(figures, ddof=len(figures) > 1)
    if 0 < abs(mean) < 0.1:
        return f"{mean:.1g} ± {spread:.1g}"
    digits = 0 if abs(mean) > 100 else 1
    return f"{mean:,.{digits}f} ± {spread:,.{digits}f}"
