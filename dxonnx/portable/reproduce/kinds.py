"""The classes that a run used. Each is imported when it is first needed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.formats import FileFormat
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.runner import Runner, runtime_of


@dataclass(frozen=True)
class Kinds:
    """Each is "module:name", as reproduce.py lists it. run.json only chooses among them."""

    files: str
    encoders: Mapping[str, str]
    decoders: Mapping[str, str]
    oracles: Mapping[str, str]
    runners: Mapping[str, str]
    from_format_1: str | None = None

    def migrated(self, run: Json) -> Json:
        if self.from_format_1 and run["format"] == 1:
            return resolve_name(self.from_format_1)(run)
        return run

    def file_format(self, space: Json) -> FileFormat:
        return resolve_name(self.files)(space)

    def encoder(self, data: Json, folder: Path) -> Encoder:
        return known(self.encoders, data["encoder"]).from_json(data, folder)

    def decoder(self, data: Json) -> Decoder:
        return known(self.decoders, data["answer"]).from_json(data)

    def oracle(self, data: Json) -> Oracle:
        kind = known(self.oracles, data["kind"])
        keys = [each.name for each in fields(kind) if data.get(each.name) is not None]
        return kind(**{key: data[key] for key in keys})

    def runner(self, model: Json) -> type[Runner]:
        return known(self.runners, runtime_of(model), "runtime")


def known(kinds: Mapping[str, str], name: str, what: str = "kind") -> Any:
    if name not in kinds:
        raise ValueError(f"run.json names the {what} {name!r}, which this script was not made for")
    return resolve_name(kinds[name])
