"""Build the candidate with some of its parts taken from the reference."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper

from dxonnx.tools.blame.graph import Node, bodies, reads
from dxonnx.tools.blame.parts import Division, Part


def hybrid(division: Division, restored: Collection[Part]) -> onnx.ModelProto:
    """It has the candidate's inputs and outputs. Where the two models are fed differently, it may
    need the reference's inputs as well."""
    reference, candidate = division.reference, division.candidate
    made: dict[str, Node] = {}

    def add(node: Node) -> str:
        made.update(dict.fromkeys(filter(None, node.output), node))
        return node.output[0]

    def cast(name: str, source: np.dtype[np.generic], target: np.dtype[np.generic]) -> str:
        if source == target:
            return name
        to = helper.np_dtype_to_tensor_dtype(target)
        return add(helper.make_node("Cast", [name], [f"{name}/{target.name}"], to=to))

    cuts = {cut.reference: cut for part in division.parts for cut in part.cuts}
    taken = {cut.reference for part in restored for cut in part.cuts}
    supplied = {name: name for name in taken}
    for name in taken.intersection(reference.inputs):
        first = next(iter(cuts[name].forms))
        supplied[name] = cast(first, cuts[name].forms[first], cuts[name].dtype)
    for name, (source, order) in division.transposed.items():
        add(helper.make_node("Transpose", [source], [name], perm=order))
    for part in (each for each in division.parts if each in restored):
        # A restored part reads the same form of each tensor as the part that it replaces.
        read = {name for key in part.nodes for name in candidate.reads[key]}
        for key in reference.cone([cut.reference for cut in part.cuts], cuts):
            renamed = dict(supplied)
            for name in (cuts.keys() & reference.reads[key]) - taken:
                forms = cuts[name].forms
                form = next((each for each in forms if each in read), next(iter(forms)))
                renamed[name] = cast(form, forms[form], cuts[name].dtype)
            add(_reading(reference.nodes[key], renamed))
    replaced = {
        form: cast(supplied[name], cuts[name].dtype, dtype)
        for name in taken
        for form, dtype in cuts[name].forms.items()
        if form not in candidate.inputs
    }
    for key, node in candidate.nodes.items():
        fused = candidate.lowered.get(key)
        is_whole = fused and replaced.keys().isdisjoint(fused.reads)
        add(_reading(fused.original if fused and is_whole else node, replaced))
    for name in replaced.keys() & candidate.outputs:
        last = made.get(replaced[name])
        if last is not None and last.op_type == "ZipMap":  # Identity takes no maps
            made[name] = _reading(last, {})
            made[name].output[0] = name
        else:
            made[name] = helper.make_node("Identity", [replaced[name]], [name])
    return _model(division, _needed(made, candidate.outputs))


def _reading(node: Node, renamed: Mapping[str, str]) -> Node:
    """A copy of the node that reads other tensors."""
    copy = Node()
    copy.CopyFrom(node)
    pending = [copy]
    while pending:
        inner = pending.pop()
        inner.input[:] = [renamed.get(name, name) for name in inner.input]
        pending += [each for body in bodies(inner) for each in body.node]
    return copy


def _needed(made: Mapping[str, Node], outputs: list[str]) -> list[Node]:
    """The nodes that the outputs need, each after those that it reads."""
    ordered: dict[int, Node] = {}
    seen: set[int] = set()
    pending = [(made[name], False) for name in reversed(outputs) if name in made]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            ordered[id(node)] = node
        elif id(node) not in seen:
            seen.add(id(node))
            pending.append((node, True))
            pending += [(made[name], False) for name in reversed(reads(node)) if name in made]
    return list(ordered.values())


def _model(division: Division, nodes: list[Node]) -> onnx.ModelProto:
    ours, theirs = division.reference.proto, division.candidate.proto
    read = {name for node in nodes for name in reads(node)} | set(division.candidate.outputs)
    names: set[str] = set()
    for node in nodes:
        while node.name in names:  # onnxruntime refuses two nodes of one name
            node.name += "_"
        names.update(filter(None, [node.name]))
    fed = read - division.transposed.keys()
    graph = helper.make_graph(
        nodes,
        theirs.graph.name or "mended",
        [*theirs.graph.input, *(each for each in ours.graph.input if each.name in fed)],
        theirs.graph.output,
        [each for p in (theirs, ours) for each in p.graph.initializer if each.name in read],
        theirs.graph.doc_string,
    )
    versions: dict[str, int] = {}
    for each in (*theirs.opset_import, *ours.opset_import):
        versions[each.domain] = max(each.version, versions.get(each.domain, 0))
    return onnx.ModelProto(
        ir_version=max(ours.ir_version, theirs.ir_version),
        opset_import=[helper.make_opsetid(*each) for each in versions.items()],
        producer_name="dxonnx",
        domain=theirs.domain or None,
        model_version=theirs.model_version or None,
        doc_string=theirs.doc_string,
        metadata_props=theirs.metadata_props,
        graph=graph,
    )
