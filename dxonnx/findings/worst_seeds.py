"""Run a comparison's worst seeds again, from their files. A folder of `compare` has no findings."""

from collections.abc import Sequence

from dxonnx.config import Device
from dxonnx.errors import SeedError
from dxonnx.findings.locate import Located
from dxonnx.findings.replay import reload_ensembles
from dxonnx.model import Ensemble, providers_of
from dxonnx.run_folder import Check, RunFolder
from dxonnx.run_folder.comparison import Pair, WorstSeed
from dxonnx.run_folder.records import Outcome
from dxonnx.types import is_broken, stack

_KEPT = 0.5  # of the recorded drift; an int8 model's differs a little from one CPU to another


def check_worst_seeds(
    folder: RunFolder, models: Sequence[Located], device: Device
) -> tuple[list[str], list[Check]]:
    """The providers that ran, and whether the models are still as far apart on each input."""
    comparison = folder.manifest.comparison
    pairs = [pair for pair in (comparison.pairs if comparison else ()) if pair.worst]
    if not pairs:
        return [], []
    ensembles = {each.name: each for each in reload_ensembles(folder, models, device)}
    provider = providers_of(ensembles[pairs[0].head].models)
    checks = []
    for pair in pairs:
        is_replaced = not (models[pair.reference].original and models[pair.candidate].original)
        for worst in pair.worst:
            outcome, problem = _run(folder, ensembles[pair.head], pair, worst, is_replaced)
            checks.append(
                Check(
                    seed=worst.seed,
                    constraint=worst.condition,
                    file=worst.file,
                    status="held" if outcome == "holds" else "failed",
                    outcome=outcome,
                    held={provider: outcome == "holds"},
                    score_difference=None,
                    problem=problem,
                )
            )
    return [provider], checks


def _run(
    folder: RunFolder, ensemble: Ensemble, pair: Pair, worst: WorstSeed, is_replaced: bool
) -> tuple[Outcome, str | None]:
    try:
        value = folder.input(worst.file)[None]
    except SeedError as error:
        return "not checkable", str(error)
    both = stack([ensemble.heads[at].verdict(value) for at in (pair.reference, pair.candidate)])
    if is_broken(both).any():
        return "not checkable", "a model gives NaN or infinity"
    drift = float(ensemble.oracle.drift(*both)[0])
    if drift >= _KEPT * worst.drift or (worst.flipped and ensemble.disagree(both)[0]):
        return "holds", None
    problem = f"the drift is {drift:.2g}, and was {worst.drift:.2g}"
    return "fixed" if is_replaced else "not reproduced", problem
