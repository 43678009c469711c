"""Validated settings, from a TOML file and from flags."""

from dxonnx.core.config.load import load_config, relative_path, validate_config
from dxonnx.core.config.messages import did_you_mean
from dxonnx.core.config.schema import (
    Background,
    BoxList,
    Config,
    CoverageConfig,
    Device,
    FeaturesConfig,
    Fit,
    Layout,
    ModelConfig,
    Optimization,
    OracleConfig,
    OutputKind,
    Rule,
    SearchConfig,
    SeedsConfig,
    Strategy,
    Task,
)

__all__ = [
    "Background",
    "BoxList",
    "Config",
    "CoverageConfig",
    "Device",
    "FeaturesConfig",
    "Fit",
    "Layout",
    "ModelConfig",
    "Optimization",
    "OracleConfig",
    "OutputKind",
    "Rule",
    "SearchConfig",
    "SeedsConfig",
    "Strategy",
    "Task",
    "did_you_mean",
    "load_config",
    "relative_path",
    "validate_config",
]
