"""Notice seeds that are token ids, which a search would take for measurements."""

from dxonnx.model import Model
from dxonnx.preprocessing.text_files import takes_text
from dxonnx.spaces import NumericSpace

_PASSED = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Flatten"}


def token_id_note(model: Model) -> str | None:
    if not isinstance(model.space, NumericSpace):
        return None
    spec = model.network.interface.inputs[0]
    if not takes_text(model.config, spec) and not _is_looked_up(model, spec.name):
        return None
    return (
        f"{model.name} takes token ids in {spec.name!r}, but these seeds are numbers, so a change "
        "turns a token into an unrelated one and findings say little. Give sentences as seeds, "
        "with the model's tokenizer.json beside it or named as `tokenizer` in its [[models]] entry."
    )


def _is_looked_up(model: Model, name: str) -> bool:
    """Whether an input with several values picks the rows of a table of embeddings."""
    probe = model.network.probes[0][name]
    if probe.ndim != 2 or probe.size < 2:
        return False
    graph, ids = model.file.proto().graph, {name}
    tables = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 2}
    for node in graph.node:
        if node.op_type in _PASSED and node.input[0] in ids:
            ids.add(node.output[0])
        elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] in ids:
            return True
    return False
