"""Choose the oracle of each head for `init`, which may go by the seeds as well as the graphs."""

from collections.abc import Sequence
from dataclasses import dataclass

from dxonnx.config import OracleConfig, Rule
from dxonnx.errors import SeedError
from dxonnx.model import Ensemble, Model, assemble, load_models
from dxonnx.model.head_choice import suggestions
from dxonnx.model.recognisers import Suggestion
from dxonnx.setup.answers import answer_setup, setup_type
from dxonnx.setup.subjects import Subjects
from dxonnx.types import Array, Json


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
    found = [suggestions(model) for model in models]
    entries = _reconcile(models, found)
    if any(keys for keys, _ in entries):
        pairs = zip(config.models, entries, strict=True)
        changed = tuple(entry.model_copy(update=keys) for entry, (keys, _) in pairs)
        config = config.model_copy(update={"models": changed})
        models = load_models(config, subjects.files, space, sample)
    suggested = assemble(config, models, [])
    owners = _label_owners(subjects, suggested)
    rules, reasons = {}, []
    for ensemble, has_labels in zip(suggested, owners, strict=True):
        names = [head.decoder.outputs[0] for head in ensemble.heads]
        better = answer_setup(ensemble).better_rule(sample, subjects.seeds if has_labels else None)
        kind, reason = _preferred(ensemble, [own[n] for own, n in zip(found, names, strict=True)])
        rules[names[0]] = better or Rule(kind=kind)
        reasons.append(None if better else reason)
    oracle = _oracle_config(rules, models, found)
    notes: list[str] = []
    ensembles = assemble(config.model_copy(update={"oracle": oracle}), models, notes)
    return Heads(ensembles, list(oracle.heads) or [None], reasons, entries, notes)


def _reconcile(
    models: Sequence[Model], found: Sequence[dict[str, Suggestion]]
) -> list[tuple[Json, str]]:
    """An entry's keys apply to every head, so they can mend only models that have one each."""
    kinds = {suggestion.kind for own in found for suggestion in own.values()}
    if len(kinds) > 1 or any(len(own) > 1 for own in found):
        return [({}, "")] * len(models)
    return setup_type(kinds.pop()).reconcile(models, [next(iter(own)) for own in found])


def _label_owners(subjects: Subjects, ensembles: Sequence[Ensemble]) -> list[bool]:
    """The head that the labels fit, or all heads if they fit none as the graphs are read."""
    notes = list(subjects.seeds.notes)
    try:
        owners = [labels is not None for labels in subjects.labels(ensembles)]
    except SeedError:
        owners = [True] * len(ensembles)
    subjects.seeds.notes[:] = notes  # the oracles may yet change, and with them these notes
    return owners


def _preferred(ensemble: Ensemble, suggested: list[Suggestion]) -> tuple[str | None, str | None]:
    """A new config is free to take the better oracle where `run` keeps the one it always had."""
    kind = ensemble.rule.kind
    wishes = {each.preferred or each.kind for each in suggested if each.kind == kind}
    return (wishes.pop() if len(wishes) == 1 else kind), ensemble.reason


def _oracle_config(
    rules: dict[str, Rule], models: Sequence[Model], found: Sequence[dict[str, Suggestion]]
) -> OracleConfig:
    """A kind under `[oracle]` is put on every output that can be read so, which may be more."""
    rule, *others = rules.values()
    pairs = zip(models, found, strict=True)
    if not others and all(suggestions(m, rule.kind).keys() == own.keys() for m, own in pairs):
        return OracleConfig(**rule.model_dump())
    return OracleConfig(heads=rules)
