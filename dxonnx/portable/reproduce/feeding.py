"""Feed one input to a model as the audit fed it, and read the answer."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array, Json, Tensors
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.runner import Runner
from dxonnx.portable.specs import axis_sizes
from dxonnx.portable.states import find_states
from dxonnx.portable.streaming import run_in_chunks


def matched(recorded: Sequence[str], present: Sequence[str], what: str) -> dict[str, str]:
    """The present name of each recorded input or output. Renamed ones are matched in order."""
    gone = [name for name in recorded if name not in present]
    new = [name for name in present if name not in recorded]
    if gone and len(gone) != len(new):
        raise ValueError(f"its {what}s are {list(present)}, but the audit used {list(recorded)}")
    return {name: name for name in recorded} | dict(zip(gone, new, strict=False))


def feeds(runner: Runner, encoder: Encoder, value: Array, fixed: Json) -> tuple[Tensors, int]:
    """What the graph is fed for one input, and how many copies of the input that holds."""
    entries = {entry.name: entry for entry in runner.inputs}
    encoded = next(encoder.singly(value[None]))
    if len(encoded) + len(fixed) < len(entries):  # a state that nothing feeds starts at zero
        states = find_states(runner.inputs, runner.outputs)
        fixed = {name: 0 for name in states if name not in encoded} | fixed
    free = [name for name in entries if name not in fixed]
    if set(free) <= set(encoded):  # a new release may have dropped an input
        encoded = {name: tensor for name, tensor in encoded.items() if name in free}
    fed, copies = {}, 1
    for recorded, name in matched(list(encoded), free, "input").items():
        if encoder.batched:  # a graph may insist on a batch of several
            copies = max([*filter(None, entries[name].sides[:1]), copies])
        batch = encoded[recorded]
        fed[name] = batch.repeat(copies, 0) if encoder.batched else batch[0, ...]
    shared = axis_sizes(
        pair for n in fed for pair in zip(entries[n].axis_names, fed[n].shape, strict=False)
    )
    for name in fixed.keys() & entries.keys():
        entry, wanted = entries[name], entries[name].sides
        held = np.array(fixed[name], entry.dtype, ndmin=len(wanted))
        if np.ndim(fixed[name]) == 0:  # one number fills the axes that it shares with the seeds
            wanted = tuple(n or shared.get(a) for n, a in zip_longest(wanted, entry.axis_names))
        shape = [side or own for side, own in zip(wanted, held.shape, strict=False)]
        fed[name] = np.broadcast_to(held, shape or held.shape).copy()
    return fed, copies


def without_dropped(decoder: Decoder, present: Sequence[str]) -> Decoder:
    """A new release may have dropped an output that the decoder can do without."""
    gone = [name for name in decoder.outputs if name not in present]
    optional = [each.name for each in fields(decoder) if each.default is None]
    return replace(decoder, **{key: None for key in optional if vars(decoder)[key] in gone})


def answer(
    runner: Runner,
    fed: Tensors,
    copies: int,
    heads: Sequence[Decoder],
    at: int,
    unpadded: Callable[[Any], Any],
    stream: Json | None = None,
) -> Answers:
    """The answer of one of the model's heads, as a batch of one."""
    present = [output.name for output in runner.outputs]
    heads = [without_dropped(decoder, present) for decoder in heads]
    outputs = heads[at].outputs
    if not set(outputs) <= set(present):
        recorded = dict.fromkeys(name for decoder in heads for name in decoder.outputs)
        names = matched(list(recorded), present, "output")
        outputs = [names[name] for name in outputs]
    if stream:
        states = find_states(runner.inputs, runner.outputs)
        results = run_in_chunks(lambda f, names: runner.run(names, f), fed, outputs, stream, states)
    else:
        results = unpadded(runner.run(outputs, fed))
    try:
        rows = heads[at].rows(results)
    except (ValueError, LookupError):
        rows = np.empty(0)
    if len(rows) not in (1, copies):
        raise ValueError(f"its output {outputs[0]!r} is not of the form that the audit read")
    return heads[at].decode(rows[:1])
