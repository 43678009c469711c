"""What is known of how an output is computed. Steps go by the names of ONNX's operators."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dxonnx.backends.base import Port
from dxonnx.portable.arrays import Array

Shape = tuple[int, ...]
Shapes = dict[str, Shape]  # by tensor name, as seen in one real run
Squash = Literal["softmax", "log_softmax", "sigmoid"]
Label = int | str
Reading = Literal["plain", "negated", "pairs"]
# A "pooled convolution" may be either: SqueezeNet pools a convolution with a channel per class,
# and MobileNet's features end in just the same way.
FeatureEnding = Literal["normalised", "pooled", "pooled convolution"]

SIGMOIDS = {"Sigmoid", "QLinearSigmoid"}
SOFTMAXES = {"Softmax", "QLinearSoftmax", "LogSoftmax"}
DECISIONS = {"ArgMax", "Greater", "GreaterOrEqual", "Round"}

_STEPS = {"softmax": "Softmax", "log_softmax": "LogSoftmax", "sigmoid": "Sigmoid"}
_SUM_TOLERANCE = 0.02  # 8-bit probabilities are coarse


@dataclass(frozen=True)
class Ending:
    """How a graph gets from its logits to one of its outputs. Tensors are given by name."""

    tensor: str  # the output or, for a ZipMap, the same numbers as a tensor
    logits: str  # the input of the squash; without one, the last tensor of scores
    squash: Squash | None = None
    squashed: str | None = None  # the output of the squash
    log: bool = False  # the output is a logarithm of probabilities
    shares: bool = False  # sigmoids are divided by their sum, or one is paired with 1 - itself
    is_label: bool = False  # the output names a class and has no scores
    labels: tuple[Label, ...] = ()  # what the graph calls its classes, if it says
    fallbacks: tuple[Label, ...] = ()  # fixed labels that it may give instead, below a threshold
    lowest_wins: bool = False  # as in an ArgMin, or the two columns of a binary SVM
    pairwise: bool = False  # the scores are an SVM's, with one for each pair of classes

    @property
    def reading(self) -> Reading:
        return "pairs" if self.pairwise else "negated" if self.lowest_wins else "plain"


@dataclass(frozen=True)
class Cut:
    """A flag is 1 where `sign * (tensor - levels)` is positive."""

    tensor: str  # ahead of the sigmoid, if there is one
    levels: Array  # one for all the flags, or one for each
    sign: int


class Facts:
    """The defaults claim nothing, so that the output's name and values decide."""

    varies: bool = True  # whether it is computed from the seeds
    upstream: Set[str] = frozenset()  # the tensors that it takes to compute it, and itself
    before: Set[str] = frozenset()  # those ahead of the step that makes `origin`
    is_affine: bool = False  # whether a linear layer gives it, so that it has no bounds
    may_be_normalised: bool = True  # whether its last step could give it a length of 1
    may_be_sigmoids: bool = False  # its last step is unknown, and its values lie within 0..1
    is_ranked: bool = False  # the best few scores, whose positions do not stand for classes
    regressor: str | None = None  # the step that predicts it as a value
    features: FeatureEnding | None = None
    cut: Cut | None = None

    # Of a map over the image:
    finishing: Set[str] = frozenset()  # the steps after `source`, which only finish it
    source_step: str | None = None
    ranked_classes: int = 0  # how many an ArgMax among those steps chooses from
    unsquashed: str | None = None  # the tensor ahead of the first that squashes or decides

    # Of a detector, between its last weights and this output:
    selects: bool = False  # whether it picks detections from its candidates
    follows_selection: bool = False  # the same, or ahead of its last weights
    score_cutoff: float = 0.0  # the probability under which it drops them
    class_count: int = 0
    score_widths: Set[int] = frozenset()  # the last sides of what it squashes

    def __init__(self, name: str, ending: Ending, quantisation: tuple[float, float]) -> None:
        self.ending, self.quantisation = ending, quantisation
        self.origin = name  # the tensor that it is a reshaped or converted copy of
        self.source = name  # the one behind any final softmax, threshold, resizing or new layout

    def decides(self, scores: "Facts", binary: bool) -> bool:
        """Whether this label is chosen from the same evidence as the scores of another output."""
        return False

    def candidates(self, others: Sequence["Facts"]) -> list[str]:
        """The last tensors ahead of this output and the others that no NMS has thinned out."""
        return []


def facts_of(port: Port, results: Sequence[Any]) -> Facts:
    """What an output's values on the probes show, where there is no graph to read."""
    name, first = port.name, results[0]
    if isinstance(first, list) and first and isinstance(first[0], dict):  # a score for each label
        return Facts(name, Ending(name, name, labels=tuple(first[0])), port.quantisation)
    squash: Squash | None = None
    rows = _rows(results, *port.quantisation)
    if port.last_step and port.last_step != "linear":
        squash = port.last_step
    elif _are_shares(rows):
        squash = "softmax"
    facts = Facts(name, Ending(name, name, squash, log=squash == "log_softmax"), port.quantisation)
    facts.is_affine = port.last_step == "linear"
    if squash:
        facts.finishing = {_STEPS[squash]}
    elif not facts.is_affine:
        facts.may_be_sigmoids = _are_probabilities(rows)
    return facts


def _rows(results: Sequence[Any], scale: float, zero_point: float) -> list[Array]:
    """The real values, if each result is a row of several. Whole numbers are rather flags."""
    if not all(isinstance(each, np.ndarray) and each.ndim in (1, 2) for each in results):
        return []
    if (results[0].dtype.kind != "f" and scale == 1) or results[0].shape[-1] < 2:
        return []
    return [(each.astype(np.float64) - zero_point) * scale for each in results]


def _are_probabilities(rows: Sequence[Array]) -> bool:
    return bool(rows) and all(row.size and ((row >= 0) & (row <= 1)).all() for row in rows)


def _are_shares(rows: Sequence[Array]) -> bool:
    sums = (np.allclose(row.sum(-1), 1, rtol=0, atol=_SUM_TOLERANCE) for row in rows)
    return bool(rows) and all(row.size and (row >= 0).all() for row in rows) and all(sums)
