"""The kinds of input, and the way from a space to each part of its kind."""

from collections.abc import Sequence
from typing import Any

from dxonnx.core.config import Config, FeaturesConfig, ModelConfig, did_you_mean
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import Space
from dxonnx.inputs.arrays.kind import ARRAYS
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.audio.kind import AUDIO
from dxonnx.inputs.base.distortion import Distortion
from dxonnx.inputs.base.everyday import EverydayChange, Slicer
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.image.kind import IMAGE
from dxonnx.inputs.table.column_names import needs_seeds
from dxonnx.inputs.table.kind import TABLE
from dxonnx.inputs.tensor.kind import TENSOR
from dxonnx.inputs.text.kind import TEXT
from dxonnx.portable.encoders.base import Encoder

# By the `kind` of their space.
INPUTS: dict[str, InputKind] = {
    "image": IMAGE,
    "audio": AUDIO,
    "table": TABLE,
    "tensor": TENSOR,
    "multi-array": ARRAYS,
    "text": TEXT,
}


def encoder_types() -> dict[str, type[Encoder]]:
    return {each.name: each for kind in INPUTS.values() for each in kind.encoders}


def constraint_types() -> dict[str, type[Constraint]]:
    """Where kinds share a name, the first has it here."""
    found: dict[str, type[Constraint]] = {}
    for kind in INPUTS.values():
        found |= {name: each for name, each in kind.constraints.items() if name not in found}
    return found


def make_encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: Space) -> Encoder:
    """It feeds a state only where the seeds hold one."""
    arrays = space.places if isinstance(space, ArraysSpace) else ()
    fed = [spec for spec in inputs if spec.name in arrays or needs_seeds(config, spec)]
    return INPUTS[space.kind].encoder(config, fed, space)


def make_constraint(text: str, domain: Domain) -> Constraint:
    spec, kind, known = Spec(text), domain.space.kind, constraint_types()
    if spec.name not in known:
        raise spec.error(
            f"{spec.name!r} is not one of {', '.join(known)}." + did_you_mean(spec.name, known)
        )
    suitable = INPUTS[kind].constraints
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
