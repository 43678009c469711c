"""Load models and assemble their ensembles as a run does, on the CPU and with no search."""

from dxonnx.backends.registry import open_model
from dxonnx.core.config import ModelConfig, validate_config
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.setup.assembly import assemble
from dxonnx.setup.feeding import settle
from dxonnx.setup.loading import load_models


def load_all(entries, samples, space=None, **oracle):
    """The config and its models. An entry is a path, the keys of a `[[models]]` table or a
    `ModelConfig`. Without a `space`, the `samples` are images."""
    entries = [e if isinstance(e, dict | ModelConfig) else {"path": e} for e in entries]
    tables = {"models": entries, "oracle": oracle, "search": {"device": "cpu"}}
    config = validate_config(tables, "audit.toml")
    files = [open_model(entry.path) for entry in config.models]
    space = space or ImageSpace.pixels(*samples.shape[1:])
    config = settle(config, files, space)
    return config, load_models(config, files, space, samples[:4])


def ensemble_of(entries, samples, space=None, **oracle):
    """The ensemble of models that have one head."""
    (ensemble,) = assemble(*load_all(entries, samples, space, **oracle), [])
    return ensemble
