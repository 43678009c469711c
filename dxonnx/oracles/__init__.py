"""What counts as a disagreement."""

from dxonnx.config import OracleConfig, did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.oracles.argmax import Argmax, Argmin
from dxonnx.oracles.base import MARGIN, Aims, Oracle
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.steering import Steering

__all__ = ["MARGIN", "ORACLES", "Aims", "Oracle", "make_oracle"]

ORACLES: dict[str, type[Oracle]] = {
    "argmax": Argmax,
    "argmin": Argmin,
    "distance": Distance,
    "steering": Steering,
}


def make_oracle(config: OracleConfig) -> Oracle:
    if config.kind not in ORACLES:
        raise ConfigError(
            f"[oracle] kind {config.kind!r} is not one of {', '.join(ORACLES)}."
            + did_you_mean(config.kind, ORACLES)
        )
    return ORACLES[config.kind](config)
