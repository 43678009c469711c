"""Compare an exported file in onnxruntime with what the framework itself computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from dxonnx.backends.onnx.graph import read_model
from dxonnx.backends.onnx.runtime.session import crashes
from dxonnx.core.errors import ModelError

# As a share of the output's largest magnitude. Rounding in float32 is some 100 times smaller.
_TOLERANCE = 1e-3
_HALF_TOLERANCE = 2e-2
_NOISE_FLOOR = 1e-6


@dataclass(frozen=True)
class Check:
    inputs: tuple[str, ...]  # each as "name float32 N×3×224×224"
    outputs: tuple[str, ...]
    batches: int
    difference: float  # the largest, over every output value
    notes: tuple[str, ...] = ()


def check(model: Path, probes: Sequence[Path], source: str) -> Check:
    """Each probe is an .npz file with a batch of inputs and the framework's outputs for it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    notes = []
    if _crashes_optimiser(model):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        notes.append(
            f"onnxruntime {onnxruntime.__version__} crashes when it optimises this float16 graph "
            'fully, as it does by default. It was checked at the level "extended": set '
            'optimization = "extended" in its [[models]] entry, and likewise wherever it is to run.'
        )
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base class
        cause = " ".join(str(error).replace(str(model), "the export").split())
        raise ModelError(f"{source}: onnxruntime rejects the exported model: {cause}") from None
    differences = [each for probe in probes for each in _differences(session, probe, source)]
    if not differences:
        raise ModelError(
            f"{source}: gives no finite output on the test inputs, so the export cannot be "
            "checked. Give real inputs with --input FILE.npy."
        )
    return Check(
        tuple(map(_describe, session.get_inputs())),
        tuple(map(_describe, session.get_outputs())),
        len(probes),
        max(differences),
        tuple(notes),
    )


def _crashes_optimiser(model: Path) -> bool:
    try:
        serialised = read_model(model).untouched()
    except ModelError:  # onnxruntime gives its own cause, and an audit's limits do not bind here
        return False
    return serialised.may_crash_optimiser and crashes(serialised, "all", {})


def _differences(session: Any, probe: Path, source: str) -> list[float]:
    inputs = [each.name for each in session.get_inputs()]
    outputs = [each.name for each in session.get_outputs()]
    with np.load(probe) as arrays:
        feed = _match(arrays, "input", inputs, source)
        expected = _match(arrays, "output", outputs, source)
    try:
        results = session.run(outputs, feed)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise ModelError(f"{source}: the exported model fails in onnxruntime: {cause}") from None
    differences = (
        _difference(np.asarray(result), expected[name], f"{source}: the export's output {name!r}")
        for name, result in zip(outputs, results, strict=True)
    )
    return [each for each in differences if each is not None]


def _match(arrays: Any, side: str, names: list[str], source: str) -> dict[str, np.ndarray]:
    """The probe's inputs or outputs under the graph's names: by name if it can, else in order."""
    found = {key.partition(" ")[2]: arrays[key] for key in arrays if key.startswith(side)}
    if found.keys() >= set(names) and (side == "input" or len(found) == len(names)):
        return {name: found[name] for name in names}  # exporters drop inputs that nothing reads
    if len(found) != len(names):
        raise ModelError(f"{source}: has {len(found)} {side}s, but its export has {len(names)}")
    return dict(zip(names, found.values(), strict=True))


def _difference(result: np.ndarray, expected: np.ndarray, subject: str) -> float | None:
    if result.shape != expected.shape:
        raise ModelError(f"{subject} has shape {result.shape}; the original's is {expected.shape}")
    tolerance = _HALF_TOLERANCE if expected.dtype == np.float16 else _TOLERANCE
    if expected.dtype.kind != "f":
        tolerance = 0
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(result[~finite], expected[~finite], equal_nan=True):
        raise ModelError(f"{subject} differs from the original's where that is NaN or infinite")
    if not finite.any():
        return None
    difference = float(np.abs(result[finite] - expected[finite]).max())
    allowed = tolerance * np.abs(expected[finite]).max() + _NOISE_FLOOR
    if not difference <= allowed:
        raise ModelError(
            f"{subject} differs from the original's by {difference:.3g} (allowed: {allowed:.3g}). "
            "Tracing a branch that depends on the input is the usual cause."
        )
    return difference


def _describe(port: Any) -> str:
    kind = port.type.removeprefix("tensor(").removesuffix(")")
    kind = {"float": "float32", "double": "float64"}.get(kind, kind)
    sizes = [
        str(size) if isinstance(size, int) else "?" if axis else "N"
        for axis, size in enumerate(port.shape)
    ]
    return f"{port.name} {kind} {'×'.join(sizes)}".strip()
