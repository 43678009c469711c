"""Build the ensembles of a run again, from its record of how each head was read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

from pydantic import TypeAdapter

from dxonnx.core.config import Rule
from dxonnx.core.errors import ModelError
from dxonnx.kinds.base.recogniser import Lineup, Recogniser
from dxonnx.kinds.registry import kind_named, make_oracle
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head_raw import among, head_of
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.base import Decoder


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


def reassemble(models: Sequence[Model], recorded: Sequence[Recorded]) -> list[Ensemble]:
    """A run's ensembles, with each file that is still the same read as the run read it."""
    ensembles = []
    for place, run in enumerate(recorded):
        heads = {at: name for at, name in enumerate(run.outputs) if name}
        for at, name in heads.items():
            if run.decoders[at] is None and name not in models[at].probed[0]:
                heads[at] = _renamed(models[at], name, recorded, place)
        present, kept = [models[at] for at in heads], [run.decoders[at] for at in heads]
        decoders = decoders_for(present, [*heads.values()], run.rule, kept, run.class_names)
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
    from dxonnx.setup.head_choice import suggestions  # which loads other kinds of answer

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


def decoders_for(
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


@cache
def _adapter(decoder_type: type[Decoder]) -> TypeAdapter[Decoder]:
    return TypeAdapter(decoder_type)


def _restored(model: Model, recogniser: Recogniser, data: Json) -> Decoder:
    try:
        decoder = _adapter(recogniser.decoder_type).validate_python(data)
        recogniser.check(model, decoder)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError(
            f"{model.file.path}: the run's record of how to read its output does not fit it, so "
            "run.json is damaged."
        ) from None
    return decoder
