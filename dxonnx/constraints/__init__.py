"""The changes that a search may make to a seed."""

from dxonnx.config import did_you_mean
from dxonnx.constraints.base import Change, Constraint, Push, per_input, total
from dxonnx.constraints.blackout import Blackout
from dxonnx.constraints.blur import Blur
from dxonnx.constraints.contrast import Contrast
from dxonnx.constraints.domain import Domain
from dxonnx.constraints.features import Features
from dxonnx.constraints.light import Light
from dxonnx.constraints.linf import Linf
from dxonnx.constraints.occlusion import Occlusion
from dxonnx.constraints.region import Region
from dxonnx.constraints.rotate import Rotate
from dxonnx.constraints.shift import Shift
from dxonnx.constraints.spec import Spec
from dxonnx.constraints.transform import Transform
from dxonnx.constraints.zoom import Zoom

__all__ = [
    "CONSTRAINTS",
    "DEFAULT_CONSTRAINTS",
    "Change",
    "Constraint",
    "Domain",
    "Features",
    "Push",
    "Region",
    "Transform",
    "make_constraint",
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
}

DEFAULT_CONSTRAINTS = {
    "image": ("light", "occlusion", "blackout", "linf"),
    "table": ("features",),
    "tensor": ("linf",),
}


def make_constraint(text: str, domain: Domain) -> Constraint:
    spec = Spec(text)
    if spec.name not in CONSTRAINTS:
        raise spec.error(
            f"{spec.name!r} is not one of {', '.join(CONSTRAINTS)}."
            + did_you_mean(spec.name, CONSTRAINTS)
        )
    kind = domain.space.kind
    if kind not in CONSTRAINTS[spec.name].kinds:
        suitable = " or ".join(name for name, each in CONSTRAINTS.items() if kind in each.kinds)
        raise spec.error(f"it does not apply to {kind} seeds; use {suitable}")
    constraint = CONSTRAINTS[spec.name](spec, domain)
    spec.refuse_unknown_keys()
    return constraint
