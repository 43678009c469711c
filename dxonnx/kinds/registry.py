"""What counts as a disagreement."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any

from dxonnx.core.config import Rule, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.labels.truth import LABEL_READERS, Labels
from dxonnx.inputs.old_views import ANSWER_VIEWS
from dxonnx.kinds.base.objective import Objective
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.kinds.base.target import Target
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.old_objectives import OBJECTIVES
from dxonnx.kinds.old_presenters import PRESENTERS
from dxonnx.kinds.old_setups import ANSWER_SETUPS
from dxonnx.kinds.old_targets import TARGETS
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import for_type
from dxonnx.portable.oracles.argmax import Argmax, Argmin
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.cosine import Cosine
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise
from dxonnx.portable.oracles.raw import RawValues
from dxonnx.portable.oracles.steering import Steering

if TYPE_CHECKING:
    pass


ORACLES: dict[str, type[Oracle]] = {
    "argmax": Argmax,
    "argmin": Argmin,
    "distance": Distance,
    "steering": Steering,
    "labels": MultiLabel,
    "cosine": Cosine,
    "boxes": ObjectMatch,
    "masks": MaskOverlap,
    "psnr": PeakSignalToNoise,
    "raw": RawValues,
}


def oracle_type(kind: str | None, table: str = "[oracle]") -> type[Oracle]:
    if kind not in ORACLES:
        raise ConfigError(
            f"{table} kind {kind!r} is not one of {', '.join(ORACLES)}."
            + did_you_mean(kind or "", ORACLES)
        )
    return ORACLES[kind]


def make_oracle(rule: Rule, table: str = "[oracle]") -> Oracle:
    """`table` is where the rule stands in a config file, for messages."""
    oracle, given = oracle_type(rule.kind, table), rule.parameters()
    for key in given.keys() - keys_of(oracle):
        suitable = " or ".join(
            f'"{kind}"' for kind, each in ORACLES.items() if key in keys_of(each)
        )
        raise ConfigError(
            f"{table} {key} has no meaning for kind {rule.kind!r}; it is for kind = {suitable}"
        )
    for field in fields(oracle):
        if field.default is MISSING and field.name not in given:
            raise ConfigError(
                f"{table} kind {rule.kind!r} needs a {field.name}, in the units of the output"
            )
    made = oracle(**given)
    if made.fault:
        raise ConfigError(f"{table} {made.fault}")
    return made


def keys_of(oracle: type[Oracle]) -> set[str]:
    return {field.name for field in fields(oracle)}


def answer_view(presenter: Presenter[Any], inputs: InputView[Any]) -> AnswerView:
    return for_type(ANSWER_VIEWS, presenter.oracle)(presenter, inputs)


def presenter_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Presenter[Any]:
    return for_type(PRESENTERS, oracle)(oracle, class_names)


def objective_for(oracle: Oracle) -> Objective[Any]:
    return for_type(OBJECTIVES, oracle)(oracle)


def setup_type(kind: str | None) -> type[AnswerSetup[Any]]:
    """The entry for a kind of oracle, or else for its nearest base class."""
    return next(ANSWER_SETUPS[each] for each in oracle_type(kind).__mro__ if each in ANSWER_SETUPS)


def answer_setup(ensemble: Ensemble) -> AnswerSetup[Any]:
    return setup_type(ensemble.rule.kind)(ensemble)


def target_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Target[Any]:
    return for_type(TARGETS, oracle)(oracle, class_names)


def true_labels(seeds: Seeds, answer: str, class_names: Sequence[str], width: int) -> Labels | None:
    """Raises SeedError for labels that cannot be answers of this kind. May add to `seeds.notes`."""
    if seeds.labels is None:
        return None
    if answer in LABEL_READERS:
        return LABEL_READERS[answer](seeds, class_names, width)
    if seeds.labels_path is not None:
        seeds.notes.append(f"The labels are not used: they cannot be compared with {answer}.")
    return None
