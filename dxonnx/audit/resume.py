"""Check that a run folder still holds what its checkpoint counts, before a run builds on it."""

from collections.abc import Sequence
from contextlib import suppress

from dxonnx.audit.ledger import CHECKPOINT, Ledger, Place
from dxonnx.audit.marks import MarkTally
from dxonnx.audit.shard import Shards, Step
from dxonnx.audit.totals import Totals
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import CoverageInput, Finding, Natural, NonFinite, Record, Skipped
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import LOGS, files_of


def take_up(folder: RunFolder, ledger: Ledger, source: Shards, ensemble: Ensemble) -> Place:
    """Restore the ledger. Returns the last piece of work that the time limit must let finish.

    That is the first unfinished piece, so that every resumed run advances, or a later one that
    has left records, since those are dropped and must be found again.
    """
    shards = source.ranges
    if ledger.restore(folder, shards):
        try:
            _check_whole(folder, ledger, shards)
        except RunFolderError as error:
            raise RunFolderError(
                f"{error}. To search again from the first seed, delete "
                f"{folder.path / CHECKPOINT} and resume"
            ) from None
    if ledger.from_format_1:
        ledger.counts.confident_ties = _confident_ties(folder, ledger, source.seeds, ensemble)
        _count_marks(folder, ledger, shards)
    if ledger.lacks_coverage:
        _measure_coverage(folder, ledger, source, ensemble.models)
    last = ledger.place
    for kind in LOGS:
        with suppress(RunFolderError):  # with no checkpoint, a damaged log is written afresh
            for record in folder.records(kind):
                last = max(last, ledger.place_of(record, shards))
    return last


def _check_whole(folder: RunFolder, ledger: Ledger, shards: Sequence[range]) -> None:
    if folder.manifest.seeds_changed:
        raise RunFolderError(
            f"{folder.path}: cannot resume, because the seeds changed during that run"
        )
    counts = ledger.counts
    expected: dict[type[Record], int] = {
        Finding: counts.findings.total(),
        Natural: counts.natural + counts.ties,
        NonFinite: counts.nonfinite,
        CoverageInput: counts.coverage_inputs,
        Skipped: counts.skipped,
    }
    for kind, count in expected.items():
        kept, distinct = 0, set()
        for record in folder.records(kind):
            if not ledger.includes(record, shards):
                continue
            kept += 1
            distinct.add((record.seed, *files_of(record)))
            for name in files_of(record):
                if not (path := folder.locate(name)).exists() or not path.stat().st_size:
                    raise RunFolderError(f"{folder.path / name}: is missing or empty")
        if not kept == len(distinct) == count:
            raise RunFolderError(
                f"{folder.path / kind.log}: is missing, cut short or altered: the run stored "
                f"{count:,} records in it, but it holds {kept:,}"
                + ", some of them twice"
                * (kept > len(distinct))
            )


def _count_marks(folder: RunFolder, ledger: Ledger, shards: Sequence[range]) -> None:
    """For a checkpoint that was made after whole shards, so that every search in it has ended."""
    tally = MarkTally(each for each in folder.records(Finding) if ledger.includes(each, shards))
    by_task = {at: tally.by_task[task] for at, task in enumerate(ledger.tasks)}
    ledger.counts += Totals(
        marks=tally.overall,
        searched_marks=tally.overall,
        task_marks=by_task,
        searched_task_marks=by_task,
    )


def _measure_coverage(
    folder: RunFolder, ledger: Ledger, source: Shards, models: Sequence[Model]
) -> None:
    """Of the finished seeds and the inputs kept, for models whose layers are now read otherwise."""
    for values in (source.batch(number).values for number in range(ledger.shards)):
        for coverage, model in zip(ledger.before, models, strict=True):
            coverage.add(model.activations(values))
    after = [coverage.copy() for coverage in ledger.before]
    kept: list[Finding | CoverageInput] = [*folder.records(Finding), *folder.records(CoverageInput)]
    for record in kept:
        if ledger.includes(record, source.ranges):
            value = folder.input(record.file)
            for coverage, model in zip(after, models, strict=True):
                coverage.add(model.activations(value[None]))
    ledger.add_step(Step(0, covered=[coverage.mask for coverage in after]))


def _confident_ties(folder: RunFolder, ledger: Ledger, seeds: Seeds, ensemble: Ensemble) -> int:
    count = 0
    for record in folder.records(Natural):
        if record.tie and record.seed < ledger.next_seed:
            for value in seeds.read(record.seed, record.seed + 1).values:
                answers = ensemble.verdict(value[None])
                count += int(ensemble.oracle.one_is_sure(answers, ensemble.min_margin)[0])
    return count
