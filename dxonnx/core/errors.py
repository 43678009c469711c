"""The one family of errors that users see: each is a single message, shown without a traceback."""


class DxonnxError(Exception):
    """Bad usage or bad input. The message names the file and the cause."""


class ConfigError(DxonnxError):
    """A config file, a flag or a constraint spec is wrong."""


class SeedError(DxonnxError):
    """Seeds, labels or class names cannot be read, or do not fit the models."""


class ModelError(DxonnxError):
    """A model file cannot be loaded, run, exported or compared with the others."""


class DeviceError(DxonnxError):
    """The device or cluster that was asked for does not work."""


class RunFolderError(DxonnxError):
    """A run folder cannot be read or written."""
