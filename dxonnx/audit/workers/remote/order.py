"""What the driver asks of a cluster. It imports no Ray."""

from collections.abc import Sequence
from dataclasses import dataclass

from dxonnx.audit.searcher import Recipe
from dxonnx.audit.workers.worker import ModelSource


@dataclass(frozen=True)
class Order:
    address: str
    recipe: Recipe
    models: Sequence[ModelSource]
    workers: int | None  # None: as many as there is room for
    shards: int
    provider: str  # the driver's
