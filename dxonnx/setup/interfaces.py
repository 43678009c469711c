"""What a model declares of its inputs and outputs, and whether two models declare the same."""

from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.core.config import Layout, ModelConfig
from dxonnx.model.counterparts import channel_moves
from dxonnx.model.stated.entry import Ports

_Shape = tuple[int | None, ...]


def ports_of(file: Backend, entry: ModelConfig) -> Ports:
    inputs = read_interface(file, entry).inputs
    main = next(port for port in file.inputs if port.name == inputs[0].name)
    outputs = {port.name: port.sides for port in file.outputs}
    quantisation = None if main.quantisation == (1, 0) else main.quantisation
    return Ports(inputs, outputs, quantisation, file.is_onnx, file.metadata)


def takes_the_same(first: Ports, second: Ports) -> bool:
    """Converters rename inputs, fix or open axes and change the precision."""
    one, other = first.inputs[0], second.inputs[0]
    is_alike = first.takes_reals == second.takes_reals and (
        first.takes_reals or one.dtype == other.dtype or one.dtype.kind == other.dtype.kind == "i"
    )
    return is_alike and (_fits(one.shape, other.shape) or moved_layout(first, second) is not None)


def moved_layout(first: Ports, second: Ports) -> Layout | None:
    """The second's layout, if its input is the first's with the channels at the other end, as
    converters to another format make it."""
    one, other = first.inputs[0].shape, second.inputs[0].shape
    if (first.is_onnx and second.is_onnx) or _fits(one, other) or len(one) < 3:
        return None
    if _fits((one[0], *one[2:], one[1]), other):
        return "nhwc"
    return "nchw" if _fits((one[0], one[-1], *one[1:-1]), other) else None


def gives_the_same(first: Ports, second: Ports) -> bool:
    shapes = list(first.outputs.values()), list(second.outputs.values())
    if first.outputs.keys() == second.outputs.keys():
        shapes = shapes[0], [second.outputs[name] for name in first.outputs]
    if len(shapes[0]) != len(shapes[1]):
        return False
    if first.is_onnx and second.is_onnx:
        return all(map(_fits, *shapes))
    # Another format may have them in any order, and with their channels moved.
    free = shapes[1]
    for shape in shapes[0]:
        forms = [shape, *(tuple(shape[at] for at in axes) for axes in channel_moves(len(shape)))]
        if (match := next((o for o in free if any(_fits(f, o) for f in forms)), None)) is None:
            return False
        free.remove(match)
    return True


def _fits(first: _Shape, second: _Shape) -> bool:
    if not first or not second:
        return True
    sides = list(zip(first, second, strict=False))[len(first) > 1 :]  # the batch may be any
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in sides)
