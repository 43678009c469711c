"""The open axes of a model's inputs, and the inputs that say how much of an axis is filled."""

import re

from dxonnx.audit.compare.calls.caller import Caller
from dxonnx.core.layout import InputSpec, is_mask
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Tensors

_LENGTH = re.compile(r"length|(^|_)lens?$", re.IGNORECASE)


def main_input(caller: Caller, feed: Tensors) -> InputSpec:
    """The largest that the seeds feed. A mask can be as large, but comes later."""
    return max(caller.fed, key=lambda spec: (not spec.is_state, feed[spec.name].size))


def sides_of(caller: Caller, feed: Tensors) -> dict[int, bool]:
    """The main input's axes of space or time, and whether each is open."""
    spec, steps = main_input(caller, feed), caller.encoder.steps
    shape, first = feed[spec.name].shape, int(caller.encoder.batched)
    axes = [axis for axis in range(first, len(spec.shape)) if shape[axis] > 1]
    if isinstance(caller.space, TableSpace):  # its columns are no length, even if left open
        return {}
    if caller.encoder.is_ragged and caller.space.kind == "text":
        return {len(shape) - 1: True}
    if isinstance(caller.space, ImageSpace) and len(axes) == 3:
        axes = axes[1:] if steps.get("channels_first") else axes[:2]
    return {axis: spec.shape[axis] is None for axis in axes}


def sharing(caller: Caller, feed: Tensors, axis: int) -> dict[str, int]:
    """Where each input has this axis of the main one: by its name, or else by its length."""
    main = main_input(caller, feed)
    side, name = feed[main.name].shape[axis], "".join(caller.axis_names[main.name][axis:][:1])
    found = {main.name: axis}
    for spec in (*caller.fed, *caller.held):
        names, shape = caller.axis_names.get(spec.name, ()), feed[spec.name].shape
        first = int(caller.encoder.batched)
        fitting = [
            at for at in range(first, len(spec.shape)) if not spec.shape[at] and shape[at] == side
        ]
        if len(named := [at for at in fitting if name and names[at : at + 1] == (name,)]) == 1:
            fitting = named
        if fitting and spec.name != main.name and not spec.is_state:
            # Of a square mask's two sides, the one that has this place among the main input's.
            place = [at for at in sides_of(caller, feed) if feed[main.name].shape[at] == side]
            found[spec.name] = fitting[min(place.index(axis), len(fitting) - 1)]
    return found


def masks(caller: Caller) -> list[str]:
    return [spec.name for spec in (*caller.fed, *caller.held) if is_mask(spec.name)]


def lengths(caller: Caller) -> list[str]:
    """The inputs that count the filled places of a sequence."""
    counts = (spec for spec in (*caller.fed, *caller.held) if spec.shape[1:] in ((), (1,)))
    return [spec.name for spec in counts if _LENGTH.search(str(spec.name))]
