"""Tell the user of the outputs that are left out of an audit."""

from collections.abc import Iterator, Sequence

from dxonnx.kinds.embeddings.recogniser import sign_of_embedding
from dxonnx.kinds.maps.outputs import layout_of
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output, rows_of_scores
from dxonnx.setup.head_choice import Match, table_of


def unchecked_notes(models: Sequence[Model], matches: Sequence[Match]) -> list[str]:
    """A note for each output that looks like a head of its own, and is not among `matches`."""
    notes: dict[str, str] = {}
    for at, model in enumerate(models):
        compared = [match.outputs[at] for match in matches]
        claimed = {name for match in matches for name in match.suggested[at].claims}
        for name, keys in _left_out(model, compared, claimed):
            if any(name not in other.outputs for other in models):
                cause = f"the other models have no match for {model.name}'s output {name!r}."
            else:
                cause = f"the output {name!r}. To compare it too, add {table_of(name)} with {keys}."
            notes[name] = f"Not checked: {cause}"
    return list(notes.values())


def _left_out(
    model: Model, compared: Sequence[Output], claimed: set[str]
) -> Iterator[tuple[str, str]]:
    """The name of each such output, and the keys that would compare it."""
    outputs = list(model.outputs.values())
    covered = {output.ending.logits for output in compared} | claimed
    rows = {output.name for output in rows_of_scores(outputs)}
    sources = {output.facts.source for output in compared}
    for output in outputs:
        is_covered = bool({output.name, output.ending.logits} & covered)
        if sign_of_embedding(output, model):
            if not is_covered:
                yield output.name, 'kind = "cosine"'
        elif output.name in rows and not is_covered:
            yield output.name, _keys_for_row(output)
        # A detector claims all its outputs, but its oracle reads no map among them.
        elif layout_of(model, output) and output.facts.source not in sources:
            yield output.name, 'kind = "masks", or with kind = "psnr" if it is an image'
        elif not is_covered and _is_further_result(output, compared):
            yield output.name, 'kind = "distance" and a tolerance'


def _is_further_result(output: Output, compared: Sequence[Output]) -> bool:
    """Whether it has several axes, as landmarks do, and is no step towards a compared output."""
    if not (len(output.shape) > 1 and output.is_steady and output.varies):
        return False
    return not any(output.facts.source in each.facts.upstream for each in compared)


def _keys_for_row(output: Output) -> str:
    if output.ending.squash:
        return f'kind = "{"labels" if output.is_sigmoid and output.shape else "argmax"}"'
    return 'kind = "distance" and a tolerance, or with kind = "argmax" if it holds class scores'
