"""The ways in which a model might be fed, by its kinds of input and of answer."""

from dxonnx.inputs.base.setup import Convention
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import input_setup
from dxonnx.kinds.registry import recognisers
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.portable.placement import placement_of


def conventions_for(model: Model, seeds: Array) -> list[Convention]:
    """Those worth trying, plainest first. Any statistics come from `seeds`."""
    found = input_setup(model.space).conventions(model, seeds)
    for recogniser in recognisers().values():
        found = recogniser.conventions(model, found)
    return found


def fed_by(head: Head, convention: Convention) -> Head:
    """The same head of the same file, fed by another convention."""
    space = head.model.space
    twin = head.with_encoder(input_setup(space).encoder(head.model, convention))
    if isinstance(space, ImageSpace):
        placed = head.decoder.placed(placement_of(twin.model.encoder.steps, space.shape))
        twin.decoder = recognisers()[placed.answer].refitted(twin.model, placed)
    return twin
