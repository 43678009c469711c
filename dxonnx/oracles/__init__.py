"""What counts as a disagreement."""

from dataclasses import MISSING, fields

from dxonnx.config import Rule, did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.oracles.argmax import Argmax, Argmin
from dxonnx.oracles.base import MARGIN, NOBODY, Judgement, Oracle
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.steering import Steering

__all__ = ["MARGIN", "NOBODY", "ORACLES", "Judgement", "Oracle", "make_oracle", "oracle_type"]

ORACLES: dict[str, type[Oracle]] = {
    "argmax": Argmax,
    "argmin": Argmin,
    "distance": Distance,
    "steering": Steering,
}


def oracle_type(kind: str | None) -> type[Oracle]:
    if kind not in ORACLES:
        raise ConfigError(
            f"[oracle] kind {kind!r} is not one of {', '.join(ORACLES)}."
            + did_you_mean(kind or "", ORACLES)
        )
    return ORACLES[kind]


def make_oracle(rule: Rule) -> Oracle:
    oracle, given = oracle_type(rule.kind), rule.parameters()
    for key in given.keys() - _keys(oracle):
        suitable = " or ".join(f'"{kind}"' for kind, each in ORACLES.items() if key in _keys(each))
        raise ConfigError(
            f"[oracle] {key} has no meaning for kind {rule.kind!r}; it is for kind = {suitable}"
        )
    for field in fields(oracle):
        if field.default is MISSING and field.name not in given:
            raise ConfigError(
                f"[oracle] kind {rule.kind!r} needs a {field.name}, in the units of the output"
            )
    return oracle(**given)


def _keys(oracle: type[Oracle]) -> set[str]:
    return {field.name for field in fields(oracle)}
