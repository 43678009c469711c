"""What the recognisers share whose answers are one row of numbers from one output."""

import math
from typing import Any, TypeVar

from dxonnx.backends.probes import outer_size
from dxonnx.kinds.base.matching import match_classes
from dxonnx.kinds.base.recogniser import Lineup, Recogniser
from dxonnx.model.model import Model
from dxonnx.model.outputs import no_oracle
from dxonnx.portable.decoders.columns import ColumnDecoder

D = TypeVar("D", bound=ColumnDecoder)


class ColumnRecogniser(Recogniser):
    def heads(self, model: Model) -> list[str]:
        if not model.main_outputs:
            raise no_oracle(list(model.outputs.values()), model.file.path)
        return [output.name for output in model.main_outputs]

    def check(self, model: Model, decoder: Any) -> None:
        output, labels = model.outputs[decoder.output], decoder.labels
        if decoder.columns != (len(labels) if decoder.kind == "label" else math.prod(output.shape)):
            raise ValueError("not this output's size")
        if (
            max(decoder.class_map or [0]) >= decoder.classes
            or len(decoder.names) not in (0, decoder.classes)
            or 0 in decoder.sources.shape
        ):
            raise ValueError("not this output's classes")
        super().check(model, decoder)

    def align(self, decoders: list[ColumnDecoder], lineup: Lineup) -> list[ColumnDecoder]:
        return match_classes(decoders, lineup)


def plain_decoder(decoder: type[D], kind: str, model: Model, head: str) -> D:
    """A decoder for all the numbers of an output, in their order."""
    output = model.outputs[head]
    if not output.is_steady:
        raise no_oracle([output], model.file.path)
    scale, zero_point = output.facts.quantisation
    return decoder(
        output.name,
        kind,
        math.prod(output.shape),
        labels=output.ending.labels,
        scale=scale,
        zero_point=zero_point,
        outer=outer_size(output.results, model.network.inputs_per_run),
    )
