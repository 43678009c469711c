"""What a valid input is, for each kind of seed."""

from collections.abc import Sequence
from typing import Any

from dxonnx.core.config import Config, FeaturesConfig, ModelConfig, did_you_mean
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import Space
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.base.distortion import Distortion
from dxonnx.inputs.base.everyday import EverydayChange, Slicer
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.old_constraints import CONSTRAINTS
from dxonnx.inputs.old_domains import DOMAINS
from dxonnx.inputs.old_encoders import ENCODER_BUILDERS
from dxonnx.inputs.old_everyday import EVERYDAY_CHANGES, SLICERS
from dxonnx.inputs.old_setups import INPUT_SETUPS
from dxonnx.inputs.old_views import INPUT_VIEWS
from dxonnx.inputs.table.column_names import needs_seeds
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.inputs.text.space import TextSpace
from dxonnx.portable.arrays import for_type
from dxonnx.portable.encoders.base import Encoder
from dxonnx.store.survival import WEAR

SPACES: dict[str, type[Space]] = {
    "image": ImageSpace,
    "table": TableSpace,
    "tensor": TensorSpace,
    "multi-array": ArraysSpace,
    "text": TextSpace,
}


def make_encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: Space) -> Encoder:
    """It feeds a state only where the seeds hold one."""
    arrays = space.places if isinstance(space, ArraysSpace) else ()
    fed = [spec for spec in inputs if spec.name in arrays or needs_seeds(config, spec)]
    return for_type(ENCODER_BUILDERS, space)(config, fed, space)


def make_constraint(text: str, domain: Domain) -> Constraint:
    spec = Spec(text)
    if spec.name not in CONSTRAINTS:
        raise spec.error(
            f"{spec.name!r} is not one of {', '.join(CONSTRAINTS)}."
            + did_you_mean(spec.name, CONSTRAINTS)
        )
    suitable = [n for n, each in CONSTRAINTS.items() if isinstance(domain.space, each.applies_to)]
    if spec.name not in suitable:
        kind = domain.space.kind
        raise spec.error(f"it does not apply to {kind} seeds; use {' or '.join(suitable)}")
    constraint = CONSTRAINTS[spec.name](spec, domain)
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
    return for_type(DOMAINS, space)(space, rules)


def everyday_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    return for_type(EVERYDAY_CHANGES, domain.space)(domain, seeds)


def slicer_for(domain: Domain, seeds: Seeds) -> Slicer:
    return for_type(SLICERS, domain.space)(domain, seeds)


def input_setup(space: Space) -> InputSetup[Any]:
    return for_type(INPUT_SETUPS, space)(space)


def input_view(space: Space) -> InputView[Any]:
    return for_type(INPUT_VIEWS, space)(space)


def wear_for(space: Space) -> Distortion | None:
    """`None` where survival is not measured."""
    return for_type(WEAR, space)(space)
