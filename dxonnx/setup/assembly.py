"""Decide which heads of some models are compared, and by which oracles."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from dxonnx.core.config import Config, OracleConfig, Rule
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.inputs.labels.names import read_class_names
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.kinds.raw.recogniser import only_for_compare
from dxonnx.kinds.registry import keys_of, kind_named, make_oracle, oracle_type
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.head_raw import among, head_of
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.base import Decoder
from dxonnx.setup.head_choice import Match, match_heads, precedence, suggestions, table_of
from dxonnx.setup.unchecked import unchecked_notes

# The keys of a [[models]] entry that only one kind of oracle reads.
_ENTRY_KEYS = {"masks": "masks", "output_range": "psnr", "output_channel_order": "psnr"}


@dataclass(frozen=True)
class Recorded:
    """How a run compared one head. A decoder is `None` for a model that has been replaced."""

    name: str | None
    rule: Rule
    min_margin: float
    class_names: Sequence[str]
    outputs: Sequence[str]  # the name of the head in each model, or "" for one that is absent
    decoders: Sequence[Json | None]

    @classmethod
    def of(cls, ensemble: Ensemble) -> "Recorded":
        rule = Rule(kind=ensemble.rule.kind, **asdict(ensemble.oracle))
        outputs = ["" if head.is_absent else head.decoder.outputs[0] for head in ensemble.heads]
        fields = [head.decoder.to_json() for head in ensemble.heads]
        return cls(ensemble.name, rule, ensemble.min_margin, ensemble.class_names, outputs, fields)


def assemble(
    config: Config, models: Sequence[Model], notes: list[str], *, reads_rest: bool = False
) -> list[Ensemble]:
    """An ensemble per head that all the models have. What was decided for the user is added to
    `notes`, as is each output that is left out, unless the caller `reads_rest` as they are."""
    if any(rule.kind == "raw" for rule in (config.oracle, *config.oracle.heads.values())):
        raise only_for_compare(models[0])
    matches = match_heads(models, config.oracle)
    squashed = [match for match in matches if match.is_squashed]
    rules = [_rule(config.oracle, match, len(matches) > 1) for match in matches]
    _check_every_key_is_used(config.oracle, rules)
    _check_entry_keys(models, rules)
    kept, failures = [], []
    for match, rule in zip(matches, rules, strict=True):
        heads = [output.name for output in match.outputs]
        try:
            kept.append((match, rule, _decoders(models, heads, rule, [None] * len(models), ())))
        except (ModelError, ConfigError) as error:
            # A lesser head that cannot be compared does not stop the audit of the others.
            if match.name in config.oracle.heads or (len(squashed) == 1 and match.is_squashed):
                raise
            failures.append(error)
            if not reads_rest:
                notes.append(f"Not checked: the output {match.name!r}. {str(error).rstrip('.')}.")
    if not kept:
        raise failures[0]
    ensembles, given, several = [], config.search.min_margin, len(kept) > 1
    for match, rule, decoders in kept:
        own = config.oracle.heads.get(match.name, Rule())
        is_chosen = config.oracle.for_head(match.name).kind is None
        strict = not several or own.class_names is not None
        ensembles.append(
            Ensemble(
                [Head(*pair) for pair in zip(models, decoders, strict=True)],
                rule,
                make_oracle(rule),
                make_oracle(rule).usual_margin if given is None else given,
                _class_names(rule, models, decoders, notes, strict, config.seeds.encoding),
                match.name if several else None,
                _best(match).reason if is_chosen else None,
                is_chosen and _is_doubtful(match, models),
            )
        )
        notes += _choice_notes(match, rule, several) if is_chosen else []
    if several:
        listing = ", ".join(f"{each.name!r} by {each.rule.kind}" for each in ensembles)
        notes.append(f"Each head is compared by itself: {listing}. [oracle.heads] changes that.")
    if not reads_rest:
        notes += unchecked_notes(models, matches)
    return ensembles


def reassemble(models: Sequence[Model], recorded: Sequence[Recorded]) -> list[Ensemble]:
    """A run's ensembles, with each file that is still the same read as the run read it."""
    ensembles = []
    for place, run in enumerate(recorded):
        heads = {at: name for at, name in enumerate(run.outputs) if name}
        for at, name in heads.items():
            if run.decoders[at] is None and name not in models[at].probed[0]:
                heads[at] = _renamed(models[at], name, recorded, place)
        present, kept = [models[at] for at in heads], [run.decoders[at] for at in heads]
        decoders = _decoders(present, [*heads.values()], run.rule, kept, run.class_names)
        read = {at: head_of(models[at], each) for at, each in zip(heads, decoders, strict=True)}
        participants = among(list(models), read)
        ensembles.append(
            Ensemble(
                participants,
                run.rule,
                make_oracle(run.rule),
                run.min_margin,
                run.class_names,
                run.name,
            )
        )
    return ensembles


def _renamed(model: Model, name: str, recorded: Sequence[Recorded], place: int) -> str:
    """The output that stands for a recorded one, in a file that has been replaced since."""
    kind = recorded[place].rule.kind
    if kind == "raw":
        alike, own = list(recorded), list(model.probed[0])
    else:
        alike = [each for each in recorded if each.rule.kind != "raw"]
        own = list(suggestions(model, None if alike[1:] else kind))
    is_plain = kind != "raw" and len(alike) == 1 and _has_main(model, own)
    if len(own) != len(alike) and not is_plain:
        raise ModelError(f"{model.file.path}: has no output {name!r}.")
    return own[alike.index(recorded[place])]


def _has_main(model: Model, heads: Sequence[str]) -> bool:
    return sum(bool(model.outputs[head].ending.squash) for head in heads) == 1


def _is_doubtful(match: Match, models: Sequence[Model]) -> bool:
    """Whether the first model's scores could as well be values or features. Exporters call a
    regressor's one number `logits` too."""
    if models[0].config.output_kind is not None or match.outputs[0].ending.squash:
        return False
    is_open = match.size == 1 or match.suggested[0].kind == "masks"
    return match.suggested[0].is_guess or (is_open and not match.outputs[0].is_label)


def _best(match: Match) -> Suggestion:
    """The most particular suggestion of any model. A softmax shows that classes exclude each
    other, which another model's sigmoids leave open."""
    pairs = list(zip(match.outputs, match.suggested, strict=True))
    pairs = [(o, s) for o, s in pairs if not (o.facts.may_be_sigmoids and s.is_guess)] or pairs
    if any(o.ending.squash == "softmax" and s.kind == "argmax" for o, s in pairs):
        pairs = [(o, s) for o, s in pairs if not o.is_sigmoid]
    return min((s for _, s in pairs), key=lambda each: precedence(each.kind))


def _rule(oracle: OracleConfig, match: Match, several: bool) -> Rule:
    """The user's rule for a head, completed from the graphs. Of `several` heads, each takes only
    the keys of `[oracle]` that suit it."""
    rule, best = oracle.for_head(match.name), _best(match)
    own = oracle.heads.get(match.name)
    if rule.kind is None:
        rule = rule.model_copy(update={"kind": best.kind})
    if rule.tolerance is None and rule.kind == best.kind:
        rule = rule.model_copy(update={"tolerance": best.tolerance})
    if several:
        inherited = rule.parameters().keys() - (own or Rule()).parameters().keys()
        rule = rule.model_copy(update=dict.fromkeys(inherited - keys_of(oracle_type(rule.kind))))
    make_oracle(rule, "[oracle]" if own is None else table_of(match.name))
    return rule


def _check_every_key_is_used(oracle: OracleConfig, rules: Sequence[Rule]) -> None:
    general = Rule(**oracle.model_dump(exclude={"heads"}))
    for key, value in general.parameters().items():
        if all(key not in keys_of(oracle_type(rule.kind)) for rule in rules):
            make_oracle(rules[0].model_copy(update={key: value}))  # which says whose key it is


def _check_entry_keys(models: Sequence[Model], rules: Sequence[Rule]) -> None:
    answers = {oracle_type(rule.kind).reads for rule in rules}
    for model in models:
        for key, kind in _ENTRY_KEYS.items():
            if getattr(model.config, key) is not None and oracle_type(kind).reads not in answers:
                raise ConfigError(
                    f'{model.file.path}: `{key}` is for kind = "{kind}", but its output is '
                    f"compared by {rules[0].kind}."
                )


def _choice_notes(match: Match, rule: Rule, several: bool) -> list[str]:
    """What the user should know of an oracle that the graphs chose."""
    best, table = _best(match), table_of(match.name)
    if several and match.is_guess:
        return [
            f"{match.name!r} is read as class scores. If it holds values, add {table} with "
            'kind = "distance" and a tolerance.'
        ]
    # A doubt about one model is settled by another whose graph shows the same kind plainly.
    is_settled = best.is_guess and not match.is_guess
    is_settled |= best.tolerance not in (None, rule.tolerance)
    if best.note is None or best.kind != rule.kind or is_settled:
        return []
    return [best.note.replace("[oracle]", table) if several else best.note]


def _decoders(
    models: Sequence[Model],
    heads: Sequence[str],
    rule: Rule,
    recorded: Sequence[Json | None],
    order: Sequence[str],
) -> list[Decoder]:
    recogniser = kind_named(rule.kind).recogniser
    decoders = [
        _restored(model, recogniser, data)
        if data is not None
        else recogniser.decoder(model, head, rule.kind or "")
        for model, head, data in zip(models, heads, recorded, strict=True)
    ]
    kept = [data is not None for data in recorded]
    decoders = recogniser.align(decoders, Lineup(models, kept, order))
    for model, decoder in zip(models, decoders, strict=True):
        if decoder.dtype != decoders[0].dtype:
            raise ModelError(
                f"{model.file.path} has {decoder.summary}, but {models[0].file.path} has "
                f"{decoders[0].summary}; {recogniser.remedy}"
            )
    return decoders


def _restored(model: Model, recogniser: Recogniser, data: Json) -> Decoder:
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
    rule: Rule,
    models: Sequence[Model],
    decoders: Sequence[Decoder],
    notes: list[str],
    strict: bool,
    encoding: str | None,
) -> tuple[str, ...]:
    """Those of the user's file, or else those that a model carries."""
    named = [pair for pair in zip(models, decoders, strict=True) if pair[1].class_names]
    named.sort(key=lambda pair: pair[0].config.class_map is not None)
    carried = named[0][1].class_names if named else ()
    width = max(decoder.width for decoder in decoders)  # 0 if no graph shows it
    names = read_class_names(rule.class_names, width, encoding) if rule.class_names else ()
    if names and width and len(names) != width:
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
