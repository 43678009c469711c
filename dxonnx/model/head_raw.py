"""The heads that only a comparison has: an output as it is, and a model that takes no part."""

import numpy as np

from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Outputs
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.raw import Raw


class RawHead(Head):
    """It cannot be searched, so it has no batches and no gradient."""

    decoder: Raw

    def __init__(self, model: Model, decoder: Raw) -> None:
        self.model, self.decoder, self.name, self.dtype = model, decoder, model.name, decoder.dtype

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        return self.decode(self.model.run(inputs), inputs)

    answers = verdict

    def decode(self, outputs: Outputs, inputs: Array) -> Answers:
        read, name = self.decoder.read, self.decoder.output
        rows = np.fromiter((read(each[name]) for each in outputs), object, len(outputs))
        return self.decoder.decode(rows[:, None])


class Absent(Head):
    """Keeps the place of a model that is not read in this way. `decoder` is another model's."""

    is_absent = True

    def __init__(self, model: Model, decoder: Decoder) -> None:
        self.model, self.decoder, self.name, self.dtype = model, decoder, model.name, decoder.dtype

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        return self.no_answers(len(inputs))

    answers = verdict

    def decode(self, outputs: Outputs, inputs: Array) -> Answers:
        return self.verdict(inputs)


def head_of(model: Model, decoder: Decoder) -> Head:
    return RawHead(model, decoder) if isinstance(decoder, Raw) else Head(model, decoder)


def among(models: list[Model], heads: dict[int, Head]) -> list[Head]:
    """A head for every model, from those that some of them have."""
    decoder = next(iter(heads.values())).decoder
    return [heads.get(at) or Absent(model, decoder) for at, model in enumerate(models)]
