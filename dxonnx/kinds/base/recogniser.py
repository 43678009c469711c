"""What every recogniser offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dxonnx.inputs.base.setup import Convention
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.base import Decoder


@dataclass(frozen=True)
class Suggestion:
    """The oracle for one head, where the user names none."""

    kind: str
    reason: str  # what in the graph says so, to follow the word "because"
    note: str | None = None  # a sentence for the user, where the choice may be a surprise
    claims: tuple[str, ...] = ()  # other outputs that belong to this head
    tolerance: float | None = None  # for an oracle that needs one, where the user gives none
    is_guess: bool = False  # the graph would look the same if this were some other kind


@dataclass(frozen=True)
class Lineup:
    """The models whose answers are to be compared."""

    models: Sequence[Model]
    recorded: Sequence[bool]  # whether each is read as a run recorded it, and must stay so
    order: Sequence[str] = ()  # of the classes, if the user gave one

    @property
    def guide(self) -> int:
        """The model that the others are read like."""
        return self.recorded.index(True) if any(self.recorded) else 0


class Recogniser(ABC):
    """Finds one kind of answer in a graph, and works out the decoder for it.

    A head goes by the name of its main output.
    """

    decoder_type: ClassVar[type[Decoder]]
    remedy: ClassVar[str] = "class_map in a config file can match them"  # for unlike answers

    @abstractmethod
    def heads(self, model: Model) -> list[str]:
        """The heads to read when the user asks for this kind. Raises NoOracleError for none."""

    @abstractmethod
    def decoder(self, model: Model, head: str, oracle_kind: str) -> Decoder: ...

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        """The heads that the graph itself shows to be of this kind."""
        return {}

    def check(self, model: Model, decoder: Any) -> None:
        """Raises a built-in error unless a decoder from a run folder fits the model."""
        decoder.decode(decoder.rows([model.outputs[name].results[0] for name in decoder.outputs]))

    def usual_feeding(self, model: Model) -> tuple[Json, str]:
        """The keys with which a model like this is fed unless its entry says, and a sentence."""
        return {}, ""

    def conventions(self, model: Model, found: list[Convention]) -> list[Convention]:
        """The ways of feeding to try on a model, given those `found` for its kind of input."""
        return found

    def refitted(self, model: Model, decoder: Any) -> Decoder:
        """The decoder for a model that is now fed otherwise, if its output follows its input."""
        return decoder

    def align(self, decoders: list[Any], lineup: Lineup) -> list[Any]:
        """The models' decoders, with one order of classes and one form of answer."""
        return decoders
