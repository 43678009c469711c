"""An input of numbers does not say how it takes categories, so labels must bear out the guess."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.inputs.table.setup import guessed_columns
from dxonnx.inputs.table.space import TableSpace
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, is_broken
from dxonnx.setup.column_order import check_column_order

_ROWS = 1024  # labelled rows, spread over the table, on which the guess is tried
_FEWEST_ROWS = 8  # fewer have no standard error worth the name
_SHUFFLES, _SWAPS = 8, 32  # rival orders: of every column at once, and of two categories
# In standard errors. A rival needs more, since one of so many would reach 2 by chance.
_CLEAR, _CLEAR_RIVAL = 2, 3


def check_arrangement(
    seeds: Seeds,
    models: Sequence[Model],
    ensembles: Sequence[Ensemble],
    labels: Sequence[Labels | None],
) -> None:
    """One model that bears out a guess is enough, since its copy may well be broken."""
    space = seeds.space
    if not isinstance(space, TableSpace):
        return
    check_column_order(seeds, models, ensembles)
    guesses: dict[tuple[str, str], list[int]] = {}
    for at, model in enumerate(models):
        if guess := guessed_columns(model, space):
            guesses.setdefault(guess, []).append(at)
    labelled = [(e, own) for e, own in zip(ensembles, labels, strict=True) if own is not None]
    for (how, line), places in guesses.items():
        trials = ((e, at, own) for at in places for e, own in labelled if not e.heads[at].is_absent)
        if any(_is_borne_out(seeds, space, *trial) for trial in trials):
            names = ", ".join(models[at].name for at in places)
            seeds.notes.append(f"{names}: fed {how}, which the labels bear out.")
            continue
        cause = "The labels do not bear it out" if labelled else "No labels can bear it out"
        raise SeedError(
            f"{models[places[0]].config.path}: does not say how it takes the categories of "
            f"{seeds.path.name}. One guess is {how}. {cause}. Check this line against the training "
            f"code, and put it in the model's [[models]] entry:\n{line}"
        )


def _is_borne_out(
    seeds: Seeds, space: TableSpace, ensemble: Ensemble, model: int, labels: Labels
) -> bool:
    """Whether the guess beats chance and other orders on the whole, and no one order beats it."""
    known = [at for at, label in enumerate(labels) if label is not None]
    if len(known) < _FEWEST_ROWS:
        return False
    rng, head = np.random.default_rng(0), ensemble.heads[model]
    chosen = rng.permutation(known)[:_ROWS].tolist()
    rows = np.concatenate([seeds.read(at, at + 1).values for at in chosen])
    truths = [label for at in chosen if (label := labels[at]) is not None]

    def merits(batch: Array, shift: int = 0) -> Array:
        answers = np.roll(head.verdict(batch), shift)
        if head.decoder.answer == "values":
            return -np.abs(answers["values"][:, 0] - np.array(truths, float))
        said = zip(ensemble.oracle.predictions(answers).tolist(), truths, strict=True)
        is_right = np.array([ensemble.oracle.correct(*pair) for pair in said])
        return (is_right & ~is_broken(answers)).astype(float)

    own = merits(rows)
    if not _is_gain(own - np.mean([merits(rows, by) for by in (1, 2, 3)], axis=0), _CLEAR):
        return False
    rivals = [merits(batch) for batch in _reordered(rows, space, rng)]
    if not rivals:  # no column has two categories
        return True
    is_beaten = any(_is_gain(rival - own, _CLEAR_RIVAL) for rival in rivals)
    return not is_beaten and _is_gain(own - np.mean(rivals, axis=0), _CLEAR)


def _is_gain(gains: Array, errors: float) -> bool:
    return bool(gains.mean() > errors * gains.std(ddof=1) / np.sqrt(len(gains)))


def _reordered(rows: Array, space: TableSpace, rng: np.random.Generator) -> Iterator[Array]:
    """The rows as a model that was trained on another order of categories would take them."""
    levels = {at: space.levels[at] for at in space.categories if len(space.levels[at]) > 1}
    orders = [
        {at: dict(zip(own, rng.permutation(own), strict=True)) for at, own in levels.items()}
        for _ in range(_SHUFFLES if levels else 0)
    ]
    swaps = [
        {at: {first: second, second: first}}
        for at, own in levels.items()
        for first, second in itertools.islice(itertools.combinations(own, 2), _SWAPS)
    ]
    for order in orders + [swaps[at] for at in rng.permutation(len(swaps))[:_SWAPS]]:
        batch = rows.copy()
        for at, codes in order.items():
            batch[:, at] = [codes.get(code, code) for code in rows[:, at].tolist()]
        yield batch
