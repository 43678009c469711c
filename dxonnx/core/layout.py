"""Work out from a graph's declared input shape how it wants its values arranged."""

import math
from dataclasses import dataclass

from dxonnx.portable.arrays import Shape
from dxonnx.portable.specs import Declared as Declared
from dxonnx.portable.specs import InputSpec as InputSpec
from dxonnx.portable.specs import is_mask as is_mask


@dataclass(frozen=True)
class ImageAxes:
    """The image that a model takes. `None` is a dynamic axis."""

    height: int | None
    width: int | None
    channels: int | None
    channels_first: bool
    batched: bool = True
    channel_axis: bool = True

    def sample_shape(self, height: int, width: int, channels: int) -> Shape:
        if not self.channel_axis:
            return (height, width)
        return (channels, height, width) if self.channels_first else (height, width, channels)


def show_shape(shape: Declared) -> str:
    return "[" + ", ".join("?" if side is None else str(side) for side in shape) + "]"


def listing(names: list[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:8])
    return shown + (f" and {len(names) - 8} more" if names[8:] else "")


def matches(declared: Declared, shape: Shape) -> bool:
    return len(declared) == len(shape) and all(
        wanted in (None, side) for wanted, side in zip(declared, shape, strict=True)
    )


def squeezed(shape: Declared) -> Declared:
    return tuple(side for side in shape if side != 1)


def values_per_input(declared: Declared) -> int | None:
    """How many values make one input, where the graph says."""
    sides = declared[1:] or declared
    return math.prod(filter(None, sides)) if sides and None not in sides else None


def image_axes(declared: Declared, layout: str | None, seen: Shape = ()) -> ImageAxes | None:
    """The image in `declared`, or `None` if it is not one. `seen` is the seeds' shape, if known."""
    if layout == "flat":
        return None
    if len(declared) == 2 and declared == seen[:2] and declared[0] != 1:
        return ImageAxes(declared[0], declared[1], 1, False, batched=False, channel_axis=False)
    if len(declared) == 3:
        return _three_axes(declared, layout)
    if len(declared) != 4 or len(squeezed(declared[1:])) < 2:
        return None
    _, first, middle, last = declared
    if layout == "nchw" or (layout is None and _channels_first(declared[1:], seen)):
        return ImageAxes(middle, last, first, True)
    return ImageAxes(first, middle, last, False)


def _three_axes(declared: Declared, layout: str | None) -> ImageAxes | None:
    first, middle, last = declared
    # [?, 100, 3] is a batch of sequences; [?, ?, 3] and [224, 224, 3] are single images.
    leads_with_batch = first == 1 or (first is None and middle is not None)
    if last in (1, 3) and not leads_with_batch and layout != "nchw":
        return ImageAxes(first, middle, last, False, batched=False)
    if 1 in (middle, last):
        return None
    if first == 3:
        return ImageAxes(middle, last, 3, True, batched=False)
    return ImageAxes(middle, last, 1, False, channel_axis=False)


def _channels_first(sides: Declared, seen: Shape) -> bool:
    first, middle, last = sides
    if (first in (1, 3)) != (last in (1, 3)):
        return first in (1, 3)
    if seen and matches(sides, seen) != matches((middle, last, first), seen):
        return not matches(sides, seen)
    if first is not None and last is not None:
        return first <= last
    if middle is None:  # the one fixed axis holds the channels
        return last is None
    return first is None  # the one dynamic axis does


def channel_move(declared: Declared, shape: Shape) -> tuple[int, int] | None:
    """From and to where the channels of a clip or volume must move, if just one way fits."""
    if len(shape) != 4:
        return None
    moves = [(3, 0), (3, 1), (0, 3), (1, 3), (0, 1), (1, 0)]
    fitting = [
        (source, target)
        for source, target in moves
        if shape[source] <= 4
        and len(declared) in (4, 5)
        and declared[target - 4] == shape[source]
        and matches(declared[-4:], tuple(shape[axis] for axis in moved_axes(source, target)))
    ]
    orders = {moved_axes(*move) for move in fitting}
    return fitting[0] if len(orders) == 1 else None


def moved_axes(source: int, target: int) -> Shape:
    order = [axis for axis in range(4) if axis != source]
    return (*order[:target], source, *order[target:])


def fit_shape(declared: Declared, shape: Shape) -> tuple[bool, Shape] | None:
    """How one input of `shape` fills `declared` with its values kept in order, if it can.

    Gives whether the graph has a batch axis, and the shape of an input without that axis.
    """
    if not declared:
        return True, shape
    long = tuple(side for side in shape if side != 1)
    for batched, sides in ((True, declared[1:]), (False, declared)):
        if matches(sides, shape):
            return batched, shape
        if matches(squeezed(sides), long):
            rest = iter(long)
            return batched, tuple(1 if side == 1 else next(rest) for side in sides)
        fixed = tuple(filter(None, sides))
        one_is_flat = len(squeezed(sides)) == 1 or len(long) == 1
        if one_is_flat and fixed == sides and math.prod(fixed) == math.prod(shape):
            return batched, fixed
    return None
