"""The kinds of input, and the way from a space to each part of its kind."""

from collections.abc import Sequence
from typing import Any

from dxonnx.core.config import Config, FeaturesConfig, ModelConfig, did_you_mean
from dxonnx.core.layout import InputSpec
from dxonnx.core.registry import Registry
from dxonnx.core.space import Space
from dxonnx.inputs.base.distortion import Distortion
from dxonnx.inputs.base.everyday import EverydayChange, Slicer
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.table.column_names import needs_seeds
from dxonnx.portable.encoders.base import Encoder

# By the `kind` of their space.
INPUTS: Registry[InputKind] = Registry(
    {
        "image": "dxonnx.inputs.image.kind:IMAGE",
        "audio": "dxonnx.inputs.audio.kind:AUDIO",
        "table": "dxonnx.inputs.table.kind:TABLE",
        "tensor": "dxonnx.inputs.tensor.kind:TENSOR",
        "multi-array": "dxonnx.inputs.arrays.kind:ARRAYS",
        "text": "dxonnx.inputs.text.kind:TEXT",
    }
)


def encoder_type(name: object) -> type[Encoder] | None:
    known = (each for kind in INPUTS.loaded_first() for each in kind.encoders)
    return next((each for each in known if each.name == name), None)


def constraint_types() -> dict[str, type[Constraint]]:
    """Where kinds share a name, the first has it here."""
    found: dict[str, type[Constraint]] = {}
    for kind in INPUTS.values():
        found |= {name: each for name, each in kind.constraints.items() if name not in found}
    return found


def make_encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: Space) -> Encoder:
    """It feeds a state only where the seeds hold one."""
    kind = INPUTS[space.kind]
    fed = [spec for spec in inputs if kind.holds(space, spec.name) or needs_seeds(config, spec)]
    return kind.encoder(config, fed, space)


def make_constraint(text: str, domain: Domain) -> Constraint:
    spec, kind = Spec(text), domain.space.kind
    suitable = INPUTS[kind].constraints
    if spec.name not in suitable and spec.name not in (known := constraint_types()):
        raise spec.error(
            f"{spec.name!r} is not one of {', '.join(known)}." + did_you_mean(spec.name, known)
        )
    if spec.name not in suitable:
        raise spec.error(f"it does not apply to {kind} seeds; use {' or '.join(suitable)}")
    constraint = suitable[spec.name](spec, domain)
    spec.refuse_unknown_keys()
    return constraint


def make_constraints(config: Config, space: Space) -> list[Constraint]:
    """The constraints of a search."""
    domain = make_domain(space, config.features)
    specs = dict.fromkeys(config.search.constraints or space.default_constraints)
    constraints = [make_constraint(spec, domain) for spec in specs]
    for constraint in constraints:
        constraint.check_searchable()
    return constraints


def make_domain(space: Space, rules: FeaturesConfig | None = None) -> Domain:
    return INPUTS[space.kind].domain(space, rules)


def everyday_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    return INPUTS[domain.space.kind].everyday(domain, seeds)


def slicer_for(domain: Domain, seeds: Seeds) -> Slicer:
    return INPUTS[domain.space.kind].slicer(domain, seeds)


def distortion_for(space: Space) -> Distortion | None:
    """`None` where survival is not measured."""
    return INPUTS[space.kind].distortion(space)


def input_setup(space: Space) -> InputSetup[Any]:
    return INPUTS[space.kind].setup(space, make_encoder)


def input_view(space: Space) -> InputView[Any]:
    return INPUTS[space.kind].view(space)
