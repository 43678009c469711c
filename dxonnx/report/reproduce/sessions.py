"""Run one model file as the audit ran it."""

import contextlib
import io
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from dxonnx.backends.onnx.runtime.session import _LEVELS, CPU, CUDA
from dxonnx.core.layout import InputSpec
from dxonnx.core.states import find_states
from dxonnx.portable.arrays import Answers, Array, Json, Tensors
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.encoders.base import Encoder

TYPES = {"float": "float32", "double": "float64", "string": "object"}
FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}


def open_session(path: Path, provider: str, settings: Json, environment: Json) -> Any:
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = _LEVELS[settings.get("optimization", "all")]
    if settings.get("exact_int8"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    with path.open("rb") as file:  # onnxruntime would go by the file's name
        is_ort = file.read(8)[4:] == b"ORTM"
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    if provider == CUDA and CUDA in ort.get_available_providers():
        providers = [(CUDA, environment.get("cuda_options", {})), CPU]
        # CUDA can fail to start in many ways, and the caller says so if it has.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            if hasattr(ort, "preload_dlls"):  # it finds the CUDA and cuDNN that pip installed
                ort.preload_dlls()
            return ort.InferenceSession(str(path), options, providers)
    return ort.InferenceSession(str(path), options, [CPU])


def is_off_its_device(session: Any, provider: str) -> bool:
    """onnxruntime can fall back to the CPU in any call, so ask after the last."""
    return provider == CUDA and CUDA not in session.get_providers()


def matched(recorded: Sequence[str], present: Sequence[str], what: str) -> dict[str, str]:
    """The present name of each recorded input or output. Renamed ones are matched in order."""
    gone = [name for name in recorded if name not in present]
    new = [name for name in present if name not in recorded]
    if gone and len(gone) != len(new):
        raise ValueError(f"its {what}s are {list(present)}, but the audit used {list(recorded)}")
    return {name: name for name in recorded} | dict(zip(gone, new, strict=False))


def specs(entries: Sequence[Any]) -> list[InputSpec]:
    """Inputs or outputs as the file declares them. Only floats can be a state."""
    found = []
    for entry in entries:
        shape = tuple(side if isinstance(side, int) and side > 0 else None for side in entry.shape)
        found.append(InputSpec(entry.name, shape, np.dtype(FLOATS.get(entry.type, object))))
    return found


def feeds(session: Any, encoder: Encoder, value: Array, fixed: Json) -> tuple[Tensors, int]:
    """What the graph is fed for one input, and how many copies of the input that holds."""
    entries = {entry.name: entry for entry in session.get_inputs()}
    sides = {
        name: [side if isinstance(side, int) and side > 0 else 0 for side in entry.shape]
        for name, entry in entries.items()
    }
    encoded = next(encoder.singly(value[None]))
    if len(encoded) + len(fixed) < len(entries):  # a state that nothing feeds starts at zero
        states = find_states(specs(session.get_inputs()), specs(session.get_outputs()))
        fixed = {name: 0 for name in states if name not in encoded} | fixed
    free = [name for name in entries if name not in fixed]
    if set(free) <= set(encoded):  # a new release may have dropped an input
        encoded = {name: tensor for name, tensor in encoded.items() if name in free}
    fed, copies = {}, 1
    for recorded, name in matched(list(encoded), free, "input").items():
        if encoder.batched:
            copies = max([*sides[name][:1], copies])  # a graph may insist on a batch of several
        batch = encoded[recorded]
        fed[name] = batch.repeat(copies, 0) if encoder.batched else batch[0, ...]
    axes = {pair for n in fed for pair in zip(entries[n].shape, fed[n].shape, strict=False)}
    shared = {a: n for a, n in axes if a and all(n == m for b, m in axes if a == b)}
    for name in fixed.keys() & entries.keys():
        entry, wanted = entries[name], sides[name]
        kind = entry.type.removeprefix("tensor(").removesuffix(")")
        held = np.array(fixed[name], TYPES.get(kind, kind), ndmin=len(wanted))
        if np.ndim(fixed[name]) == 0:  # one number fills the axes that it shares with the seeds
            wanted = [n or shared.get(a, 0) for n, a in zip(wanted, entry.shape, strict=True)]
        shape = [side or own for side, own in zip(wanted, held.shape, strict=False)]
        fed[name] = np.broadcast_to(held, shape or held.shape).copy()
    return fed, copies


def without_dropped(decoder: Decoder, present: Sequence[str]) -> Decoder:
    """A new release may have dropped an output that the decoder can do without."""
    gone = [name for name in decoder.outputs if name not in present]
    optional = [each.name for each in fields(decoder) if each.default is None]
    return replace(decoder, **{key: None for key in optional if vars(decoder)[key] in gone})


def answer(
    session: Any,
    fed: Tensors,
    copies: int,
    heads: Sequence[Decoder],
    at: int,
    unpadded: Callable[[Any], Any],
) -> Answers:
    """The answer of one of the model's heads, as a batch of one."""
    present = [output.name for output in session.get_outputs()]
    heads = [without_dropped(decoder, present) for decoder in heads]
    outputs = heads[at].outputs
    if not set(outputs) <= set(present):
        recorded = dict.fromkeys(name for decoder in heads for name in decoder.outputs)
        names = matched(list(recorded), present, "output")
        outputs = [names[name] for name in outputs]
    results = unpadded(session.run(outputs, fed))
    try:
        rows = heads[at].rows(results)
    except (ValueError, LookupError):
        rows = np.empty(0)
    if len(rows) not in (1, copies):
        raise ValueError(f"its output {outputs[0]!r} is not of the form that the audit read")
    return heads[at].decode(rows[:1])
