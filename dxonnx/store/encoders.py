"""A run's encoders as it recorded them, with the files, such as a tokenizer, that they read."""

from dxonnx.backends.interface import read_interface
from dxonnx.core.config import ModelConfig, relative_path
from dxonnx.core.errors import ModelError, RunFolderError
from dxonnx.core.space import Space
from dxonnx.inputs.registry import encoder_type
from dxonnx.portable.encoders.base import Encoder
from dxonnx.store.locate import DamagedModelError, Located
from dxonnx.store.manifest import ModelEntry


def recorded_encoder(model: ModelEntry, config: ModelConfig) -> Encoder | None:
    """The encoder as the run had it. `config` says where the model is now."""
    steps, folder = model.preprocess, config.path.parent
    kind = encoder_type(steps.get("encoder"))
    if kind is None:
        return None
    if config.tokenizer is not None:
        steps = steps | {"relative_path": relative_path(config.tokenizer, folder)}
    try:
        return kind.from_json(steps, folder)
    except ValueError as cause:
        raise ModelError(f"{cause}.") from None
    except (LookupError, TypeError, OverflowError):
        raise _damaged(model) from None


def audited_encoder(model: Located, config: ModelConfig, space: Space) -> Encoder | None:
    """The same for a model that is still the audited file. A new release brings its own files."""
    if not model.original:
        return None
    entry, config = model.entry, config.model_copy(update={"path": model.file.path})
    if entry.preprocess.get("input") == "":  # the main one
        named = entry.preprocess | {"input": read_interface(model.file, config).inputs[0].name}
        entry = entry.model_copy(update={"preprocess": named})
    encoder = recorded_encoder(entry, config)
    if encoder and encoder.changed_file and not model.named:
        raise DamagedModelError(
            f"{encoder.changed_file} has changed since the run, so {model.entry.name} would read "
            "the findings otherwise. To try it all the same, name the model after the run folder."
        )
    if encoder:
        try:
            encoder(space.blank()[None])
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            raise _damaged(entry) from None
    return encoder


def _damaged(model: ModelEntry) -> RunFolderError:
    return RunFolderError(f"run.json: its record of {model.name}'s encoder is damaged")
