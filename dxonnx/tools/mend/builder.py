"""List the treatments that suit a candidate, and build it with any of them applied."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from math import prod

import numpy as np
import onnx

from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Node, reads
from dxonnx.tools.blame.hybrid import hybrid
from dxonnx.tools.blame.lowering import PER_CHANNEL_OPSET
from dxonnx.tools.blame.matching import BROKEN
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.blame.reading import at_opset, opset_of
from dxonnx.tools.mend import packing
from dxonnx.tools.mend.cures import Cure, Plan, Treatment, in_effect, replaced
from dxonnx.tools.mend.packing import Packed
from dxonnx.tools.mend.ranges import calibrated, set_range
from dxonnx.tools.mend.sources import attribute, find_weights

_WIDE_OPSET, _WIDE_IR_VERSION = 21, 10  # from which QuantizeLinear gives 16 bits


class Builder:
    """`inputs` are those to calibrate on. `overflow` is the first node that overflows float16."""

    def __init__(self, division: Division, inputs: Array, overflow: str | None) -> None:
        self.division, self._overflow = division, overflow
        self._activations = calibrated(division, inputs)
        self._weights = find_weights(division)
        self._packed: Callable[[Part, Cure], dict[str, Packed]] = cache(self._pack)
        self.parts = [part for part in division.parts if part.nodes]

    @cached_property
    @np.errstate(all="ignore")  # a wrong scale may be 0 or NaN
    def treatments(self) -> list[Treatment]:
        found = [each for part in self.parts for each in self._treatments_of(part)]
        # A quantiser has one setting for this, so it is for all the weights or for none.
        plain = [w for w in self._weights if w.source and w.axis is not None]
        if plain := [weight for weight in plain if not weight.is_per_channel]:
            found.append(Treatment(Cure.PER_CHANNEL, None, weights=plain))
        return found

    @property
    def required(self) -> Plan:
        """Most CPUs compute float16 in float32, which hides an overflow that others would show."""
        overflowing = {
            part
            for part in (self.parts if self._overflow else ())
            if self._overflow in part.nodes or (part.error or 0) >= BROKEN
        }
        return frozenset(
            each for each in self.treatments if each.cure == Cure.FLOAT and each.part in overflowing
        )

    def is_reference(self, plan: Plan) -> bool:
        """Whether it gives up all the small weights, which were the point of the copy."""
        small = [each.part for each in self.treatments if each.cure == Cure.RESTORE and each.values]
        small = [part for part in small if part and part.precision != "float32"]
        forms = replaced(plan)
        return bool(small) and all(forms.get(part) == Cure.RESTORE for part in small if part)

    @np.errstate(all="ignore")
    def build(self, plan: Plan) -> onnx.ModelProto:
        plan, forms = in_effect(plan), replaced(plan)
        proto = hybrid(self.division, forms)
        self._store_small(proto, forms)
        ordered = [each for each in self.treatments if each in plan]
        ranges = {a: each.cure for each in ordered for a in each.activations}
        for activation, cure in ranges.items():
            span = activation.trimmed if cure == Cure.OUTLIERS else activation.whole
            set_range(proto.graph, activation, span, cure == Cure.WIDE)
        rescaled = {name for activation in ranges for name in activation.scales}
        again = {weight: each.cure for each in ordered for weight in each.weights}
        for weight in (each for each in self._weights if each.part not in forms):
            if weight in again:
                per_channel = weight.is_per_channel or again[weight] == Cure.PER_CHANNEL
                weight.write(proto.graph, weight.quantised(per_channel))
            elif weight.bias and weight.bias.input_scale in rescaled:
                weight.write(proto.graph, weight.stored)
        _prune(proto.graph)
        if Cure.WIDE in ranges.values():
            proto = self._from_opset(proto, _WIDE_OPSET)
            proto.ir_version = max(proto.ir_version, _WIDE_IR_VERSION)
        elif Cure.PER_CHANNEL in again.values() and self._activations:
            proto = self._from_opset(proto, PER_CHANNEL_OPSET)
        return proto

    def _treatments_of(self, part: Part) -> Iterator[Treatment]:
        division = self.division
        own = [each for each in self._activations if each.part is part]
        if wrong := [each for each in self._weights if each.part is part and each.is_wrong()]:
            yield Treatment(Cure.WEIGHTS, part, weights=wrong)
        for cure, activations in (
            (Cure.RANGE, [each for each in own if each.is_miscalibrated]),
            (Cure.OUTLIERS, [each for each in own if each.has_outliers]),
            (Cure.WIDE, own if all(each.can_widen for each in own) else []),
        ):
            if activations:
                yield Treatment(cure, part, activations)
        if not self._is_replaceable(part):
            return
        weights = division.reference.weights
        values = sum(prod(weights[name].dims) for name in packing.weights_in(division, part))
        if (product := packing.block_product(division, part)) is not None:
            fresh = next(iter(self._packed(part, Cure.BLOCKS).values()))
            if packing.has_other_scales(division.candidate, product, fresh):
                yield Treatment(Cure.BLOCKS, part, values=values)
        if part.bits:
            yield Treatment(Cure.EIGHT_BITS, part, values=values)
        elif part.precision != "float32":
            yield Treatment(Cure.FLOAT, part, values=values)
        if values or part.precision == "float32":
            yield Treatment(Cure.RESTORE, part, values=values)

    def _is_replaceable(self, part: Part) -> bool:
        """Not if it would read an input that only the reference is given."""
        reference, parts = self.division.reference, self.division.parts
        given = {cut.reference for each in parts for cut in each.cuts} | {*self.division.transposed}
        keys = reference.cone([cut.reference for cut in part.cuts], given)
        read = {name for key in keys for name in reference.reads[key]}
        return given.issuperset(read.intersection(reference.inputs))

    def _pack(self, part: Part, cure: Cure) -> dict[str, Packed]:
        """By the tensor that each makes."""
        division, reference = self.division, self.division.reference
        product = packing.block_product(division, part)
        if product is not None and cure != Cure.FLOAT:
            bits = attribute(product, "bits", 4) if cure == Cure.BLOCKS else 8
            keys = packing.products(division, part)
            return {key: packing.as_blocks(reference, key, product, bits) for key in keys}
        packed = {
            name: packing.as_float16(reference, name)
            if part.precision == "float16"
            else packing.as_int8(reference, name, axis)
            for name, axis in packing.weights_in(division, part).items()
        }
        return {name: each for name, each in packed.items() if each}

    def _store_small(self, proto: onnx.ModelProto, forms: dict[Part, Cure]) -> None:
        graph, packed, whole = proto.graph, dict[str, Packed](), set[str]()
        for part in (each for each in self.division.parts if each in forms):
            if forms[part] == Cure.RESTORE:
                whole.update(packing.weights_in(self.division, part))
            else:
                packed |= self._packed(part, forms[part])
        first: list[Node] = []
        for at, tensor in reversed(list(enumerate(graph.initializer))):
            if tensor.name in packed.keys() - whole:
                first += packed[tensor.name].nodes
                graph.initializer.extend(packed[tensor.name].tensors)
                del graph.initializer[at]
        for node in graph.node:
            if product := packed.get(node.output[0]):
                source = node.input[0]
                node.CopyFrom(product.nodes[0])
                node.input[0] = source
                graph.initializer.extend(product.tensors)
        for node in reversed(first):
            graph.node.insert(0, node)

    def _from_opset(self, proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
        try:
            return at_opset(proto, max(opset, opset_of(proto)))
        except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
            path = self.division.candidate.model.file.path
            raise ModelError(f"{path}: cannot be converted to opset {opset}: {error}") from None


def _prune(graph: onnx.GraphProto) -> None:
    needed = {value.name for value in graph.output}
    for at, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[at]
        else:
            needed.update(reads(node))
    for at, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name not in needed:
            del graph.initializer[at]
