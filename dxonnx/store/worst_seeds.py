"""Run a comparison's worst seeds again, from their files. A folder of `compare` has no findings."""

from collections.abc import Sequence

from dxonnx.core.errors import SeedError
from dxonnx.core.records.comparison import Pair, WorstSeed
from dxonnx.core.records.findings import Check, Outcome
from dxonnx.kinds.registry import kind_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import providers_of
from dxonnx.portable.arrays import is_broken
from dxonnx.store.locate import Located
from dxonnx.store.reader import RunFolder

_KEPT = 0.5  # of the recorded drift; an int8 model's differs a little from one CPU to another


def check_worst_seed(
    folder: RunFolder,
    models: Sequence[Located],
    ensembles: Sequence[Ensemble],
    pair: Pair,
    worst: WorstSeed,
) -> Check:
    """Whether the pair's models are still as far apart on this input."""
    ensemble = next(each for each in ensembles if each.name == pair.head)
    is_replaced = not (models[pair.reference].original and models[pair.candidate].original)
    outcome, problem = _run(folder, ensemble, pair, worst, is_replaced)
    provider = providers_of(ensemble.models)
    return Check.on_one_provider(
        "worst seed", worst.seed, worst.condition, worst.file, provider, outcome, problem
    )


def _run(
    folder: RunFolder, ensemble: Ensemble, pair: Pair, worst: WorstSeed, is_replaced: bool
) -> tuple[Outcome, str | None]:
    try:
        value = folder.input(worst.file)[None]
    except SeedError as error:
        return "not checkable", str(error)
    heads = [ensemble.heads[at] for at in (pair.reference, pair.candidate)]
    both = kind_of(ensemble.oracle).as_compared(ensemble.oracle, heads, value)
    if is_broken(both).any():
        return "not checkable", "a model gives NaN or infinity"
    drift = float(ensemble.oracle.drift(*both)[0])
    if drift >= _KEPT * worst.drift or (worst.flipped and ensemble.disagree(both)[0]):
        return "holds", None
    problem = f"the drift is {drift:.2g}, and was {worst.drift:.2g}"
    return "fixed" if is_replaced else "not reproduced", problem
