"""The calls that a comparison makes of a model: written out for a device that cannot be run here,
and checked against the recording of what it answered."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from dxonnx.audit.compare.candidates import Unloaded, reference_entry
from dxonnx.audit.compare.measures import conditions_of
from dxonnx.backends.recorded.backend import RecordedBackend, port_json
from dxonnx.bindings.runners.recorded import KEY, call_digest
from dxonnx.core.config import Config
from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.comparison import UNCHANGED
from dxonnx.inputs.registry import everyday_changes, make_domain
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Json, Tensors
from dxonnx.setup.subjects import Subjects, batches


@dataclass(frozen=True)
class Written:
    """The shapes are those of one call."""

    out: str
    model: str
    calls: int
    inputs: list[Json]  # each with its name, type and shape
    outputs: list[Json]
    key: str = KEY


def write_inputs(config: Config, out: Path, listener: Listener) -> Written:
    """For the last of the models, as it is fed beside the first."""
    if len(config.models) > 2:
        raise ConfigError("record takes the reference, and at most one file that the device runs")
    if out.suffix.lower() != ".npz":
        raise ConfigError(f"{out}: --out must end in .npz")
    check_new_file(out)
    listener.progress(Progress("Loading models"))
    reference = reference_entry(config)
    subjects = Subjects.open(config, reference=reference)
    models = subjects.load_models()
    model = models[reference - 1]
    if not model.file.takes_any_input:
        raise ModelError(f"{model.file.path}: is a recording. Give the file that the device runs.")
    for note in subjects.notes(models):
        listener.note(note)
    first, outputs = model.network.feed(model.network.probes[0]), _outputs(model)
    out.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        parts = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=out.parent)) for name in first
        }
        calls: dict[str, None] = {}
        for _, fed in _calls(subjects, model, listener):
            if any(t.shape != first[n].shape or t.dtype.hasobject for n, t in fed.items()):
                raise ModelError(
                    f"{model.file.path}: its inputs are text, or differ in shape between seeds, "
                    "so they fit in no array. Export it with inputs of a fixed size."
                )
            if (digest := call_digest(fed)) not in calls:
                calls[digest] = None
                for name, tensor in fed.items():
                    parts[name].write(tensor.tobytes())
        key = {
            "inputs": [port_json(port) for port in model.file.inputs],
            "outputs": outputs,
            "precision": model.network.precision,
            "bytes": model.file.cost,
            "is_onnx": model.file.is_onnx,
            "calls": list(calls),
        }
        _pack(out, first, parts, key)
    inputs = [{"name": n, "type": t.dtype.name, "shape": list(t.shape)} for n, t in first.items()]
    listed = [{"name": o["name"], "type": o["dtype"], "shape": o["called_shape"]} for o in outputs]
    return Written(str(out), model.name, len(calls), inputs, listed)


def check_recordings(subjects: Subjects, models: Sequence[Model], listener: Listener) -> None:
    """A recording of other inputs is the user's mistake, and no fault of the device."""
    for model in models:
        if not isinstance(file := model.file, RecordedBackend):
            continue
        if isinstance(model, Unloaded):
            raise model.error
        for what, fed in _calls(subjects, model, listener):
            if not file.answers(fed):
                raise SeedError(
                    f"{file.path}: does not belong to these inputs: it has no answer for {what}. "
                    "Give compare the seeds, --offset and settings that `dxonnx record` had, or "
                    "record again."
                )


def _calls(subjects: Subjects, model: Model, listener: Listener) -> Iterator[tuple[str, Tensors]]:
    """Each with words for it."""
    seeds, window, network = subjects.seeds, subjects.window, model.network
    changes = everyday_changes(make_domain(seeds.space, subjects.config.features), seeds)
    names = [UNCHANGED, *(change.name for change in changes)]
    for batch in batches(seeds, window, subjects.shard_size):
        for inputs in conditions_of(batch, changes) if len(batch.values) else ():
            singles = model.encoder.singly(inputs.values)
            for index, single in zip(batch.indices.tolist(), singles, strict=True):
                yield f"seed {index} ({names[inputs.condition]})", network.feed(single)
            done = int(batch.indices[-1]) + 1 - window.start
            listener.progress(Progress("Making the inputs", done, len(window)))
    for probe in network.probes:
        yield "the inputs on which models are first tried", network.feed(probe)


def _outputs(model: Model) -> list[Json]:
    outputs = []
    for port in model.file.outputs:
        results = model.network.probed(port.name)
        is_numbers = isinstance(results[0], np.ndarray) and results[0].dtype.kind in "fiub"
        if not (is_numbers and model.outputs[port.name].is_steady):
            raise ModelError(
                f"{model.file.path}: its output {port.name!r} is no tensor of numbers of a fixed "
                "size, so it cannot be recorded in an array."
            )
        facts = model.outputs[port.name].facts
        known = replace(
            port,
            dtype=results[0].dtype,
            quantisation=facts.quantisation,
            last_step="linear" if facts.is_affine else None,
        )
        if facts.ending.squash and not facts.ending.shares:
            squash = "log_softmax" if facts.ending.log else facts.ending.squash
            known = replace(known, last_step=squash)
        outputs.append(port_json(known) | {"called_shape": list(results[0].shape)})
    return outputs


def _pack(out: Path, like: Tensors, parts: Mapping[str, IO[bytes]], key: Json) -> None:
    """As `numpy.savez` would, but without holding the arrays in memory."""
    with tempfile.TemporaryDirectory(".partial", ".", out.parent) as folder:
        with zipfile.ZipFile(partial := Path(folder, out.name), "w") as archive:
            for name, part in parts.items():
                header = np.lib.format.header_data_from_array_1_0(like[name])
                header |= {"shape": (len(key["calls"]), *like[name].shape), "fortran_order": False}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    part.seek(0)
                    shutil.copyfileobj(part, member)
            with archive.open(f"{KEY}.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(json.dumps(key).encode()))
        partial.replace(out)
