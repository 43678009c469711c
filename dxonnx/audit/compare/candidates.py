"""Load the models of a comparison. A candidate that cannot be loaded does not stop the others."""

from dataclasses import replace

from dxonnx.core.config import Config
from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.model.names import model_names
from dxonnx.setup.subjects import Subjects


class Unloaded(Model):
    """Keeps such a candidate's place on record. It has the reference's form, and never runs."""

    def __init__(self, reference: Model, subjects: Subjects, at: int, error: ModelError) -> None:
        vars(self).update(vars(reference))
        self.file, self.name = subjects.files[at], model_names(subjects.config.models)[at]
        self.warnings, self.error = [], error


def reference_entry(config: Config) -> int:
    """The position of the reference, before any model is loaded. A wrong name is refused later."""
    entries = zip(model_names(config.models), config.models, strict=True)
    for at, (name, entry) in enumerate(entries):
        if config.search.reference in (name, entry.path.name, str(entry.path)):
            return at
    return 0


def load_compared(subjects: Subjects, reference: int) -> list[Model]:
    try:
        return subjects.load_models()
    except ModelError:
        (first,) = _load(subjects, [reference])
    models = []
    for at in range(len(subjects.files)):
        try:
            models.append(first if at == reference else _load(subjects, [reference, at])[1])
        except ModelError as error:
            models.append(Unloaded(first, subjects, at, error))
    return models


def _load(subjects: Subjects, chosen: list[int]) -> list[Model]:
    entries, names = subjects.config.models, model_names(subjects.config.models)
    named = tuple(entries[at].model_copy(update={"name": names[at]}) for at in chosen)
    config = subjects.config.model_copy(update={"models": named})
    return replace(
        subjects, config=config, files=[subjects.files[at] for at in chosen]
    ).load_models()
