"""What every kind of input offers. This base class suits any space, and has nothing to try."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.core.config import ModelConfig, SeedsConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import Space
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Json, Shape
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.placement import Placement

SpaceT = TypeVar("SpaceT", bound=Space)
# From a model's entry, its inputs that are not held fixed and the space, its encoder.
EncoderBuilder = Callable[[ModelConfig, Sequence[InputSpec], Any], Encoder]

# The keys of a [[models]] entry that the encoders of other kinds of input would pass over.
_KEYS_OF_ONE_KIND: dict[str, str] = {"columns": "table", "letterbox": "image"}


@dataclass(frozen=True)
class Convention:
    """A way of feeding a model, with which it may have been trained."""

    name: str
    keys: Json = field(default_factory=dict)  # of a [[models]] entry; none: as it is
    fitted: bool = False  # to the seeds, which only stand in for the training data


class InputSetup(Generic[SpaceT]):
    """The conventions to try on one kind of input, and what a config says about it."""

    preamble: ClassVar[str] = ""  # for the top of the config: how its keys are applied
    neutral: ClassVar[Json] = {}  # undoes the keys of an entry that a convention replaces

    def __init__(self, space: SpaceT, make_encoder: EncoderBuilder) -> None:
        self.space, self._make_encoder = space, make_encoder

    def check(self, models: Sequence[Model], samples: Array) -> None:
        """Raises a DxonnxError if a model or its entry does not suit these seeds."""
        for model in models:
            for key, kind in _KEYS_OF_ONE_KIND.items():
                if getattr(model.config, key) is not None and self.space.kind != kind:
                    raise ConfigError(
                        f"{model.file.path}: `{key}` is for {kind} seeds, and these are "
                        f"{self.space.kind} seeds"
                    )

    def conventions(self, model: Model, seeds: Array) -> list[Convention]:
        """Those worth trying on `model`, plainest first. Any statistics come from `seeds`."""
        return []

    def population(self, source: Seeds, sample: Array) -> Array:
        """The seeds from which `init` takes statistics."""
        return sample

    def encoder(self, model: Model, convention: Convention) -> Encoder:
        if not convention.keys:
            return model.encoder
        config = model.config.model_copy(update=self.neutral | convention.keys)
        return self._make_encoder(config, read_interface(model.file, config).inputs, self.space)

    def stated_size(self, file: Backend, config: ModelConfig, main: InputSpec) -> Shape | None:
        """The size that a model's metadata asks for, where the seeds have another."""
        return None

    def placement(self, encoder: Encoder) -> Placement | None:
        """Where a seed lies in the model's input, for answers about places in it."""
        return None

    def entry_keys(self, model: Model) -> Json:
        """What was decided for a model as it loaded, to be stated in its entry."""
        return {}

    def seeds_keys(self, source: Seeds) -> Json:
        """What was decided in reading the seeds, and would change if it were left unsaid."""
        return {}

    def seeds_lines(self, given: SeedsConfig) -> list[str]:
        """More lines for `[seeds]`."""
        return []

    def sections(self) -> list[str]:
        """The lines of any further tables."""
        return []
