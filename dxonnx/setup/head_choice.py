"""Find the heads of each model, and match them across models."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dxonnx.core.config import OracleConfig, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.text.per_token import refuse_answers_per_token
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.embeddings.recogniser import sign_of_embedding
from dxonnx.kinds.registry import kind_named, oracle_type, recognisers
from dxonnx.model.counterparts import in_order_of
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output, no_oracle


@dataclass(frozen=True)
class Match:
    """One head of all the models. The lists have an entry per model."""

    outputs: list[Output]
    suggested: list[Suggestion]

    @property
    def name(self) -> str:
        return self.outputs[0].name

    @property
    def is_squashed(self) -> bool:
        """Whether a softmax or a sigmoid shows it to be what the models are for."""
        return any(output.ending.squash for output in self.outputs)

    @property
    def is_guess(self) -> bool:
        return all(each.is_guess for each in self.suggested)

    @property
    def size(self) -> int:
        return math.prod(self.outputs[0].shape)


def suggestions(model: Model, kind: str | None = None) -> dict[str, Suggestion]:
    """A model's heads, each with its oracle: `kind`, or else the one that its graph suggests.

    Those that end in a softmax or a sigmoid come first.
    """
    found = _from_graph(model) if kind is None else _of_kind(model, kind)
    heads = [head for head in model.outputs if head in found]
    return {h: found[h] for h in sorted(heads, key=lambda h: not model.outputs[h].ending.squash)}


def precedence(kind: str) -> int:
    """Lower for an oracle that takes more particular signs in a graph."""
    return list(recognisers()).index(oracle_type(kind).reads)


def _from_graph(model: Model) -> dict[str, Suggestion]:
    refuse_answers_per_token(model)
    found: dict[str, Suggestion] = {}
    claimed: set[str] = set()
    refusal = None
    for recogniser in recognisers().values():
        if claimed and claimed >= model.outputs.keys():
            break
        try:
            suggested = recogniser.suggest(model)
        except NoOracleError as error:
            refusal, suggested = refusal or error, {}
        for head, suggestion in suggested.items():
            if head not in claimed:
                found[head] = suggestion
                claimed |= {head, *suggestion.claims}
    if not found:
        raise refusal or no_oracle(list(model.outputs.values()), model.file.path)
    return found


def _of_kind(model: Model, kind: str) -> dict[str, Suggestion]:
    """Of several heads, those that the graph shows to be something else are not read as `kind`."""
    heads, shown = kind_named(kind).recogniser.heads(model), {}
    with suppress(NoOracleError, ConfigError):
        shown = _from_graph(model)
    ranks = {head: precedence(each.kind) - precedence(kind) for head, each in shown.items()}
    return {
        head: Suggestion(
            kind,
            "it was asked for",
            claims=shown[head].claims if ranks.get(head) == 0 else (),
            tolerance=shown[head].tolerance if ranks.get(head) == 0 else None,
            is_guess=ranks.get(head) == 0 and shown[head].is_guess,
        )
        for head in [head for head in heads if ranks.get(head, 0) >= 0] or heads
    }


def match_heads(models: Sequence[Model], oracle: OracleConfig) -> list[Match]:
    """The heads to compare. One that could be misread is left out, unless the config names it."""
    found = _of_each(models, oracle)
    matches = [
        Match(
            [model.outputs[head] for model, head in zip(models, heads, strict=True)],
            [own[head] for own, head in zip(found, heads, strict=True)],
        )
        for heads in _pair(models, [list(each) for each in found])
    ]
    for name in oracle.heads.keys() - {match.name for match in matches}:
        if name in models[0].outputs:
            lacking = next((m for m in models if name not in m.outputs), models[-1])
            raise ConfigError(f"{table_of(name)}: {lacking.file.path} has no output to match it.")
        raise ConfigError(
            f"{table_of(name)}: {models[0].file.path} has no output {name!r}; its outputs are "
            f"{', '.join(map(repr, models[0].outputs))}.{did_you_mean(name, models[0].outputs)}"
        )
    return [m for m in matches if m.name in oracle.heads or not _is_outranked(m, matches, oracle)]


def _of_each(models: Sequence[Model], oracle: OracleConfig) -> list[dict[str, Suggestion]]:
    """A broken copy, whose values show no kind of answer, is read as the other models are."""
    found, refusals = {}, {}
    for at, model in enumerate(models):
        try:
            found[at] = _with_named(model, oracle)
        except NoOracleError as error:
            refusals[at] = error
    shown = [each for own in found.values() for each in own.values()]
    for at, refusal in refusals.items():
        if len({each.kind for each in shown}) == 1:
            with suppress(NoOracleError):
                found[at] = dict.fromkeys(suggestions(models[at], shown[0].kind), shown[0])
        if at not in found:
            raise refusal
    return [found[at] for at in range(len(models))]


def _with_named(model: Model, oracle: OracleConfig) -> dict[str, Suggestion]:
    """The heads that the graph suggests, and any other output that `[oracle.heads]` names."""
    named = [name for name in oracle.heads if name in model.outputs]
    try:
        found = suggestions(model, oracle.kind)
    except NoOracleError:
        if not named:
            raise
        found = {}
    for name in named:
        kind = oracle.for_head(name).kind
        if kind is None and name not in found and sign_of_embedding(model.outputs[name], model):
            kind = "cosine"
        if kind is not None:
            oracle_type(kind, table_of(name))
            found[name] = Suggestion(kind, "it was asked for")
        elif name not in found:
            raise ConfigError(f"{table_of(name)} needs a kind: the graph does not show one.")
    return found


def _is_outranked(match: Match, matches: Sequence[Match], oracle: OracleConfig) -> bool:
    """Raw numbers are class scores if the models offer nothing likelier. Beside a head that is
    plainly classes they are as likely to be values, and so is a single number beside a row."""
    if not match.is_guess:
        return False
    # Naming a head adds it, so only what the graph shows of it can put another head aside.
    others = [
        m for m in matches if m is not match and (m.is_squashed or m.name not in oracle.heads)
    ]
    if match.size == 1 and any(each.size > 1 and each.name not in oracle.heads for each in others):
        return True
    rank = precedence(match.suggested[0].kind)
    return any(
        not each.is_guess and (each.is_squashed or precedence(each.suggested[0].kind) == rank)
        for each in others
    )


def _pair(models: Sequence[Model], heads: list[list[str]]) -> list[list[str]]:
    """For each head, its name in each model: matched by name, or else by size and in order."""
    shared = [head for head in heads[0] if all(head in own for own in heads)]
    rest = [
        [m.outputs[h] for h in own if h not in shared] for m, own in zip(models, heads, strict=True)
    ]
    if len({tuple(sorted(output.shape for output in own)) for own in rest}) == 1:
        rest = [sorted(own, key=lambda output: output.shape) for own in rest]
    elif len(set(map(len, rest))) > 1:
        rest = [[output for output in own if output.ending.squash] or own for own in rest]
        if any(len(own) != 1 for own in rest):
            if not shared:
                raise _ambiguity(*max(zip(models, rest, strict=True), key=lambda p: len(p[1])))
            rest = [[] for _ in rest]
    names = [[output.name for output in own] for own in rest]
    names[1:] = [
        in_order_of(models[0], names[0], model, own)
        for model, own in zip(models[1:], names[1:], strict=True)
    ]
    others = {each[0]: list(each) for each in zip(*names, strict=True)}
    pairs = {head: [head] * len(heads) for head in shared} | others
    return [pairs[head] for head in heads[0] if head in pairs]


def _ambiguity(model: Model, outputs: list[Output]) -> ConfigError:
    return ConfigError(
        f"{model.file.path}: has several outputs that could be its scores "
        f"({', '.join(repr(each.name) for each in outputs)}), and the other models have none of "
        f'these names. Choose one in its [[models]] entry, such as output = "{outputs[0].name}".'
    )


def table_of(head: str) -> str:
    """The heading of a head's table in a config file."""
    is_bare = head.isascii() and head.replace("_", "a").replace("-", "a").isalnum()
    escaped = head.replace("\\", "\\\\").replace('"', '\\"')
    return f"[oracle.heads.{head}]" if is_bare else f'[oracle.heads."{escaped}"]'
