"""What blame found, as `--json` prints it."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["same", "located", "spread", "unrelated"]


@dataclass(frozen=True)
class Blamed:
    nodes: list[str]  # in the candidate
    reference_nodes: list[str]
    share: float  # of the error, that goes when this part alone is restored
    operators: list[str]  # of the reference's nodes
    differences: list[str]  # where the two files show plainly what differs
    keep_in_float: list[str]  # for nodes_to_exclude or node_block_list


@dataclass(frozen=True)
class Overflow:
    node: str
    operator: str
    keep_in_float: list[str]


@dataclass(frozen=True)
class Step:
    """The candidate with one more part restored. The first step has none."""

    reference_nodes: list[str]
    drift: list[float | None]  # per head; None where an answer is not finite
    error: float  # as a share of the candidate's
    bytes: int


@dataclass(frozen=True)
class Mended:
    file: str
    seeds: int  # none of which blame has used
    steps: list[Step]


@dataclass(frozen=True)
class Parting:
    """Where a model that has no ONNX graph first differs from the other."""

    model: str  # whose layers these are
    layer: str | None  # None if they all agree
    fused_with: list[str]
    last_agreeing: str | None
    counterpart: str | None  # the other model's closest tensor, if any resembles it
    error: float | None  # relative, from that
    differing_seeds: int


@dataclass(frozen=True)
class Blame:
    reference: str
    candidate: str
    verdict: Verdict
    seeds: int
    heads: list[str]
    drift: list[float | None]
    parts: int = 0
    trials: int = 0
    culprits: list[Blamed] = field(default_factory=list)
    together: float | None = None  # the share of the error that goes with all the culprits
    largest: list[Blamed] = field(default_factory=list)  # the next worst, which do not stand out
    overflow: Overflow | None = None
    mended: Mended | None = None
    parting: Parting | None = None
    notes: list[str] = field(default_factory=list)
