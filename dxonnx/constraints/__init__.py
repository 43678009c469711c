"""The changes that a search may make to a seed."""

from dxonnx.config import Config, did_you_mean
from dxonnx.constraints.base import Change, Constraint, NumericConstraint, Push, per_input, total
from dxonnx.constraints.blackout import Blackout
from dxonnx.constraints.blur import Blur
from dxonnx.constraints.contrast import Contrast
from dxonnx.constraints.domain import Domain, make_domain
from dxonnx.constraints.features import Features
from dxonnx.constraints.jpeg import Jpeg
from dxonnx.constraints.light import Light
from dxonnx.constraints.linf import Linf
from dxonnx.constraints.noise import Noise
from dxonnx.constraints.occlusion import Occlusion
from dxonnx.constraints.region import Region
from dxonnx.constraints.rotate import Rotate
from dxonnx.constraints.shift import Shift
from dxonnx.constraints.spec import Spec
from dxonnx.constraints.text import Style, TextConstraint, Typo
from dxonnx.constraints.transform import Transform
from dxonnx.constraints.zoom import Zoom
from dxonnx.spaces import Space

__all__ = [
    "CONSTRAINTS",
    "Change",
    "Constraint",
    "Domain",
    "Features",
    "NumericConstraint",
    "Push",
    "Region",
    "TextConstraint",
    "Transform",
    "make_constraint",
    "make_constraints",
    "make_domain",
    "per_input",
    "total",
]

CONSTRAINTS: dict[str, type[Constraint]] = {
    "light": Light,
    "occlusion": Occlusion,
    "blackout": Blackout,
    "linf": Linf,
    "features": Features,
    "contrast": Contrast,
    "blur": Blur,
    "rotate": Rotate,
    "shift": Shift,
    "zoom": Zoom,
    "typo": Typo,
    "style": Style,
    "jpeg": Jpeg,
    "noise": Noise,
}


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
