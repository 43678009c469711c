"""Decide which heads of some models are compared, and by which oracles."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from dxonnx.config import Config, Rule, did_you_mean
from dxonnx.errors import ConfigError, ModelError, SeedError
from dxonnx.model.decoders import Decoder
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, no_oracle
from dxonnx.model.recognisers import RECOGNISERS, Suggestion
from dxonnx.oracles import MARGIN, make_oracle, oracle_type
from dxonnx.seeds import read_class_names
from dxonnx.types import Json


@dataclass(frozen=True)
class Recorded:
    """How a run compared one head. A decoder is `None` for a model that has been replaced."""

    name: str | None
    rule: Rule
    min_margin: float
    class_names: Sequence[str]
    outputs: Sequence[str]  # the name of the head in each model
    decoders: Sequence[Json | None]

    @classmethod
    def of(cls, ensemble: Ensemble) -> "Recorded":
        rule = Rule(kind=ensemble.rule.kind, **asdict(ensemble.oracle))
        decoders = [head.decoder for head in ensemble.heads]
        outputs = [decoder.outputs[0] for decoder in decoders]
        fields = [decoder.to_json() for decoder in decoders]
        return cls(ensemble.name, rule, ensemble.min_margin, ensemble.class_names, outputs, fields)


def assemble(config: Config, models: Sequence[Model], notes: list[str]) -> list[Ensemble]:
    """An ensemble per head that all the models have. What was decided for the user is added to
    `notes`."""
    found = [suggestions(model, config.oracle.kind) for model in models]
    matches = _match(models, [list(each) for each in found], notes)
    names = [heads[0] for heads in matches]
    for name in config.oracle.heads.keys() - set(names):
        raise ConfigError(
            f"[oracle.heads] {name!r} is not one of the heads that are compared: "
            f"{', '.join(map(repr, names))}.{did_you_mean(name, names)}"
        )
    ensembles = []
    for heads in matches:
        suggested = [own[head] for own, head in zip(found, heads, strict=True)]
        rule, reason = _rule(config, heads[0], suggested, notes)
        oracle = make_oracle(rule)
        decoders = _decoders(models, heads, rule, [None] * len(models), ())
        given = config.search.min_margin
        ensembles.append(
            Ensemble(
                [Head(*pair) for pair in zip(models, decoders, strict=True)],
                rule,
                MARGIN * oracle.unit if given is None else given,
                _class_names(rule, models, decoders, notes, strict=len(matches) == 1),
                heads[0] if len(matches) > 1 else None,
                reason,
            )
        )
    if len(ensembles) > 1:
        listing = ", ".join(f"{each.name!r} by {each.rule.kind}" for each in ensembles)
        notes.append(f"Each head is compared by itself: {listing}. [oracle.heads] changes that.")
    return ensembles


def reassemble(models: Sequence[Model], recorded: Sequence[Recorded]) -> list[Ensemble]:
    """A run's ensembles, with each file that is still the same read as the run read it."""
    ensembles = []
    for place, run in enumerate(recorded):
        heads = list(run.outputs)
        for at, model in enumerate(models):
            if run.decoders[at] is None and heads[at] not in model.outputs:  # renamed since
                own = list(suggestions(model, run.rule.kind))
                if len(own) != len(recorded):
                    raise ModelError(f"{model.file.path}: has no output {heads[at]!r}.")
                heads[at] = own[place]
        decoders = _decoders(models, heads, run.rule, run.decoders, run.class_names)
        participants = [Head(*pair) for pair in zip(models, decoders, strict=True)]
        ensembles.append(
            Ensemble(participants, run.rule, run.min_margin, run.class_names, run.name)
        )
    return ensembles


def suggestions(model: Model, kind: str | None = None) -> dict[str, Suggestion]:
    """A model's heads, each with its oracle: `kind`, or else the one that its graph suggests."""
    if kind is not None:
        heads = RECOGNISERS[oracle_type(kind).reads].heads(model)
        return dict.fromkeys(heads, Suggestion(kind, "it was asked for"))
    found: dict[str, Suggestion] = {}
    claimed: set[str] = set()
    refusal = None
    for recogniser in RECOGNISERS.values():
        try:
            suggested = recogniser.suggest(model)
        except NoOracleError as error:
            refusal, suggested = error, {}
        for head, suggestion in suggested.items():
            if head not in claimed:
                found[head] = suggestion
                claimed |= {head, *suggestion.claims}
    if not found:
        raise refusal or no_oracle(list(model.outputs.values()), model.file.path)
    return {head: found[head] for head in model.outputs if head in found}


def _match(models: Sequence[Model], heads: list[list[str]], notes: list[str]) -> list[list[str]]:
    """For each head that is compared, its name in each model: matched by name, or else in order."""
    shared = [head for head in heads[0] if all(head in own for own in heads)]
    if len(shared) < len(heads[0]) and len(set(map(len, heads))) == 1:
        rest = [iter([head for head in own if head not in shared]) for own in heads]
        matches = [[h] * len(heads) if h in shared else [*map(next, rest)] for h in heads[0]]
    elif shared:
        matches = [[head] * len(heads) for head in shared]
    else:
        matches = [[_main_head(model, own) for model, own in zip(models, heads, strict=True)]]
    for at, model in enumerate(models):
        if left := [head for head in heads[at] if all(head != each[at] for each in matches)]:
            notes.append(
                f"Not checked, since the other models have no match for it: {model.name}'s output "
                f"{' and '.join(map(repr, left))}."
            )
    return matches


def _main_head(model: Model, heads: list[str]) -> str:
    best = [head for head in heads if model.outputs[head].ending.squash] or heads
    if len(best) > 1:
        raise ConfigError(
            f"{model.file.path}: has several outputs that could be its scores "
            f"({', '.join(map(repr, best))}), and the other models have none of these names. "
            f'Choose one in its [[models]] entry, such as output = "{best[0]}".'
        )
    return best[0]


def _rule(
    config: Config, head: str, suggested: Sequence[Suggestion], notes: list[str]
) -> tuple[Rule, str | None]:
    """The user's rule for a head, completed by the most particular suggestion of any model."""
    rule = config.oracle.for_head(head)
    if rule.kind is not None:
        return rule, None
    order = list(RECOGNISERS)
    best = min(suggested, key=lambda each: order.index(oracle_type(each.kind).reads))
    if best.note and all(each.note or each.kind != best.kind for each in suggested):
        notes.append(best.note)
    return rule.model_copy(update={"kind": best.kind}), best.reason


def _decoders(
    models: Sequence[Model],
    heads: Sequence[str],
    rule: Rule,
    recorded: Sequence[Json | None],
    order: Sequence[str],
) -> list[Decoder]:
    answer = oracle_type(rule.kind).reads
    decoders = [
        _restored(model, answer, data)
        if data is not None
        else RECOGNISERS[answer].decoder(model, head, rule.kind or "")
        for model, head, data in zip(models, heads, recorded, strict=True)
    ]
    kept = [data is not None for data in recorded]
    decoders = RECOGNISERS[answer].align(models, decoders, kept, order)
    for model, decoder in zip(models, decoders, strict=True):
        if decoder.dtype != decoders[0].dtype:
            raise ModelError(
                f"{model.file.path} has {decoder.summary}, but {models[0].file.path} has "
                f"{decoders[0].summary}; class_map in a config file can match them"
            )
    return decoders


def _restored(model: Model, answer: str, data: Json) -> Decoder:
    recogniser = RECOGNISERS[answer]
    try:
        decoder = TypeAdapter(recogniser.decoder_type).validate_python(data)
        recogniser.check(model, decoder)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError(
            f"{model.file.path}: the run's record of how to read its output does not fit it, so "
            "run.json is damaged."
        ) from None
    return decoder


def _class_names(
    rule: Rule, models: Sequence[Model], decoders: Sequence[Decoder], notes: list[str], strict: bool
) -> tuple[str, ...]:
    """Those of the user's file, or else those that a model carries."""
    named = [pair for pair in zip(models, decoders, strict=True) if pair[1].class_names]
    named.sort(key=lambda pair: pair[0].config.class_map is not None)
    carried, width = named[0][1].class_names if named else (), decoders[0].width
    names = read_class_names(rule.class_names) if rule.class_names else ()
    if names and len(names) != width:
        if not strict:  # the file is for another head
            return carried
        raise SeedError(
            f"{rule.class_names}: names {len(names)} classes, but the models have {width}"
        )
    if names != carried and sorted(names) == sorted(carried):
        notes.append(
            f"{rule.class_names} lists the classes in another order than the models do, so the "
            "models' own order is used."
        )
        return carried
    return names or carried
