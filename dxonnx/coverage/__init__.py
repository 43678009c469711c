"""Coverage criteria, and the state that tracks one of them."""

from dxonnx.config import CoverageConfig, did_you_mean
from dxonnx.coverage.criterion import NO_GOAL, Criterion, Profile
from dxonnx.coverage.kmnc import Multisection
from dxonnx.coverage.nbc import Boundary
from dxonnx.coverage.nc import NeuronCoverage
from dxonnx.coverage.snac import StrongActivation
from dxonnx.coverage.state import Coverage, LayerCoverage
from dxonnx.coverage.subset import smallest_subset
from dxonnx.coverage.tknc import TopK
from dxonnx.errors import ConfigError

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
