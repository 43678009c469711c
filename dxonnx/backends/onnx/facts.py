"""What a graph shows about one of its outputs. Each fact is read when it is first asked for."""

# mypy takes a cached property to be read-only, and so unfit to replace a plain default.
# mypy: disable-error-code="override"

import weakref
from collections.abc import Iterable, Sequence, Set
from functools import cached_property

import onnx_ir as ir

from dxonnx.backends.facts import DECISIONS, SIGMOIDS, SOFTMAXES, Cut, Facts, FeatureEnding
from dxonnx.backends.onnx.graph import box_selection, operators
from dxonnx.backends.onnx.graph.ending import decides, origin, read_ending
from dxonnx.backends.onnx.graph.features import feature_ending
from dxonnx.backends.onnx.graph.map_ending import finishing_steps
from dxonnx.backends.onnx.graph.query import ancestors, attribute, name_of, quantisation
from dxonnx.backends.onnx.graph.thresholds import read_cut
from dxonnx.backends.onnx.runtime.network import GraphNetwork
from dxonnx.core.errors import ModelError

_AFFINE = operators.MATRIX_PRODUCTS | operators.CONVOLUTIONS | operators.LINEAR_MODELS | {"Add"}
_NORMALISING = ("LpNormalization", "Normalizer", "Div", "Mul")


class GraphFacts(Facts):
    def __init__(self, value: ir.Value, varies: bool, network: GraphNetwork) -> None:
        super().__init__(name_of(value), read_ending(value), quantisation(value))
        self._value, self._network, self.varies = value, weakref.proxy(network), varies
        self.origin, self._last = name_of(origin(value)), origin(value).producer()
        if (last := self._last) is not None:
            self.is_ranked = last.op_type == "TopK" or _is_best_probability(last)
            # Boosted classifiers use these operators too, but then a sigmoid or a softmax follows.
            is_plain = attribute(last, "post_transform", "NONE") == "NONE"
            if is_plain and last.op_type.endswith("Regressor"):
                self.regressor = last.op_type
        self.is_affine = last is None or last.op_type in _AFFINE
        self.may_be_normalised = last is not None and last.op_type in _NORMALISING
        steps = finishing_steps(value)
        source = steps[-1][1] if steps else value
        self.finishing, self.source = {op_type for op_type, _ in steps}, name_of(source)
        self.source_step = maker.op_type if (maker := source.producer()) else None
        for op_type, taken in steps:
            if op_type in SIGMOIDS | SOFTMAXES | DECISIONS:
                self.unsquashed = name_of(taken)

    def decides(self, scores: Facts, binary: bool) -> bool:
        return isinstance(scores, GraphFacts) and decides(self._value, scores._value, binary)

    @cached_property
    def upstream(self) -> Set[str]:
        return _tensors([self._value])

    @cached_property
    def before(self) -> Set[str]:
        node = self._last or self._value.producer()
        return _tensors(each for each in (node.inputs if node else ()) if each is not None)

    @cached_property
    def features(self) -> FeatureEnding | None:
        return feature_ending(self._value)

    @cached_property
    def cut(self) -> Cut | None:
        return read_cut(self._value)

    @cached_property
    def ranked_classes(self) -> int:
        network, after = self._network, self._value
        for op_type, value in finishing_steps(self._value):
            if op_type == "ArgMax" and (node := after.producer()) is not None:
                try:
                    read = network.reader([name_of(value)], exact=True)
                    (scores,) = read(network.one_run(network.probes[0]))
                except ModelError:  # only the rewritten graph has failed
                    return 0
                return int(scores.shape[attribute(node, "axis", 0)])
            after = value
        return 0

    @cached_property
    def selects(self) -> bool:
        return any(n.op_type in operators.SELECTIONS for n in box_selection.tail([self._value]))

    @cached_property
    def follows_selection(self) -> bool:
        return any(node.op_type in operators.SELECTIONS for node in ancestors([self._value]))

    def candidates(self, others: Sequence[Facts]) -> list[str]:
        values = [each._value for each in (self, *others) if isinstance(each, GraphFacts)]
        return list(map(name_of, box_selection.before_selection(self._network.structure, values)))

    @cached_property
    def score_cutoff(self) -> float:
        return box_selection.score_cutoff([self._value])

    @cached_property
    def class_count(self) -> int:
        return box_selection.class_count([self._value])

    @cached_property
    def score_widths(self) -> Set[int]:
        nodes = box_selection.tail([self._value])
        names = (name_of(n.outputs[0]) for n in nodes if n.op_type in ("Softmax", "Sigmoid"))
        return {side for name in names for side in self._network.shapes.get(name, ())[-1:]}


def _tensors(values: Iterable[ir.Value]) -> Set[str]:
    return {each.name for node in ancestors(values) for each in node.outputs if each.name}


def _is_best_probability(node: ir.Node) -> bool:
    taken = [value for value in node.inputs[:1] if value is not None]
    return node.op_type == "ReduceMax" and any(read_ending(v).squash == "softmax" for v in taken)
