"""Run again the saved inputs that are no findings: worst seeds, and inputs that gave NaN."""

from collections.abc import Sequence

from dxonnx.core.errors import SeedError
from dxonnx.core.records.comparison import UNCHANGED, Pair, WorstSeed
from dxonnx.core.records.findings import Check, NonFinite, Outcome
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
    outcome, problem = _drift(folder, ensemble, pair, worst, is_replaced)
    provider = providers_of(ensemble.models)
    return Check.on_one_provider(
        "worst seed", worst.seed, worst.condition, worst.file, provider, outcome, problem
    )


def _drift(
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


def check_nonfinite(
    folder: RunFolder, models: Sequence[Located], ensembles: Sequence[Ensemble], record: NonFinite
) -> Check:
    ensemble = next((each for each in ensembles if each.name == record.head), ensembles[0])
    outcome, problem = _brokenness(folder, models, ensemble, record)
    place = record.seed, record.constraint or UNCHANGED, record.file
    provider = providers_of(ensemble.models)
    return Check.on_one_provider("nonfinite input", *place, provider, outcome, problem)


def _brokenness(
    folder: RunFolder, models: Sequence[Located], ensemble: Ensemble, record: NonFinite
) -> tuple[Outcome, str | None]:
    try:
        value = folder.input(record.file)[None]
    except SeedError as error:
        return "not checkable", str(error)
    finite = [at for at in record.models if not is_broken(ensemble.heads[at].verdict(value))[0]]
    if unexplained := [models[at].entry.name for at in finite if models[at].original]:
        return "not reproduced", f"{unexplained[0]} gives a finite answer"
    if len(finite) < len(record.models):
        return "holds", None
    if len(models) == 2:  # a number in the place of NaN is no fix if it is the wrong one
        answers = ensemble.verdict(value)
        if is_broken(answers).any() or ensemble.disagree(answers)[0]:
            return "holds", "its answer is finite now, but the models disagree"
    return "fixed", "the answer is finite"
