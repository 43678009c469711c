"""Check that a run folder still holds what its checkpoint counts, before a run builds on it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from dxonnx.audit.ledger import CHECKPOINT, Ledger, Place
from dxonnx.audit.plan import completed
from dxonnx.audit.provenance import CONFIG, Fingerprints, check_same_audit
from dxonnx.core.config import Config
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import Record
from dxonnx.core.shell import quote
from dxonnx.setup.subjects import Subjects
from dxonnx.store.manifest import Gate
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import LOGS, files_of


def take_up(folder: RunFolder, ledger: Ledger, shards: Sequence[range]) -> Place:
    """Restore the ledger. Returns the last piece of work that the time limit must let finish.

    That is the first unfinished piece, so that every resumed run advances, or a later one that
    has left records, since those are dropped and must be found again.
    """
    if (expected := ledger.restore(folder, shards)) is not None:
        try:
            _count_logs(folder, ledger, shards, expected)
        except RunFolderError as error:
            raise RunFolderError(
                f"{error}. To search again from the first seed, delete "
                f"{folder.path / CHECKPOINT} and resume"
            ) from None
    last = ledger.place
    for kind in LOGS:
        with suppress(RunFolderError):  # with no checkpoint, a damaged log is written afresh
            for record in folder.records(kind):
                last = max(last, ledger.place_of(record, shards))
    return last


def _count_logs(
    folder: RunFolder, ledger: Ledger, shards: Sequence[range], expected: Counter[str]
) -> None:
    """Count the records of the finished work. `expected` has how many each log had."""
    if folder.manifest.seeds_changed:
        raise RunFolderError(
            f"{folder.path}: cannot resume, because the seeds changed during that run"
        )
    in_hand: list[Record] = []
    for kind in LOGS:
        kept, distinct = 0, set()
        for record in folder.records(kind):
            if not ledger.includes(record, shards):
                continue
            kept += 1
            distinct.add((record.seed, *files_of(record)))
            for name in files_of(record):
                if not (path := folder.locate(name)).exists() or not path.stat().st_size:
                    raise RunFolderError(f"{folder.path / name}: is missing or empty")
            if record.seed < ledger.next_seed:
                ledger.logged.add(record)
            else:
                in_hand.append(record)
        if not kept == len(distinct) == expected[kind.log]:
            twice = ", some of them twice" if kept > len(distinct) else ""
            raise RunFolderError(
                f"{folder.path / kind.log}: is missing, cut short or altered: the run stored "
                f"{expected[kind.log]:,} records in it, but it holds {kept:,}{twice}"
            )
    ledger.logged.end_shard()
    for record in in_hand:
        ledger.logged.add(record)
    for search in ledger.tasks[: ledger.finished]:
        ledger.logged.end_search(search)


def reopen_finished(folder: RunFolder, config: Config, gate: Gate | None) -> RunFolder:
    """Resume a run of an earlier release. This release searches by other rules, so it can only
    give the outcome of one that has nothing left to do. The records stay as they are."""
    manifest = folder.manifest
    if (
        manifest.stop_reason not in ("seeds exhausted", "target coverage")
        or not manifest.validation
    ):
        again = f"dxonnx run --config {quote(folder.path / CONFIG)}"
        again += f" --out {quote(f'{folder.path.resolve()}-again')}"
        if gate and gate.limit is not None:
            again += f" --fail-above {gate.limit} --fail-level {gate.level}"
        raise RunFolderError(
            f"{folder.path}: cannot resume, because an earlier release began this run. "
            f"What it found can still be verified and reported. To repeat it: {again}"
        )
    recorded = folder.config
    config = completed(config, recorded.oracle.kind, recorded.search.min_margin)
    if "amplify" not in config.search.model_fields_set:  # its default is not that of every release
        search = config.search.model_copy(update={"amplify": recorded.search.amplify})
        config = config.model_copy(update={"search": search})
    subjects = Subjects.open(config)
    check_same_audit(folder, config, subjects.files, Fingerprints.of(subjects))
    folder.manifest = manifest.model_copy(update={"gate": gate})
    return folder
