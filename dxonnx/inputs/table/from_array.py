"""Seeds that are the rows of a matrix."""

from dxonnx.core.layout import listing
from dxonnx.inputs.base.array_seeds import ArraySeeds
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.from_array import image_seeds
from dxonnx.inputs.table.roles import check_width
from dxonnx.inputs.table.rules import table_space
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey


def row_seeds(
    array: StoredArray, survey: Survey, layout: str | None, hint: SeedHint, columns: tuple[str, ...]
) -> Seeds:
    """Rows of numbers are a table, unless they are flattened images."""
    if (images := image_seeds(array, survey, layout, hint, columns)) is not None:
        return images
    check_width(array.path, array.shape[1], hint)
    table = table_space(array, survey, columns)
    seeds = ArraySeeds(array, table)
    seeds.notes += group_notes(table)
    return seeds


def group_notes(space: TableSpace) -> list[str]:
    names = [f"{space.column_name(g[0])} to {space.column_name(g[-1])}" for g in space.one_hot]
    note = f"The columns {listing(names)} were taken as one-hot; [features] one_hot overrides that."
    return [note] if names else []
