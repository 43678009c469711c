"""Have `compare` judge files on the held-out seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dxonnx.audit.compare.distinct import Distinct
from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.pipeline import run_comparison
from dxonnx.audit.compare.summary import comparison_summary
from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.comparison import Comparison
from dxonnx.model.model import Model
from dxonnx.model.stated.sentences import NORMALIZE
from dxonnx.model.text_files import tokenizer_path
from dxonnx.portable.arrays import Json
from dxonnx.tools.mend.result import Judged


@dataclass(frozen=True)
class Verdicts:
    files: list[Judged]
    summary: Json  # as `compare --json` prints it


def judge(
    config: Config,
    entries: Sequence[ModelConfig],
    limits: Limits,
    spent: Distinct,
    listener: Listener,
) -> Verdicts:
    """The first of the `entries` is the reference."""

    def progress(now: Progress) -> None:
        listener.progress(replace(now, phase="Judging") if now.total else Progress("Judging"))

    search = config.search.model_copy(update={"reference": None})
    config = config.model_copy(update={"models": tuple(entries), "search": search})
    with TemporaryDirectory(prefix="dxonnx-") as scratch:
        folder = run_comparison(config, Path(scratch, "run"), limits, Listener(progress), spent)
        comparison = folder.manifest.comparison
        assert comparison is not None
        files = [_judged(comparison, at) for at in range(1, len(entries))]
        return Verdicts(files, comparison_summary(folder))


def in_place_of(candidate: Model, path: Path) -> ModelConfig:
    """The entry of a file that is fed and read as the candidate is."""
    entry = candidate.config
    update: Json = {"path": path, "name": f"{candidate.name} (mended)"}
    if candidate.encoder.is_ragged or candidate.space.kind == "text":
        update["tokenizer"] = tokenizer_path(entry)
    if entry.modules:
        folder = entry.path.absolute().parent
        update["modules"] = tuple(e if e == NORMALIZE else str(folder / e) for e in entry.modules)
    return entry.model_copy(update=update)


def _judged(comparison: Comparison, model: int) -> Judged:
    checks = [each for each in comparison.checks() if each.pair.candidate == model]
    worst = max(checks, key=lambda each: (not each.passed, each.pair.severity))
    pair, cost = worst.pair, comparison.costs[model]
    drift, flips, ratio = (
        None if each is None else each.value
        for each in (pair.unchanged.drift, pair.unchanged.flips, pair.ratio)
    )
    reason = pair.reason if worst.name == "verdict" else worst.text
    return Judged(
        worst.passed, pair.verdict, reason, drift, flips, ratio, cost.bytes, cost.milliseconds
    )
