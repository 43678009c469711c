"""Run again the inputs on which a model gave NaN or infinity."""

from collections.abc import Sequence

from dxonnx.core.errors import SeedError
from dxonnx.core.records.comparison import UNCHANGED
from dxonnx.core.records.findings import Check, NonFinite, Outcome
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import providers_of
from dxonnx.portable.arrays import is_broken
from dxonnx.store.locate import Located
from dxonnx.store.reader import RunFolder


def check_nonfinite(
    folder: RunFolder, models: Sequence[Located], ensembles: Sequence[Ensemble], record: NonFinite
) -> Check:
    ensemble = next((each for each in ensembles if each.name == record.head), ensembles[0])
    outcome, problem = _run(folder, models, ensemble, record)
    return Check.on_one_provider(
        "nonfinite input",
        record.seed,
        record.constraint or UNCHANGED,
        record.file,
        providers_of(ensemble.models),
        outcome,
        problem,
    )


def _run(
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
