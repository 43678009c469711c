"""Decide which heads of some models are compared, and by which oracles."""

from collections.abc import Sequence

from dxonnx.core.config import Config, OracleConfig, Rule
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.inputs.labels.names import read_class_names
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.raw.recogniser import only_for_compare
from dxonnx.kinds.registry import keys_of, make_oracle, oracle_type
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.decoders.base import Decoder
from dxonnx.setup.head_choice import Match, match_heads, precedence, table_of
from dxonnx.setup.reassembly import decoders_for
from dxonnx.setup.unchecked import unchecked_notes

# The keys of a [[models]] entry that only one kind of oracle reads.
_ENTRY_KEYS = {"masks": "masks", "output_range": "psnr", "output_channel_order": "psnr"}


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
            kept.append((match, rule, decoders_for(models, heads, rule, [None] * len(models), ())))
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
