"""The categories that a graph's encoders list for an input."""

import onnx

_KEEP_VALUES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"}
# OneHotEncoder and CategoryMapper have the first two, and LabelEncoder has the rest.
_TEXT_LISTS = ("cats_strings", "keys_strings", "classes_strings")
_NUMBER_LISTS = ("cats_int64s", "keys_int64s")


def is_split_into_words(graph: onnx.GraphProto, value: onnx.ValueInfoProto) -> bool:
    """Whether an input takes strings for a tokenizer in the graph, and so takes no categories."""
    if value.type.tensor_type.elem_type != onnx.TensorProto.STRING:
        return False
    derived = {value.name}
    for node in (node for node in graph.node if derived.intersection(node.input)):
        if "Tokenizer" in node.op_type or "StringSplit" in node.op_type:
            return True
        derived.update(node.output)
    return False


def listed_categories(
    graph: onnx.GraphProto, value: onnx.ValueInfoProto
) -> tuple[tuple[str, ...], bool]:
    """Empty unless the input goes straight to an operator that looks its values up. Also whether
    that operator fails on any other value."""
    is_text = value.type.tensor_type.elem_type == onnx.TensorProto.STRING
    same, found, is_strict = {value.name}, [], False
    for node in graph.node:
        if node.op_type == "Where" and same.intersection(node.input[1:]):  # it fills the gaps
            same.update(node.output)
        if not node.input or node.input[0] not in same:
            continue
        if node.op_type in _KEEP_VALUES:
            same.update(node.output)
        for each in node.attribute if node.domain == "ai.onnx.ml" else ():
            if each.name in _TEXT_LISTS:
                found += [word.decode(errors="replace") for word in each.strings]
            elif each.name == "zeros":
                is_strict |= not each.i
            elif each.name in _NUMBER_LISTS and not is_text:
                found += map(str, each.ints)
    return tuple(dict.fromkeys(found)), is_strict
