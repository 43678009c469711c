"""The ways in which a model might be fed, by its kinds of input and of answer."""

from dxonnx.inputs.base.setup import Convention
from dxonnx.inputs.registry import input_setup
from dxonnx.kinds.registry import recognisers
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array


def conventions_for(model: Model, seeds: Array) -> list[Convention]:
    """Those worth trying, plainest first. Any statistics come from `seeds`."""
    found = input_setup(model.space).conventions(model, seeds)
    for recogniser in recognisers().values():
        found = recogniser.conventions(model, found)
    return found


def fed_by(head: Head, convention: Convention) -> Head:
    """The same head of the same file, fed by another convention."""
    setup = input_setup(head.model.space)
    twin = head.with_encoder(setup.encoder(head.model, convention))
    if placement := setup.placement(twin.model.encoder):
        placed = head.decoder.placed(placement)
        twin.decoder = recognisers()[placed.answer].refitted(twin.model, placed)
    return twin
