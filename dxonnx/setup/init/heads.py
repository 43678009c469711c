"""Choose the oracle of each head for `init`, which may go by the seeds as well as the graphs."""

from collections.abc import Sequence
from dataclasses import dataclass

from dxonnx.core.config import OracleConfig, Rule
from dxonnx.core.errors import SeedError
from dxonnx.kinds.registry import answer_setup, kind_named
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Json
from dxonnx.setup.assembly import assemble
from dxonnx.setup.head_choice import Match, match_heads
from dxonnx.setup.loading import load_models
from dxonnx.setup.subjects import Subjects


@dataclass(frozen=True)
class Heads:
    """The first three lists have an entry per head."""

    ensembles: list[Ensemble]  # as a run of the written config will have them
    tables: Sequence[str | None]  # its name under [oracle.heads], or `None` for [oracle] itself
    reasons: Sequence[str | None]  # what in the graph speaks for its oracle
    entries: list[tuple[Json, str]]  # per model, the keys that make it comparable, and why
    notes: list[str]


def choose_heads(subjects: Subjects, sample: Array) -> Heads:
    config, space = subjects.config, subjects.seeds.space
    models = load_models(config, subjects.files, space, sample)
    matches = {match.name: match for match in match_heads(models, config.oracle)}
    entries = _reconcile(models, list(matches.values()))
    if any(keys for keys, _ in entries):
        pairs = zip(config.models, entries, strict=True)
        changed = tuple(entry.model_copy(update=keys) for entry, (keys, _) in pairs)
        config = config.model_copy(update={"models": changed})
        models = load_models(config, subjects.files, space, sample)
    suggested = assemble(config, models, [])
    owners = _label_owners(subjects, suggested)
    rules, reasons = {}, {}
    for ensemble, has_labels in zip(suggested, owners, strict=True):
        name = _name(ensemble)
        better = answer_setup(ensemble).better_rule(sample, subjects.seeds if has_labels else None)
        rules[name] = better or Rule(kind=ensemble.rule.kind)
        reasons[name] = None if better else ensemble.reason
    oracle = _oracle_config(rules, models)
    notes: list[str] = []
    ensembles = assemble(config.model_copy(update={"oracle": oracle}), models, notes)
    names = [_name(ensemble) for ensemble in ensembles]
    tables = [name if oracle.heads else None for name in names]
    return Heads(ensembles, tables, [reasons.get(name) for name in names], entries, notes)


def _name(ensemble: Ensemble) -> str:
    return ensemble.heads[0].decoder.outputs[0]


def _reconcile(models: Sequence[Model], matches: Sequence[Match]) -> list[tuple[Json, str]]:
    """An entry's keys apply to every head, so they can mend only models that have one each."""
    kinds = {suggestion.kind for match in matches for suggestion in match.suggested}
    if len(matches) > 1 or len(kinds) > 1:
        return [({}, "")] * len(models)
    return kind_named(kinds.pop()).setup.reconcile(
        models, [each.name for each in matches[0].outputs]
    )


def _label_owners(subjects: Subjects, ensembles: Sequence[Ensemble]) -> list[bool]:
    """The head that the labels fit, or all heads if they fit none as the graphs are read."""
    notes = list(subjects.seeds.notes)
    try:
        owners = [labels is not None for labels in subjects.labels(ensembles, checked=False)]
    except SeedError:
        owners = [True] * len(ensembles)
    subjects.seeds.notes[:] = notes  # the oracles may yet change, and with them these notes
    return owners


def _oracle_config(rules: dict[str, Rule], models: Sequence[Model]) -> OracleConfig:
    """A kind under `[oracle]` is put on every output that can be read so, which may be more."""
    if len(rules) == 1:
        general = OracleConfig(**next(iter(rules.values())).model_dump())
        if [match.name for match in match_heads(models, general)] == list(rules):
            return general
    return OracleConfig(heads=rules)
