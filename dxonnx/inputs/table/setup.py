"""Conventions for the rows of a table, which are scaled column by column."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.core.errors import ModelError, SeedError
from dxonnx.inputs.base.array_setup import ArraySetup, scaled, standardised
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import Convention
from dxonnx.inputs.table.column_blocks import flat_layout, flat_names
from dxonnx.inputs.table.column_names import Header, names_by_input, takes_text
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.tables.cells import is_value
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.encoders.affine import Affine

_MAX_FITTED_COLUMNS, _MAX_LISTED_COLUMNS = 20_000, 2000
_WHOLE_TABLE = 2**24  # values; a table up to this size gives its statistics from every row
_DIGITS = 12
_MOST_TRIALS = 1000  # columns in which an empty cell is tried, on each model as it loads
_ARRANGEMENTS = {
    "one-hot": "the numbers, then a column for each category",
    "one-hot without the first": "the numbers, then a column for each category but the first",
    "codes": "the file's columns, with categories numbered from 0",
}


class TableSetup(ArraySetup[TableSpace]):
    def check(self, models: Sequence[Model], samples: Array) -> None:
        """A model must take an empty cell in each column that has one."""
        super().check(models, samples)
        if not (space := self.space).gaps:
            return
        row = space.probes(samples)[0]
        for model in (model for model in models if _fault(model, row) is None):
            for at in space.gaps[:_MOST_TRIALS]:
                if fault := _fault(model, np.where(np.arange(space.size) == at, np.nan, row)):
                    raise SeedError(
                        f"{model.file.path}: cannot take an empty cell in the column "
                        f"{space.column_name(at)!r}, which the seeds have: it {fault}. Fill the "
                        "missing values as in training, or leave those rows out"
                    )

    def conventions(self, model: Model, seeds: Array) -> list[Convention]:
        """A pipeline that takes columns by name, or text, does its own scaling."""
        return super().conventions(model, seeds) if isinstance(model.encoder, Affine) else []

    def entry_keys(self, model: Model) -> Json:
        inputs = model.network.interface.inputs
        if names_by_input(model.config, inputs) or not self.space.categories:
            return {}
        names = flat_names(inputs[0], self.space)
        return {"columns": names} if 0 < len(names) <= _MAX_LISTED_COLUMNS else {}

    def population(self, source: Seeds, sample: Array) -> Array:
        is_small = len(source) * self.space.size < _WHOLE_TABLE
        return source.read(0, len(source)).values if is_small else sample

    def fitted(self, seeds: Array) -> list[Convention]:
        space = self.space
        if space.size > _MAX_FITTED_COLUMNS:
            return []
        filled = np.where(np.isnan(seeds), space.centre, seeds) if space.gaps else seeds
        found = [standardised(np.nan_to_num(filled), (0,), _DIGITS)]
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
        rules += assignments({"max_move": 1.0})
        return [
            *comment(
                "Which columns may change. Once a list is given, a column in neither list is "
                'frozen; "*" stands for all. Bounds default to each column\'s range in the seeds. '
                "max_move bounds each move, in standard deviations of its column."
            ),
            *(f"# {line}" for line in ["[features]", *rules]),
        ]


def guessed_columns(model: Model, space: TableSpace) -> tuple[str, str] | None:
    """How a model is fed the categories, if nothing states it: in words, and as a line of TOML."""
    inputs = model.network.interface.inputs
    if not space.categories or model.config.columns is not None:
        return None
    if names_by_input(model.config, inputs):
        header = Header([space.column_name(at) for at in range(space.size)])
        coded = {
            spec.name: [space.column_name(at)]
            for spec in inputs
            if (at := header.column(spec.name)) is not None and at not in space.ordered
            if not (takes_text(spec) or all(map(is_value, space.categories.get(at, ()))))
        }
        how = "the categories numbered from 0 in alphabetical order"
        return (how, columns_line(coded)) if coded else None
    if takes_text(inputs[0]):
        return None
    scheme, _ = flat_layout(inputs[0], space) or ("codes", {})
    is_stored = set(space.categories) <= set(space.ordered)
    if is_stored and scheme == "codes":
        return None
    order = "in the file's order" if is_stored else "in alphabetical order"
    return f"{_ARRANGEMENTS[scheme]} {order}", columns_line(flat_names(inputs[0], space))


def columns_line(columns: object) -> str:
    return "\n".join(assignments({"columns": columns}))


def _fault(model: Model, row: Array) -> str | None:
    """What goes wrong when a model is given a row, if anything."""
    try:
        outputs = model.network.run_untouched(next(model.encoder.singly(row[None])))
    except ModelError:
        return "fails in onnxruntime"
    for output in outputs:
        is_zipmap = isinstance(output, list) and output and isinstance(output[0], dict)
        values = np.array(list(output[0].values())) if is_zipmap else output
        if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isnan(values).any():
            return "returns NaN"
    return None
