"""The child process: it loads one model, and answers calls until its input ends."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from . import wire
from .base import Loaded
from .guards import Refusal, Untrusted, root_cause
from .identify import identify
from .loading import load
from .runtime_files import open_file

GREETING = b"dxonnx is listening\n"


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # frameworks and models print
    replies.write(GREETING)
    try:
        model = _load(**wire.receive(requests))
    except Refusal as refusal:
        status = "untrusted" if isinstance(refusal, Untrusted) else "refused"
        wire.send(replies, (status, (str(refusal), refusal.file)))
        return
    wire.send(replies, ("done", dataclasses.asdict(model.about)))
    while requests.peek(1):
        method, feeds = wire.receive(requests)
        reply: tuple[str, Any]
        try:
            reply = "done", wire.packed(getattr(model, method)(wire.unpacked(feeds)))
        except Exception as error:  # whatever the framework raises
            reply = "failed", root_cause(error)
        wire.send(replies, reply)


def _load(
    path: str, weights: str | None, trust: bool, runtime: str | None, settings: dict[str, Any]
) -> Loaded:
    if runtime:
        return open_file(runtime, path, settings)
    return load(identify(path, Path(weights) if weights else None), trust)
