"""The seeds' labels as the true answers of one head."""

import math
from collections.abc import Sequence

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.classes import class_indices, numeric_labels
from dxonnx.inputs.labels.sets import class_sets, is_flag_row
from dxonnx.portable.arrays import Label

Labels = Sequence[Label | None]  # one per seed of the whole source


def class_labels(seeds: Seeds, class_names: Sequence[str], width: int) -> Labels | None:
    if seeds.labels is not None and any(map(is_flag_row, seeds.labels.tolist())):
        sets = class_sets(seeds, class_names, width) or []
        if all(each is None or len(each) == 1 for each in sets):
            return [each[0] if each else None for each in sets]
        raise SeedError(
            f"{seeds.labels_path}: its rows of 0 and 1 do not each name one class. Choose one "
            'column with --label-column, or set kind = "labels" under [oracle]'
        )
    classes = class_indices(seeds, class_names, width)
    return None if classes is None else [None if at < 0 else at for at in classes.tolist()]


def value_labels(seeds: Seeds, class_names: Sequence[str], width: int) -> Labels | None:
    if width > 1:
        seeds.notes.append(f"The labels are not used: the models have {width} outputs each.")
        return None
    values = numeric_labels(seeds)
    return None if values is None else [None if math.isnan(v) else v for v in values.tolist()]
