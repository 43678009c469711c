"""From a tensor of the torch view to scores that are on the same scale as verdicts."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from dxonnx.graph.ending import Ending
from dxonnx.inputs import Array
from dxonnx.model.gradient.twin import NoGradientError
from dxonnx.model.head import FLOOR, Head
from dxonnx.model.outputs import reading_of

_SOFTMAX_TOLERANCE = 0.02  # an 8-bit output is coarse


@dataclass(frozen=True)
class Link:
    tensor: str
    columns: int
    transform: Literal["none", "log_sigmoid", "decode"]
    head: Head
    outer: int = 1  # the product of the tensor's axes ahead of its batch axis

    def __call__(self, output: torch.Tensor, count: int) -> torch.Tensor:
        """`(count, width)` scores from the tensor."""
        head, scores = self.head, self.rows(output, count)
        if not scores.is_floating_point():
            scores = scores.float()
        if self.transform == "log_sigmoid":
            scores = torch.nn.functional.logsigmoid(scores)
        elif self.transform == "decode":
            scores = self._decoded(scores)
        if self.columns == 1 and head.kind != "values":
            scores = torch.nn.functional.pad(scores, (1, 0))
        if head.reading == "negated":
            scores = -scores
        elif head.reading == "pairs":
            columns, signs = (torch.tensor(each, device=scores.device) for each in head.contests)
            scores = (scores[:, columns] * signs).amin(2)
        if (unscored := head.classes - scores.shape[1]) > 0:
            lowest = scores.detach().amax(1, keepdim=True) + np.log(FLOOR)
            scores = torch.cat([scores, lowest.expand(-1, unscored)], 1)
        if head.class_map is not None:
            scores = scores[:, torch.tensor(head.sources, device=scores.device)].amax(2)
        return scores

    def rows(self, output: torch.Tensor, count: int) -> torch.Tensor:
        if self.outer > 1:  # each input had a run of its own, filled with copies of it
            copies = output.reshape(count, self.outer, -1, self.columns // self.outer)
            return copies[:, :, 0].reshape(count, self.columns)
        if output.shape == (count, self.columns):
            return output
        return output.reshape(count, -1)[:, : self.columns]

    def _decoded(self, raw: torch.Tensor) -> torch.Tensor:
        """`Head.decode`, for an output whose logits the graph does not show."""
        head = self.head
        if (head.scale, head.zero_point) != (1, 0):
            raw = (raw - head.zero_point) * head.scale
        if head.kind == "log_probabilities" and head.is_binary:
            return raw - _log(-raw.expm1())
        if head.kind == "sigmoid":
            return _log(raw) - _log(1 - raw)
        return _log(raw) if head.kind == "probabilities" else raw


def find_link(head: Head, ending: Ending, logits: Array, output: Array) -> Link:
    """Prefers the logits, since a saturated softmax has no gradient.

    `logits` and `output` are onnxruntime's values of the ending's tensors, a row per probe.
    """
    columns = logits.shape[1]
    if head.kind == "label":
        behind = replace(
            head, kind="logits", columns=columns, reading=reading_of(ending), choices=head.labels
        )
        if not ending.is_label or not 0 <= head.columns - behind.scored <= len(ending.fallbacks):
            raise NoGradientError("its output is a label, and no scores are to be found behind it")
        return Link(ending.logits, columns, "none", behind)
    fits = max(columns, 2) == max(head.columns, 2)
    if ending.squash and fits and head.kind not in ("values", "logits"):
        if ending.squash == "sigmoid":
            as_they_are = columns == 1 or head.kind == "sigmoid"
            return Link(ending.logits, columns, "none" if as_they_are else "log_sigmoid", head)
        if columns > 1 and _is_softmax(logits, output, head, ending.log):
            return Link(ending.logits, columns, "none", head)
    return Link(ending.tensor, output.shape[1], "decode", head)


def _is_softmax(logits: Array, output: Array, head: Head, log: bool) -> bool:
    """It is not, where the graph's Softmax runs over some other axis than the classes."""
    expected = torch.tensor(logits.astype(np.float64)).softmax(1).numpy()
    actual = (output.astype(np.float64) - head.zero_point) * head.scale
    errors = abs(expected - (np.exp(actual) if log else actual))
    return not (errors > _SOFTMAX_TOLERANCE).any()


def _log(probabilities: torch.Tensor) -> torch.Tensor:
    return probabilities.clamp(min=FLOOR).log()
