"""Load and check all that can be, before a run writes its first byte."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dxonnx.audit.opening import opening_comparison
from dxonnx.audit.provenance import Fingerprints, check_same_audit
from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Shards
from dxonnx.core.config import Config
from dxonnx.core.errors import SeedError
from dxonnx.core.progress import Listener
from dxonnx.core.records.comparison import Comparison, Pair
from dxonnx.inputs.registry import make_constraints
from dxonnx.inputs.text.space import TextSpace
from dxonnx.kinds.registry import make_oracle
from dxonnx.model.ensemble import Ensemble
from dxonnx.setup.arrangement import check_arrangement
from dxonnx.setup.assembly import assemble
from dxonnx.setup.health import health_warnings
from dxonnx.setup.reassembly import Recorded, reassemble
from dxonnx.setup.subjects import Subjects, within_memory
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import recorded_heads

_HEALTH_SEEDS = 128
_FEWEST_TEXTS = 64  # in a shard, however large the model; with fewer, few are alike in length


class Plan(NamedTuple):
    """The parts of a run. `run_audit` hands each of them to whatever needs it."""

    config: Config  # with the oracle and the margin that were chosen
    subjects: Subjects
    fingerprints: Fingerprints
    shards: Shards
    searcher: Searcher
    recipe: Recipe
    notes: list[str]
    comparison: Comparison | None


def make_plan(
    config: Config, resumed: RunFolder | None, listener: Listener, *, compares: bool = True
) -> Plan:
    """`compares` asks for the opening comparison."""
    if resumed:
        config = completed(config, resumed.config.oracle.kind, resumed.config.search.min_margin)
    if config.oracle.kind is not None and not config.oracle.heads:
        make_oracle(config.oracle.for_head(""))  # a wrong key need not wait for the models
    # A run that recorded no settings from files or from the reference goes on without any.
    settles = resumed is None or any(entry.sources for entry in resumed.config.models)
    subjects = Subjects.open(config, settles=settles)
    config = subjects.config
    make_constraints(config, subjects.seeds.space)  # nor need a wrong spec
    fingerprints = Fingerprints.of(subjects)
    choices: list[str] = []
    if resumed:
        check_same_audit(resumed, config, subjects.files, fingerprints)
    models = subjects.load_models()
    if resumed:
        ensembles = reassemble(models, recorded_heads(resumed.manifest))
    else:
        ensembles = assemble(config, models, choices)
    if len(ensembles) == 1 and not config.oracle.heads:
        config = completed(config, ensembles[0].rule.kind, ensembles[0].min_margin)
    try:
        labels = subjects.labels(ensembles)
    except SeedError as error:  # the cause may be the choice of oracle
        raise SeedError(". ".join([str(error), *choices])) from None
    if not resumed:
        check_arrangement(subjects.seeds, models, ensembles, labels)
    shards = Shards(subjects.seeds, subjects.window, subjects.shard_size, labels)
    searcher = Searcher(config, ensembles, subjects.criteria(models))
    shards = replace(shards, grows=len(searcher.tasks) > 1)
    searcher.warm_up(subjects.samples)
    if resumed:  # its checkpoint counts in its own shards, whatever the device is now
        shards = replace(shards, size=resumed.manifest.shard_size or shards.size)
    elif searcher.uses_gpu:
        shards = replace(shards, size=subjects.gpu_shard_size)
    if not resumed:
        size = max(shards.size, _FEWEST_TEXTS) if _batches_texts(ensembles[0]) else shards.size
        shards = replace(shards, size=within_memory(size, ensembles))
    notes = subjects.notes(models) + choices
    notes += _gradient_notes(ensembles) if searcher.needs_gradients else []
    comparison = resumed.manifest.comparison if resumed else None
    if compares and not resumed:
        comparison = opening_comparison(subjects, ensembles, shards, listener, notes)
    notes += _health_notes(ensembles, shards, comparison.pairs if comparison else ())
    heads = [Recorded.of(ensemble) for ensemble in ensembles]
    encoders = [model.encoder if model.encoder.reads_files else None for model in models]
    recipe = Recipe(config, searcher.space, subjects.samples, heads, searcher.criteria, encoders)
    return Plan(config, subjects, fingerprints, shards, searcher, recipe, notes, comparison)


def completed(config: Config, kind: str | None, min_margin: float | None) -> Config:
    """The settings, with these values for the keys that the user left open."""
    oracle, search = config.oracle, config.search
    if oracle.kind is None:
        oracle = oracle.model_copy(update={"kind": kind})
    if search.min_margin is None:
        search = search.model_copy(update={"min_margin": min_margin})
    return config.model_copy(update={"oracle": oracle, "search": search})


def _batches_texts(ensemble: Ensemble) -> bool:
    is_text = isinstance(ensemble.models[0].space, TextSpace)
    return is_text and any(head.batching != "loop" for head in ensemble.heads)


def _gradient_notes(ensembles: Sequence[Ensemble]) -> list[str]:
    others = " and by the other models' gradients" if len(ensembles[0].heads) > 1 else ""
    notes = (
        f"{head.name} has no gradient, so it is searched by its scores{others}: "
        f"{head.no_gradient_reason}"
        for ensemble in ensembles
        for head in ensemble.heads
        if head.gradient is None
    )
    return list(dict.fromkeys(notes))


def _health_notes(
    ensembles: Sequence[Ensemble], shards: Shards, pairs: Sequence[Pair]
) -> list[str]:
    first = shards.window[: min(shards.size, _HEALTH_SEEDS)]
    batch, notes = shards.seeds.read(first.start, first.stop), []
    for ensemble, labels in zip(ensembles, shards.labels, strict=True):
        own = None if labels is None else [labels[at] for at in batch.indices.tolist()]
        causes = [(pair, c) for pair in pairs if pair.head == ensemble.name for c in pair.causes]
        # Of three or more, health can tell which one is odd, while a pair's cause may blame either.
        is_plain = len({pair.reference for pair in pairs}) == 1
        known = {pair.candidate: c.text for pair, c in causes if is_plain and not c.of_reference}
        notes += health_warnings(ensemble, batch.values, own, known=known)
    return notes
