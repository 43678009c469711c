"""What a model declares of its inputs and outputs, and whether two models declare the same."""

from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.core.config import ModelConfig
from dxonnx.model.stated.entry import Ports

_Shape = tuple[int | None, ...]


def ports_of(file: Backend, entry: ModelConfig) -> Ports:
    inputs = read_interface(file, entry).inputs
    main = next(port for port in file.inputs if port.name == inputs[0].name)
    outputs = {port.name: port.sides for port in file.outputs}
    return Ports(inputs, outputs, None if main.quantisation == (1, 0) else main.quantisation)


def takes_the_same(first: Ports, second: Ports) -> bool:
    """Converters rename inputs, fix or open axes and change the precision."""
    one, other = first.inputs[0], second.inputs[0]
    is_alike = first.takes_reals == second.takes_reals and (
        first.takes_reals or one.dtype == other.dtype or one.dtype.kind == other.dtype.kind == "i"
    )
    return is_alike and _fits(one.shape, other.shape)


def gives_the_same(first: Ports, second: Ports) -> bool:
    shapes = list(first.outputs.values()), list(second.outputs.values())
    if first.outputs.keys() == second.outputs.keys():
        shapes = shapes[0], [second.outputs[name] for name in first.outputs]
    return len(shapes[0]) == len(shapes[1]) and all(map(_fits, *shapes))


def _fits(first: _Shape, second: _Shape) -> bool:
    if not first or not second:
        return True
    sides = list(zip(first, second, strict=False))[len(first) > 1 :]  # the batch may be any
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in sides)
