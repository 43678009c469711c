"""What counts as a disagreement."""

from dataclasses import MISSING, fields

from dxonnx.config import Rule, did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.oracles.argmax import Argmax, Argmin
from dxonnx.oracles.base import LEVELS, MARGIN, NOBODY, Judgement, Level, Oracle
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.cosine import Cosine
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.labels import MultiLabel
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.oracles.raw import RawValues
from dxonnx.oracles.steering import Steering

__all__ = [
    "LEVELS",
    "MARGIN",
    "NOBODY",
    "ORACLES",
    "Judgement",
    "Level",
    "Oracle",
    "keys_of",
    "make_oracle",
    "oracle_type",
]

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
