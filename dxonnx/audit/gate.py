"""The conditions that a run must meet in CI. `ok`, the exit status and JUnit all follow them."""

from dataclasses import dataclass

from dxonnx.audit.counts import seeks_findings
from dxonnx.audit.settle import settled
from dxonnx.core.records.findings import NonFinite
from dxonnx.core.words import counted
from dxonnx.portable.oracles.base import Level
from dxonnx.store.manifest import Counts, Gate, Manifest
from dxonnx.store.reader import RunFolder

SEEDS_CHANGED = "The seeds changed or vanished during the run, so its figures are unreliable."


@dataclass(frozen=True)
class Condition:
    name: str  # CI tools track a test case by its name, so it never changes
    met: bool | None  # `None` where there was nothing to judge, or no limit to judge by
    message: str

    @property
    def failed(self) -> bool:
        return self.met is False


def own_gate(folder: RunFolder) -> list[Condition]:
    """The gate that the run was given."""
    gate = folder.manifest.gate or Gate()
    return rate_gate(folder, gate.limit, gate.level)


def passes(folder: RunFolder) -> bool:
    """Whether the run ends with exit status 0."""
    return folder.manifest.is_finished and not any(each.failed for each in own_gate(folder))


def rate_gate(folder: RunFolder, limit: float | None, level: Level = "close") -> list[Condition]:
    """The gate of `--fail-above`. Without a limit, it measures and judges nothing.

    Only findings from `level` up count. Seeds on which the models differ as they are always do.
    """
    manifest = settled(folder)
    counts = manifest.counts
    alone = len(manifest.models) == 1 and seeks_findings(manifest)
    conditions = [
        _findings(counts.from_level(level), limit, level),
        _unusable(counts, limit) if alone else _differences(counts, limit),
        _finite(folder),
        _unbroken(manifest),
        _searched(manifest),
        Condition(
            "seeds unchanged during the run",
            not manifest.seeds_changed,
            SEEDS_CHANGED if manifest.seeds_changed else "The seeds are those that it began with.",
        ),
    ]
    if limit is None:
        return [
            Condition(each.name, None, f"{each.message} No --fail-above was given.")
            for each in conditions
        ]
    return conditions


def finding_at(level: Level) -> str:
    """The findings that a gate at this level counts."""
    words = {"clear": "a clear or confident finding", "confident": "a confident finding"}
    return words.get(level, "a finding")


def _findings(counts: Counts, limit: float | None, level: Level) -> Condition:
    name, (found, seeds) = "share of seeds with a finding", counts.found
    if not (counts.searched or found):
        return Condition(name, None, "No seed was searched to the end.")
    met, figure = _compare(found, seeds, limit)
    bound = "At least " if seeds > counts.searched else ""
    message = f"{bound}{found:,} of {seeds:,} searched seeds have {finding_at(level)} ({figure})."
    return Condition(name, None if met and not counts.searched else met, message)


def _differences(counts: Counts, limit: float | None) -> Condition:
    name = "share of seeds on which the models already differ"
    if not counts.seeds:
        return Condition(name, None, "No seed was tested.")
    met, figure = _compare(counts.differing, counts.seeds, limit)
    kinds = {
        "with different answers": counts.natural,
        "with NaN or infinity": counts.nonfinite_seeds,
        "where one model is tied and another is confident": counts.confident_ties,
    }
    causes = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    listed = f": {causes}" if causes else ""
    return Condition(
        name,
        met,
        f"The models already differ on {counts.differing:,} of {counts.seeds:,} unchanged seeds "
        f"({figure}){listed}.",
    )


def _unusable(counts: Counts, limit: float | None) -> Condition:
    """One model has no other to differ from, but it can fail on a seed as it is."""
    name = "share of seeds with no usable answer"
    if not counts.seeds:
        return Condition(name, None, "No seed was tested.")
    met, figure = _compare(counts.nonfinite_seeds, counts.seeds, limit)
    seeds = f"{counts.nonfinite_seeds:,} of {counts.seeds:,} unchanged seeds"
    return Condition(name, met, f"The model returns NaN or infinity on {seeds} ({figure}).")


def _finite(folder: RunFolder) -> Condition:
    """One such input fails any limit. Models that all give NaN for it do not differ there."""
    name, models = "no NaN or infinity that a change brings about", folder.manifest.models
    seeds, failing = set[int](), set[int]()
    for record in folder.records(NonFinite):
        if record.constraint is not None and len(record.models) < max(len(models), 2):
            seeds.add(record.seed)
            failing.update(record.models)
    if not seeds:
        met = True if folder.manifest.counts.searched else None
        return Condition(
            name, met, "The search brought about no NaN or infinity in a model by itself."
        )
    names = " or ".join(models[at].name for at in sorted(failing))
    other = ", where another model does not" if models[1:] else ""
    return Condition(
        name,
        False,
        f"On allowed changes to {counted(len(seeds), 'seed')}, {names} gives NaN or infinity"
        f"{other}. The inputs are in nonfinite.jsonl.",
    )


def _unbroken(manifest: Manifest) -> Condition:
    name, models = "no model is broken", manifest.models
    if manifest.comparison is None:
        return Condition(name, None, "No comparison was made.")
    for pair in manifest.comparison.pairs:
        if pair.verdict == "broken":
            candidate, reference = models[pair.candidate].name, models[pair.reference].name
            said = f"{candidate} is broken as a stand-in for {reference}. {pair.reason}"
            return Condition(name, False, said)
    return Condition(name, True, "No pair has the verdict broken.")


def _searched(manifest: Manifest) -> Condition:
    name, counts = "some seeds searched to the end", manifest.counts
    if not seeks_findings(manifest):
        cause = "one model with a target coverage is searched for coverage alone"
    elif counts.searched:
        rest = f"; cut short: {counts.cut_short:,}" if counts.cut_short else ""
        return Condition(name, True, f"Seeds searched to the end: {counts.searched:,}{rest}.")
    elif manifest.stop_reason == "time limit":
        cause = "the time limit came first. Raise it, or go on with --resume"
    elif not counts.seeds:
        cause = "no seed could be read"
    elif counts.agreed:
        cause = "the run was stopped"
    elif len(manifest.models) == 1:
        cause = "the model gives no usable answer on any seed"
    else:
        cause = "the models agree on no seed"
    return Condition(name, False, f"Nothing was searched to the end: {cause}.")


def _compare(count: int, total: int, limit: float | None) -> tuple[bool, str]:
    met = limit is None or count / total <= limit
    return met, f"{count / total:.2%}" + ("" if met or limit is None else f", above {limit:.2%}")
