"""Put each copy of a family to `compare`, as a user would, and say whether the verdict is right."""

import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import tomlkit

import dxonnx
from benchmarks.compare.trials.conversions import converted
from benchmarks.compare.trials.family import EXACT, Family
from dxonnx.portable.arrays import Json

Maker = Callable[[np.random.Generator, Path], Family]

_PASSES = {"same", "close"}
_RIGHT = {
    "bad": {"unsure", "differs", "broken"},
    "exact": _PASSES,
    "faithful": _PASSES | {"unsure"},
}


@dataclass(frozen=True)
class Outcome:
    family: str
    copy: str
    truth: str  # a key of `_RIGHT`
    verdict: str  # or `refused`
    cause: str
    mistake: str | None


def outcomes(
    name: str, make: Maker, seed: int, root: Path, only: str = "", *, together: bool = False
) -> Iterator[Outcome]:
    """Of the copies that have `only` in their names. Their files and configs
    stay in `root`. With `together`, one call on them all must give the same verdicts."""
    folder = root / _slug(name)
    folder.mkdir(parents=True, exist_ok=True)
    family = make(np.random.default_rng([seed, zlib.crc32(name.encode())]), folder)
    truths = dict.fromkeys([*family.conversions, *family.faithful], "faithful")
    truths |= {copy: "exact" for copy in EXACT if copy in truths} | dict.fromkeys(family.bad, "bad")
    copies = [copy for copy in truths if only in copy]
    onnx.save(family.reference, folder / "reference.onnx")
    for copy in copies:
        model = {**family.bad, **family.faithful}.get(copy)
        model = model or converted(family.reference, copy, family.calibration)
        onnx.save(model, folder / f"{_slug(copy)}.onnx")
    beside = _compared(family, folder, "all", copies) if together and copies else None
    for at, copy in enumerate(copies):
        (alone,) = _compared(family, folder, _slug(copy), [copy])
        mistake = _mistake(truths[copy], alone, beside[at] if beside else alone)
        cause = ", ".join(each["kind"] for each in alone["causes"]) or alone["reason"]
        yield Outcome(name, copy, truths[copy], alone["verdict"], cause, mistake)


def _compared(family: Family, folder: Path, name: str, copies: Sequence[str]) -> list[Json]:
    files = [f"{_slug(each)}.onnx" for each in ("reference", *copies)]
    models = [{"path": file, **family.entry} for file in files]
    config = folder / f"{name}.toml"
    tables = {"models": models, "seeds": dict(family.seeds), "oracle": dict(family.oracle)}
    config.write_text(tomlkit.dumps(tables), encoding="utf-8")
    with tempfile.TemporaryDirectory() as out:
        try:
            return dxonnx.compare(config=config, out=out)["candidates"]
        except dxonnx.DxonnxError as error:
            return [{"verdict": "refused", "reason": str(error), "causes": []}] * len(copies)


def _mistake(truth: str, alone: Json, beside_others: Json) -> str | None:
    verdict = alone["verdict"]
    if verdict == "refused":
        return "refused"
    if verdict not in _RIGHT[truth]:
        return "missed" if truth == "bad" else "false alarm"
    if alone["ok"] != (verdict in _PASSES):
        return f"ok is {alone['ok']}"
    if beside_others["verdict"] != verdict:
        return f"{beside_others['verdict']} beside the others"
    return None


def _slug(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")
