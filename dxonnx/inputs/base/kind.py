"""The record of one kind of input."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dxonnx.core.config import SeedsConfig
from dxonnx.core.space import Space
from dxonnx.inputs.base.blocks import Block, scattered
from dxonnx.inputs.base.distortion import Distortion
from dxonnx.inputs.base.everyday import EverydayChange, Slicer
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.setup import EncoderBuilder, InputSetup
from dxonnx.inputs.base.similarity import Similarity
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.portable.arrays import Array
from dxonnx.portable.encoders.base import Encoder

Reader = Callable[[Path, SeedsConfig, SeedHint], Seeds | None]


@dataclass(frozen=True)
class InputKind:
    """All that is particular to one kind of input. The defaults suit any kind."""

    space: type[Space]  # what a valid input is, and its file
    encoders: Sequence[type[Encoder]]  # those that `encoder` may give
    encoder: EncoderBuilder
    constraints: Mapping[str, type[Constraint]]
    read: Reader = lambda path, config, hint: None  # `None` leaves a path to the earlier kinds
    # Whether the seeds, by their space, have a value of their own for the input of this name.
    holds: Callable[[Any, str], bool] = lambda space, name: False
    domain: type[Domain] = Domain
    block: Block = scattered  # for a search of a `Region` without a gradient
    # These two may read some of the seeds, for the spread of a column or its values.
    everyday: Callable[[Domain, Seeds], list[EverydayChange]] = lambda domain, seeds: []
    slicer: Callable[[Domain, Seeds], Slicer] = lambda domain, seeds: lambda batch: {}
    distortion: Callable[[Any], Distortion | None] = lambda space: None  # takes the space
    setup: type[InputSetup[Any]] = InputSetup
    view: type[InputView[Any]] = InputView
    # For `trace`. It takes the space, and the training data in batches for their scale.
    similarity: Callable[[Any, Iterable[Array]], Similarity] | None = None
