"""`light:max=64`: one shift added to every pixel."""

from dxonnx.inputs.constraints.base import per_input
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array


class Light(Transform):
    summary = "The whole image made brighter or darker"
    unit = "grey levels"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        if self.space.is_8bit:
            self.limit = steps = spec.whole("max", 64, most=255)
        else:
            self.limit, steps = spec.number("max", domain.span * 64 / 255), 64
        self.grid = even_grid(self.limit, steps)

    def apply(self, images: Array, settings: Array) -> Array:
        return images + per_input(settings, images)

    def permits(self, point: Array) -> bool:
        """Half a grey level would round some pixels up and others down."""
        return not (self.space.is_8bit and (point % 1).any())

    def describe(self, setting: Array) -> str:
        return f"brightness {setting[0]:+g}"
