"""The kinds of answer, and the way from an oracle to each part of its kind."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any

from dxonnx.core.config import Rule, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.core.records.findings import Continuation
from dxonnx.core.registry import Registry
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.labels.truth import Labels
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.base.objective import Objective
from dxonnx.kinds.base.recogniser import Recogniser
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.kinds.base.target import Target
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.base import Oracle

# By `kind` under [oracle]. Where several recognise one output, the last has its way, so a new kind
# comes before those that would take anything.
KINDS: Registry[AnswerKind] = Registry(
    {
        "raw": "dxonnx.kinds.raw.kind:RAW",
        "argmax": "dxonnx.kinds.classes.kind:ARGMAX",
        "argmin": "dxonnx.kinds.classes.kind:ARGMIN",
        "cosine": "dxonnx.kinds.embeddings.kind:COSINE",
        "labels": "dxonnx.kinds.labels.kind:LABELS",
        "masks": "dxonnx.kinds.masks.kind:MASKS",
        "psnr": "dxonnx.kinds.pictures.kind:PSNR",
        "distance": "dxonnx.kinds.values.kind:DISTANCE",
        "steering": "dxonnx.kinds.values.kind:STEERING",
        "boxes": "dxonnx.kinds.boxes.kind:BOXES",
        "tokens": "dxonnx.kinds.tokens.kind:TOKENS",
        "tags": "dxonnx.kinds.tags.kind:TAGS",
        "span": "dxonnx.kinds.tags.kind:SPAN",
        "frames": "dxonnx.kinds.frames.kind:FRAMES",
        "transcript": "dxonnx.kinds.transcripts.kind:TRANSCRIPT",
    }
)


def kind_named(kind: str | None, table: str = "[oracle]") -> AnswerKind:
    """`table` is where the name stands in a config file, for messages."""
    if kind is None or kind not in KINDS:
        raise ConfigError(
            f"{table} kind {kind!r} is not one of {', '.join(sorted(KINDS))}."
            + did_you_mean(kind or "", KINDS)
        )
    return KINDS[kind]


def kind_of(oracle: Oracle) -> AnswerKind:
    return next(kind for kind in KINDS.loaded_first() if kind.oracle is type(oracle))


def recognisers() -> dict[str, Recogniser]:
    """By the answer that they find, in order of precedence."""
    return {kind.oracle.reads: kind.recogniser for kind in reversed([*KINDS.values()])}


def recogniser_of(answer: object) -> Recogniser | None:
    return next((k.recogniser for k in KINDS.loaded_first() if k.oracle.reads == answer), None)


def oracle_type(kind: str | None, table: str = "[oracle]") -> type[Oracle]:
    return kind_named(kind, table).oracle


def make_oracle(rule: Rule, table: str = "[oracle]") -> Oracle:
    oracle, given = oracle_type(rule.kind, table), rule.parameters()
    for key in given.keys() - keys_of(oracle):
        suitable = " or ".join(
            f'"{name}"' for name in sorted(KINDS) if key in keys_of(KINDS[name].oracle)
        )
        raise ConfigError(
            f"{table} {key} has no meaning for kind {rule.kind!r}; it is for kind = {suitable}"
        )
    for each in fields(oracle):
        if each.default is MISSING and each.name not in given:
            raise ConfigError(
                f"{table} kind {rule.kind!r} needs a {each.name}, in the units of the output"
            )
    made = oracle(**given)
    if made.fault:
        raise ConfigError(f"{table} {made.fault}")
    return made


def keys_of(oracle: type[Oracle]) -> set[str]:
    return {each.name for each in fields(oracle)}


def presenter_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Presenter[Any]:
    return kind_of(oracle).wording(oracle, class_names)


def answer_view(presenter: Presenter[Any], inputs: InputView[Any]) -> AnswerView:
    return kind_of(presenter.oracle).view(presenter, inputs)


def objective_for(oracle: Oracle) -> Objective[Any]:
    return kind_of(oracle).objective(oracle)


def continuations_of(
    oracle: Oracle, heads: Sequence[Head], inputs: Array
) -> Sequence[list[Continuation] | None]:
    """For each input, what each head writes after it, if they are generators."""
    write = kind_of(oracle).continuations
    return write(oracle, heads, inputs) if write else [None] * len(inputs)


def answer_setup(ensemble: Ensemble) -> AnswerSetup[Any]:
    return kind_of(ensemble.oracle).setup(ensemble)


def target_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Target[Any]:
    """The kind must have one."""
    target = kind_of(oracle).target
    assert target is not None
    return target(oracle, class_names)


def true_labels(seeds: Seeds, answer: str, class_names: Sequence[str], width: int) -> Labels | None:
    """Raises SeedError for labels that cannot be answers of this kind. May add to `seeds.notes`."""
    if seeds.labels is None:
        return None
    for kind in KINDS.values():
        if kind.oracle.reads == answer and kind.labels:
            return kind.labels(seeds, class_names, width)
    if seeds.labels_path is not None:
        seeds.notes.append(f"The labels are not used: they cannot be compared with {answer}.")
    return None
