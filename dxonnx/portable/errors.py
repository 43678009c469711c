"""The errors that portable code can raise. `core.errors` has the whole family."""


class DxonnxError(Exception):
    """Bad usage or bad input. The message names the file and the cause."""


class ModelError(DxonnxError):
    """A model file cannot be loaded, run, exported or compared with the others."""
