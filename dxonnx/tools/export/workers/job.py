"""What every worker shares: the request, the test inputs and the reply."""

from __future__ import annotations

import gc
import importlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ....bindings.sources.shapes import spell
from ....portable.guards import Refusal, root_cause, step

REQUEST = "request.json"
REPLY = "reply.json"
MODEL = "model.onnx"
_OBJECTS_PER_COLLECTION = 100_000  # a framework and its exporter make millions, most of which stay

# Exporters take a size of 1 for a constant, so they trace the first batch and meet 1 in the check.
BATCH_SIZES = (2, 1, 3)
MAX_INPUT_VALUES = 2**28

_PACKAGES = {
    "pytorch": "torch and onnxscript",
    "keras": "keras, with torch and onnxscript or with tensorflow and tf2onnx",
    "tensorflow": "tensorflow and tf2onnx",
    "mxnet": "mxnet 1.9 and onnx 1.8, on Python 3.8",
}


@dataclass(frozen=True)
class Input:
    shape: Sequence[int | None]  # None: any size
    dtype: str | None = None
    rows: str | None = None  # a .npy file of real inputs

    def sample(self, batch: int, random: np.random.RandomState, signed: bool) -> np.ndarray:
        shape = [batch if size is None else size for size in self.shape]
        dtype = np.dtype(self.dtype or "float32")
        if self.rows:
            start = sum(BATCH_SIZES[: BATCH_SIZES.index(batch)])
            rows = np.arange(start, start + shape[0])
            values = np.load(self.rows).take(rows, axis=0, mode="wrap")
        elif dtype.kind == "f":
            values = random.standard_normal(shape) if signed else random.random_sample(shape)
        else:  # 0 and 1 are valid as token numbers and as masks
            values = random.randint(256 if dtype == np.uint8 else 2, size=shape)
        return np.asarray(values, dtype)


@dataclass
class Job:
    folder: Path
    framework: str
    kind: str
    source: str
    weights: str | None
    inputs: list[Input]
    opset: int | None
    trust: bool
    notes: list[str] = field(default_factory=list)
    probes: list[str] = field(default_factory=list)

    @property
    def model_file(self) -> str:
        return str(self.folder / MODEL)

    def given_inputs(self) -> list[Input]:
        """The inputs of a model whose file does not record them."""
        if not self.inputs:
            raise Refusal("does not record its input's shape. Give it, as in --input Nx3x224x224.")
        return self.inputs

    def fit_inputs(self, declared: Sequence[Input]) -> list[Input]:
        """The inputs that the file records, with what `--input` adds to them."""
        if self.inputs and len(self.inputs) != len(declared):
            raise Refusal(f"takes {len(declared)} inputs, but --input gives {len(self.inputs)}")
        fitted = [
            _fit(own, self.inputs[i]) if self.inputs else own for i, own in enumerate(declared)
        ]
        for each in fitted:
            if None in each.shape[1:]:
                raise Refusal(f"takes {spell(each.shape)}. Give a size to check with --input.")
            if np.prod([size or 1 for size in each.shape], dtype=float) > MAX_INPUT_VALUES:
                raise Refusal(f"takes {spell(each.shape)}: more than {MAX_INPUT_VALUES:,} values")
        return fitted

    def probe(
        self,
        inputs: Mapping[str, Input],
        run: Callable[[dict[str, np.ndarray]], Mapping[str, np.ndarray]],
        by_name: bool = False,
    ) -> list[np.ndarray]:
        """Save what `run`, the framework, makes of some test inputs. Returns the first of them.

        Exporters keep the order of the outputs, unless they go `by_name`.
        """
        random = np.random.RandomState(0)
        batches = [
            {name: each.sample(size, random, signed=size == 1) for name, each in inputs.items()}
            for size in BATCH_SIZES
        ]
        for index, batch in enumerate(batches):
            shapes = ", ".join("x".join(map(str, array.shape)) for array in batch.values())
            with step(f"does not run on an input of shape {shapes}"):
                outputs, again = run(batch), run(batch)
            if not all(
                np.allclose(outputs[k], again[k], 1e-4, 1e-6, equal_nan=True) for k in again
            ):
                raise Refusal(
                    "gives different outputs for the same input, so its export cannot be checked. "
                    "Was it saved in training mode, with dropout on?"
                )
            arrays: dict[str, Any] = {f"input {name}": array for name, array in batch.items()}
            for at, (name, array) in enumerate(outputs.items()):
                arrays[f"output {name if by_name else f'#{at}'}"] = array
            self.probes.append(f"probe{index}.npz")
            np.savez(self.folder / self.probes[-1], **arrays)
        return list(batches[0].values())


def _fit(own: Input, given: Input) -> Input:
    shape = list(given.shape)
    if shape and own.shape and shape[0] is None:
        shape[0] = own.shape[0]
    if len(shape) != len(own.shape) or any(
        s not in (None, shape[i]) for i, s in enumerate(own.shape)
    ):
        raise Refusal(f"takes {spell(own.shape)}, but --input gives {spell(given.shape)}")
    return replace(given, shape=shape, dtype=own.dtype)


def _export(job: Job) -> str:
    try:
        worker = importlib.import_module(f"{__package__}.from_{job.framework}")
    except Exception as error:  # a framework that is too old for its NumPy fails in other ways
        raise Refusal(
            f"exporting it needs {_PACKAGES[job.framework]}, and {sys.executable} says "
            f"{root_cause(error)}. Name an environment that has them with --python."
        ) from None
    with step("the exporter failed"):
        return worker.export(job)


def main(place: str) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    folder = Path(place)
    request = json.loads((folder / REQUEST).read_text())
    request["inputs"] = [Input(**fields) for fields in request["inputs"]]
    job = Job(folder, **request)
    reply: dict[str, Any]
    try:
        reply = {"exporter": _export(job), "notes": job.notes, "probes": job.probes}
    except Refusal as refusal:
        reply = {"error": str(refusal), "file": refusal.file or job.source}
    (folder / REPLY).write_text(json.dumps(reply))
    gc.freeze()  # or Python would look for garbage among them all as it ends
