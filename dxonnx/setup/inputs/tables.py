"""Conventions for the rows of a table, which are scaled column by column."""

from dxonnx.config import SeedsConfig
from dxonnx.seeds import Seeds
from dxonnx.setup.inputs.arrays import ArraySetup, scaled, standardised
from dxonnx.setup.inputs.base import Convention
from dxonnx.setup.toml_text import assignments, comment
from dxonnx.spaces import TableSpace
from dxonnx.types import Array

_MAX_FITTED_COLUMNS, _MAX_LISTED_COLUMNS = 20_000, 2000
_WHOLE_TABLE = 2**24  # values; a table up to this size gives its statistics from every row
_DIGITS = 12


class TableSetup(ArraySetup[TableSpace]):
    def population(self, source: Seeds, sample: Array) -> Array:
        is_small = len(source) * self.space.size < _WHOLE_TABLE
        return source.read(0, len(source)).values if is_small else sample

    def fitted(self, seeds: Array) -> list[Convention]:
        space = self.space
        if space.size > _MAX_FITTED_COLUMNS:
            return []
        found = [standardised(seeds, (0,), _DIGITS)]
        if space.low.ndim:
            name = "each column's range in the seeds as 0..1"
            found.append(scaled(name, space.low, space.high - space.low, _DIGITS))
        return found

    def seeds_lines(self, given: SeedsConfig) -> list[str]:
        if given.columns or not 0 < len(self.space.columns) <= _MAX_LISTED_COLUMNS:
            return []
        return [
            *comment("The order in which the models take the columns, assumed to be the file's."),
            *assignments({"columns": self.space.columns}),
        ]

    def sections(self) -> list[str]:
        first, last = self.space.column_name(0), self.space.column_name(self.space.size - 1)
        rules = assignments({"increase": [first], "free": [last] if last != first else []})
        return [
            *comment(
                "Which columns may change. Once this table is given, a column in neither list is "
                'frozen; "*" stands for all. Bounds default to each column\'s range in the seeds.'
            ),
            *(f"# {line}" for line in ["[features]", *rules]),
        ]
