"""A model's outputs, with what its graph and a few runs show about each."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.backends.facts import Ending, Facts, Shape
from dxonnx.backends.network import Network
from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.portable.arrays import Array

_SCORES_NAME = re.compile(
    r"logit|(?<![a-z])(class|classes|cls_scores?|probs?|probabilities)(?![a-z])"
)


class NoOracleError(ModelError):
    """The model runs, but gives no kind of answer that can be compared."""


@dataclass(frozen=True)
class Output:
    name: str
    facts: Facts
    results: list[Any]  # one per probe
    shape: Shape  # for one input, without axes of length 1

    @property
    def ending(self) -> Ending:
        return self.facts.ending

    @property
    def varies(self) -> bool:
        return self.facts.varies

    @property
    def is_label(self) -> bool:
        first = self.results[0]
        if not isinstance(first, np.ndarray) or self.facts.quantisation != (1, 0):
            return False
        return self.ending.is_label or (first.dtype.kind != "f" and not self.shape)

    @property
    def is_steady(self) -> bool:
        """Whether its shape is the same for every input, as that of a list of detections is not."""
        shapes = {np.shape(result) for result in self.results}
        return len(shapes) == 1 and 0 not in shapes.pop()

    @property
    def is_sigmoid(self) -> bool:
        """Whether each of its numbers is a probability of its own."""
        is_shared = self.ending.shares or self.is_label
        return self.ending.squash == "sigmoid" and not (is_shared or self._is_complementary())

    def _is_complementary(self) -> bool:
        """scikit-learn's binary models give the sigmoids of -z and z, which are one choice."""
        if self.shape != (2,) or not self.is_steady:
            return False
        rows = [[*r[0].values()] if isinstance(r, list) else r.ravel()[:2] for r in self.results]
        values = np.array(rows, np.float64)
        is_saturated = not ((values > 1e-3) & (values < 1 - 1e-3)).any()
        return not is_saturated and np.allclose(values.sum(1), 1, rtol=0, atol=1e-5)

    @property
    def may_be_map(self) -> bool:
        return len(self.shape) > 1 and min(self.shape[-2:]) >= 8

    @property
    def is_named_as_scores(self) -> bool:
        return _SCORES_NAME.search(self.name.casefold()) is not None

    @property
    def rows(self) -> Array:
        """The numbers of a steady tensor, with a row for each input of each probe."""
        return np.reshape(self.results, (-1, math.prod(self.shape)))

    def __str__(self) -> str:
        return f"{self.name!r} of shape {list(self.shape)}"


def read_outputs(network: Network) -> dict[str, Output]:
    outputs = {}
    for name, facts in network.facts.items():
        results, ending = network.probed(name), facts.ending
        first = results[0]
        if isinstance(first, np.ndarray):
            sides = list(first.shape)
            if network.inputs_per_run in sides:
                sides.remove(network.inputs_per_run)
        elif ending.labels:
            sides = [len(ending.labels)]
        else:
            continue  # a sequence, which is nothing to compare
        shape = tuple(side for side in sides if side != 1)
        outputs[name] = Output(name, facts, results, shape)
    return outputs


def named_output(outputs: Mapping[str, Output], name: str, path: Path) -> Output:
    if name not in outputs:
        raise ConfigError(
            f"{path}: has no output {name!r}; its outputs are {', '.join(map(repr, outputs))}."
            + did_you_mean(name, outputs)
        )
    return outputs[name]


def rows_of_scores(outputs: Sequence[Output]) -> list[Output]:
    """The outputs that are a head's row of scores or values, or else its label."""
    fitting = [o for o in outputs if len(o.shape) <= 1 and o.is_steady and not _is_ranked(o)]
    if len(outputs) > 1 and any(map(_is_boxes, outputs)):
        return []
    scores = [o for o in fitting if not o.is_label] or fitting
    scores = [o for o in scores if o.varies] or scores
    # Features lead to the scores, and logits to probabilities: the last in such a chain is meant.
    last = [o for o in scores if not any(o.facts.origin in each.facts.before for each in scores)]
    distinct: dict[str, Output] = {}
    for output in last or scores:
        distinct.setdefault(output.facts.origin, output)
    return list(distinct.values())


def _is_ranked(output: Output) -> bool:
    return output.facts.is_ranked and not output.is_label


def _is_boxes(output: Output) -> bool:
    return len(output.shape) == 2 and output.shape[-1] == 4


def no_oracle(outputs: Sequence[Output], path: Path) -> NoOracleError:
    if any(_is_boxes(output) or not output.is_steady for output in outputs):
        guess = "a detector of no known family (`detector` in its entry can describe its boxes)"
    elif any(map(_is_ranked, outputs)):
        guess = "a classifier that keeps only its best scores (export it without that step)"
    elif any(output.may_be_map for output in outputs):
        guess = (
            'a segmentation or image-to-image model (kind = "masks" or "psnr" under [oracle] says '
            "which), or a detector"
        )
    else:
        guess = (
            'a model with one result per position (kind = "distance" and a tolerance under '
            "[oracle] compare the numbers of one output)"
        )
    return NoOracleError(
        f"{path}: fits no oracle. It looks like {guess}: it gives "
        f"{' and '.join(map(str, outputs[:4])) or 'no tensor'} per input, and a search needs one "
        "list of class scores or of values. `dxonnx compare` takes any outputs as they are."
    )
