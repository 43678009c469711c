"""Write the candidate with its worst parts restored, and measure what each of them brings."""

from collections.abc import Sequence
from pathlib import Path

from dxonnx.backends.onnx.graph import read_model
from dxonnx.core.destinations import draft_of, publish
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Outputs
from dxonnx.tools.blame.hybrid import hybrid
from dxonnx.tools.blame.measure import Yardstick
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.blame.result import Mended, Step
from dxonnx.tools.blame.writing import save, size_of


def restore(division: Division, parts: Sequence[Part], held_out: Yardstick, path: Path) -> Mended:
    """The last step is measured on the file itself, which appears only once it has run."""
    candidate = division.candidate
    before = held_out.error(held_out.untouched, division.selected)

    def step(part: Part | None, outputs: Outputs, size: int) -> Step:
        names = division.reference.names(part.reference_nodes if part else ())
        error = held_out.error(outputs, division.selected) / before if before else 0
        return Step(names, held_out.drift(outputs), float(f"{error:.4g}"), size)

    steps = [step(None, held_out.untouched, candidate.model.file.cost)]
    final = hybrid(division, parts)
    if len(final.graph.input) > len(candidate.inputs):
        raise ModelError(
            f"{candidate.model.file.path}: cannot be mended, because a part to restore reads the "
            "input, which is prepared otherwise for the reference. Check both models' "
            "preprocessing."
        )
    for count in range(1, len(parts)):
        proto = hybrid(division, parts[:count])
        size, inputs = size_of(proto), [each.name for each in proto.graph.input]
        steps.append(step(parts[count - 1], held_out.run(candidate.open(proto), inputs), size))
    with draft_of(path) as draft:
        save(final, draft, candidate.model.file.path)
        session = candidate.open(read_model(draft).proto())
        size = sum(file.stat().st_size for file in draft.parent.iterdir())
        steps.append(step(parts[-1], held_out.run(session, candidate.inputs), size))
        del session  # it holds the file open
        publish(draft, path, "--mend")
    return Mended(str(path), len(held_out.seeds), steps)
