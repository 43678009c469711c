"""The one family of errors that users see: each is a single message, shown without a traceback."""

from dxonnx.portable.errors import DxonnxError, ModelError

__all__ = ["ConfigError", "DeviceError", "DxonnxError", "ModelError", "RunFolderError", "SeedError"]


class ConfigError(DxonnxError):
    """A config file, a flag or a constraint spec is wrong."""


class SeedError(DxonnxError):
    """Seeds, labels or class names cannot be read, or do not fit the models."""


class DeviceError(DxonnxError):
    """The device or cluster that was asked for does not work."""


class RunFolderError(DxonnxError):
    """A run folder cannot be read or written."""
