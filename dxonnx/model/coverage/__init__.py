"""Coverage criteria, and the state that tracks one of them."""

from dxonnx.core.config import CoverageConfig, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.model.coverage.criterion import NO_GOAL, Criterion, Profile
from dxonnx.model.coverage.kmnc import Multisection
from dxonnx.model.coverage.nbc import Boundary
from dxonnx.model.coverage.nc import NeuronCoverage
from dxonnx.model.coverage.snac import StrongActivation
from dxonnx.model.coverage.state import Coverage, LayerCoverage
from dxonnx.model.coverage.subset import smallest_subset
from dxonnx.model.coverage.tknc import TopK

__all__ = [
    "CRITERIA",
    "NO_GOAL",
    "Coverage",
    "Criterion",
    "LayerCoverage",
    "Profile",
    "criterion_type",
    "smallest_subset",
]

CRITERIA: dict[str, type[Criterion]] = {
    "nc": NeuronCoverage,
    "kmnc": Multisection,
    "nbc": Boundary,
    "snac": StrongActivation,
    "tknc": TopK,
}


def criterion_type(config: CoverageConfig) -> type[Criterion]:
    if config.criterion not in CRITERIA:
        raise ConfigError(
            f"criterion {config.criterion!r} is not one of {', '.join(CRITERIA)}."
            + did_you_mean(config.criterion, CRITERIA)
        )
    kind = CRITERIA[config.criterion]
    if kind.needs_profile and config.profile is None:
        raise ConfigError(
            f"criterion {config.criterion!r} needs --profile: data, such as the training set, "
            "that gives each neuron's usual range"
        )
    return kind
