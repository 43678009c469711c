"""A flat model gets a table's columns in the file's order, unless something speaks against it."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.table.column_names import Header, names_by_input
from dxonnx.inputs.table.setup import columns_line
from dxonnx.inputs.table.space import TableSpace
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.metadata import stated_columns
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Label, is_broken

_ROWS = 64  # on which two orders are tried; a wrong one shows on nearly every row
_GAIN = 2  # how many times nearer to the other model its order must bring a flat one
# A model that makes this share of the mistakes that guessing would is near chance.
_NEAR_CHANCE = 0.8
_FEWEST_MISTAKES = 15  # that guessing would make; with fewer, that share is mostly luck


def check_column_order(
    seeds: Seeds, models: Sequence[Model], ensembles: Sequence[Ensemble]
) -> None:
    """Refuses a table whose columns some model's file names in another order."""
    for at, model in enumerate(models):
        if not _takes_file_order(model):
            continue
        stating = [each for each in (model, *models) if _order(each, stated_columns(each.file))]
        for other in stating[:1] or models:
            order = _order(other, stated_columns(other.file) if stating else _names(other))
            if order == sorted(order):
                continue
            # Named inputs may stand in any order, so theirs counts only where the answers agree.
            if stating or _is_nearer(seeds, ensembles, at, models.index(other), order):
                line = columns_line([seeds.space.columns[column] for column in order])
                raise SeedError(
                    f"{seeds.path}: its columns are not in the order in which {other.name} names "
                    f"them, and {model.config.path} takes them by position. Check this line "
                    f"against the training code, and put it in that model's [[models]] entry:"
                    f"\n{line}"
                )


def doubted_order(
    ensemble: Ensemble, model: int, labels: Sequence[Label | None] | None, answers: Answers
) -> str | None:
    """Advice, if nothing states a model's order of columns and its answers are near chance."""
    own = ensemble.models[model]
    is_stated = any(_order(each, stated_columns(each.file)) for each in ensemble.models)
    if labels is None or is_stated or not _takes_file_order(own):
        return None
    is_known = np.array([label is not None for label in labels]) & ~is_broken(answers)
    truths = [label for label, known in zip(labels, is_known, strict=True) if known]
    if len(truths) < 2 * _FEWEST_MISTAKES:
        return None
    answers, rng = answers[is_known], np.random.default_rng(0)
    is_values = ensemble.heads[model].decoder.answer == "values"
    if not (is_values or ensemble.oracle.reads == "classes"):
        return None

    def mistakes(given: Answers) -> float:
        if is_values:
            return float(np.abs(given["values"][:, 0] - np.array(truths, float)).sum())
        return float((ensemble.oracle.predictions(given) != np.array(truths)).sum())

    by_chance = np.mean([mistakes(answers[rng.permutation(len(truths))]) for _ in range(8)])
    is_told = is_values or by_chance >= _FEWEST_MISTAKES
    if not is_told or mistakes(answers) <= _NEAR_CHANCE * by_chance:
        return None
    return (
        "The reference fits the labels little better than chance, and it takes the table's "
        "columns by position. Check the labels and its scaling, and list the columns in the order "
        "of training as `columns` in its [[models]] entry."
    )


def _takes_file_order(model: Model) -> bool:
    """A table with categories has a check of its own."""
    space = model.space
    if not isinstance(space, TableSpace) or space.categories or not space.columns:
        return False
    return not model.file.takes_seeds and not _names(model)


def _names(model: Model) -> list[str]:
    by_input = names_by_input(model.config, model.network.interface.inputs)
    return [name for names in by_input.values() for name in names]


def _order(model: Model, names: Sequence[str]) -> list[int]:
    """The column of each name. Empty unless the names are those of all the columns."""
    header = Header(model.space.columns)
    order = [at for name in names if (at := header.column(name)) is not None]
    return order if sorted(order) == list(range(len(header.names))) else []


def _is_nearer(
    seeds: Seeds, ensembles: Sequence[Ensemble], model: int, other: int, order: list[int]
) -> bool:
    rows = seeds.read(0, min(len(seeds), _ROWS)).values

    def drift(ensemble: Ensemble, batch: Array) -> float:
        heads = ensemble.heads
        gaps = ensemble.oracle.drift(heads[other].answers(rows), heads[model].answers(batch))
        return float(np.nan_to_num(gaps).mean())

    return any(
        _GAIN * drift(each, rows[:, order]) < drift(each, rows)
        for each in ensembles
        if not (each.heads[model].is_absent or each.heads[other].is_absent)
    )
