"""Answer from an .npz of what a device answered, for exactly the inputs that it was given."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.runner import Runner
from dxonnx.portable.specs import Port

KEY = "dxonnx_key"  # the array that ties answers to inputs: the ports, and a hash for each call


def call_digest(fed: Tensors) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for name in sorted(fed):
        digest.update(f"{name}{fed[name].dtype.str}{fed[name].shape}".encode())
        digest.update(np.ascontiguousarray(fed[name]).data)
    return digest.hexdigest()


class Recording:
    """Its errors are ValueErrors, whose text follows the file's name."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            if KEY not in file:
                raise ValueError(
                    f"has no array {KEY!r}, so nothing shows which inputs it answers. Copy that "
                    "array into it from the file that `dxonnx record` wrote"
                )
            self.key = _key(file[KEY])
            fed = {port["name"] for port in self.key["inputs"]}
            wanted = {port["name"]: port for port in self.key["outputs"]}
            names = [name for name in file if name in wanted or name not in (KEY, *fed)]
            if not names:
                raise ValueError("holds the inputs for a device, and none of its answers")
            arrays = {name: file[name] for name in names}
        if len(wanted) == len(arrays) == 1:
            arrays = dict(zip(wanted, arrays.values(), strict=True))
        if lacking := [name for name in wanted if name not in arrays]:
            raise ValueError(f"has no array for the output {lacking[0]!r}; it has {names}")
        self.rows = {digest: row for row, digest in enumerate(self.key["calls"])}
        self.answers = {name: self._shaped(port, arrays[name]) for name, port in wanted.items()}

    def _shaped(self, port: Json, array: Array) -> Array:
        name, shape, count = port["name"], port["called_shape"], len(self.key["calls"])
        if array.dtype.kind not in "fiub":
            raise ValueError(f"its array for {name!r} holds no numbers")
        if array.shape[:1] != (count,):
            raise ValueError(
                f"its array for {name!r} has the shape {list(array.shape)}, but there were "
                f"{count:,} calls, and each needs its row"
            )
        sides = [side for side in array.shape[1:] if side != 1]
        if sides not in ([side for side in shape if side != 1], [np.prod(shape)]):
            raise ValueError(
                f"each of its answers for {name!r} has the shape {list(array.shape[1:])}, but the "
                f"model gives {shape}"
            )
        return array.reshape(count, *shape)

    def answer(self, fed: Tensors, outputs: Sequence[str]) -> list[Array]:
        if (row := self.rows.get(call_digest(fed))) is None:
            raise ValueError("has no answer for this input")
        return [self.answers[name][row, ...].copy() for name in outputs]


def _key(array: Array) -> Json:
    try:
        key: Json = json.loads(array.item())
        is_sound = all(isinstance(key[part], list) for part in ("inputs", "outputs", "calls"))
    except (ValueError, TypeError, LookupError):
        is_sound = False
    if not is_sound:
        raise ValueError(f"its array {KEY!r} is not as `dxonnx record` wrote it")
    return key


class ModelRunner(Runner):
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        self._recording = Recording(path)
        self.inputs = list(map(_port, self._recording.key["inputs"]))
        self.outputs = list(map(_port, self._recording.key["outputs"]))

    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        return self._recording.answer(fed, outputs)

    def remark(self) -> str:
        return "is a recording, so its answers are looked up and nothing is run"


def _port(data: Json) -> Port:
    return Port(data["name"], np.dtype(data["dtype"]), tuple(data["shape"] or ()))
