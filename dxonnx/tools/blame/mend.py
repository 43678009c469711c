"""Write the candidate with its worst parts restored, and measure what each of them brings."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from dxonnx.backends.onnx.graph import read_model
from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.tools.blame.graph import inlined
from dxonnx.tools.blame.hybrid import hybrid
from dxonnx.tools.blame.measure import Outputs, Yardstick
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.blame.result import Mended, Step

_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, with room to spare


def check_weights_file(path: Path, model_bytes: int) -> None:
    """A mended model holds at most the weights of both, and may then need a second file."""
    if model_bytes > _LARGEST_FILE:
        check_new_file(_weights_path(path), "--mend")


def _weights_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def mend(division: Division, parts: Sequence[Part], held_out: Yardstick, path: Path) -> Mended:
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
        size, inputs = _size(proto), [each.name for each in proto.graph.input]
        steps.append(step(parts[count - 1], held_out.run(candidate.open(proto), inputs), size))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".dxonnx-", dir=path.parent) as scratch:
            written = _write(final, Path(scratch, path.name), candidate.model.file.path)
            session = candidate.open(read_model(written[-1]).proto())
            size = sum(file.stat().st_size for file in written)
            steps.append(step(parts[-1], held_out.run(session, candidate.inputs), size))
            del session  # it holds the file open
            for file in written:
                check_new_file(path.with_name(file.name), "--mend")
            for file in written:
                file.rename(path.with_name(file.name))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from None
    return Mended(str(path), len(held_out.seeds), steps)


def _size(proto: onnx.ModelProto) -> int:
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    return proto.ByteSize() + sum(int(entry.value) for entry in entries if entry.key == "length")


def _write(proto: onnx.ModelProto, path: Path, source: Path) -> list[Path]:
    """The files, with the model's own last. Weights go beside it only if they must."""
    is_large, weights = _size(proto) > _LARGEST_FILE, _weights_path(path)
    for tensor in proto.graph.initializer:
        if tensor.external_data:
            tensor.CopyFrom(inlined(tensor))
    onnx.save(proto, path, "protobuf", save_as_external_data=is_large, location=weights.name)
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        if _is_valid(source):  # onnxruntime runs many files that the checker refuses
            raise ModelError(f"{source}: its mended copy is not valid ONNX: {error}") from None
    return [weights, path] if is_large else [path]


def _is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True
