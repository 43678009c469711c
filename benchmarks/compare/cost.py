"""What `compare` costs beside the bare runtime calls that it needs, and its memory.

The whole job runs from opening the files to writing the report. The bare calls are one for each
model, seed and condition, the ways of calling included, at the mean time of a call in the same run,
so any further call counts against `compare`. The aim is a ratio of 1.3. The ResNet-18 rows need
timm.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from onnxruntime import InferenceSession

from benchmarks.compare.verdicts import compared, on_coco, window
from benchmarks.copies import config_for
from benchmarks.measuring import measured
from dxonnx.bindings.runners import litert, openvino
from dxonnx.core.config import Config, validate_config
from dxonnx.portable.arrays import Json

COST_HEADINGS = "Models", "Seeds", "Inputs needed", "Inputs run", "Bare CPU s", "All CPU s", "Ratio"
MEMORY_HEADINGS = "Models", "Seeds", "Peak memory of the process, MB"
_PHOTOS = 64
_TWINS = {"YOLOX-nano": "yolox_nano", "ESPCN": "espcn_x3", "YuNet-n": "yunet_n_320_320"}


@dataclass
class _Calls:
    inputs: int = 0
    seconds: float = 0.0


def cost_rows(data: Path) -> Iterator[list[object]]:
    resnet = on_coco(data, config_for(data, "resnet18", "int8"))
    yield cost_row("ResNet-18, int8", window(resnet, 0, _PHOTOS))
    for name, file in _TWINS.items():
        models = [{"path": data / "vision" / f"{file}.onnx", "name": each} for each in "ab"]
        seeds = {"path": data / "coco" / "images", "limit": _PHOTOS // 2}
        yield cost_row(f"{name}, twin", validate_config({"models": models, "seeds": seeds}, None))
    yield cost_row("LeNet-5, int8", window(config_for(data, "lenet5", "int8"), 0, 5000))
    yield from runtime_rows(data)


def runtime_rows(data: Path) -> Iterator[list[object]]:
    """The other runtimes, each against the same file in onnxruntime or its float original."""
    folder = data / "tflite"
    pair = [
        {"path": folder / f"pretrainedResnet{end}.tflite", "divide": 1} for end in ("", "_quant")
    ]
    given = {"models": pair, "seeds": {"path": folder / "resnet_inputs.npz"}}
    yield cost_row("ResNet-8, int8, in LiteRT", validate_config(given, None))
    resnet = window(on_coco(data, config_for(data, "resnet18", "int8")), 0, _PHOTOS // 2)
    first = resnet.models[0]
    models = first, first.model_copy(update={"runtime": "openvino", "name": "openvino"})
    yield cost_row("ResNet-18, in OpenVINO", resnet.model_copy(update={"models": models}))


def cost_row(name: str, config: Config) -> list[object]:
    """The whole job counts, from opening the files to writing the report. The bare time is that of
    the inputs which the result accounts for, at the mean time of an input in the same run. So a
    busy machine slows both, and any further call counts against `compare`."""
    with _timed_calls() as calls:
        start = time.process_time()
        summary = compared(config)
        whole = time.process_time() - start
    needed = _inputs(summary)
    bare = calls.seconds * min(needed / calls.inputs, 1)
    counts = (f"{count:,}" for count in (summary["seeds"], needed, calls.inputs))
    return [name, *counts, f"{bare:.1f}", f"{whole:.1f}", f"{whole / bare:.2f}"]


def memory_rows(data: Path) -> Iterator[list[object]]:
    config = config_for(data, "lenet5", "int8")
    for count in (2500, 10_000):
        with measured() as cost:
            compared(window(config, 0, count))
        yield ["LeNet-5, int8", f"{count:,}", f"{cost.peak_bytes / 1e6:.0f}"]


def _inputs(summary: Json) -> int:
    """Each model answers each seed of each condition once, the ways of calling among them."""
    each = [sum(c["seeds"] for c in candidate["conditions"]) for candidate in summary["candidates"]]
    return sum(each) + max(each)


@contextmanager
def _timed_calls() -> Iterator[_Calls]:
    calls = _Calls()

    def timed(kind: type, feeds_at: int) -> Any:
        run = kind.run

        def counted(session: Any, *given: Any) -> Any:
            start = time.process_time()
            results = run(session, *given)
            calls.seconds += time.process_time() - start
            feeds = given[feeds_at].values()
            calls.inputs += max((len(feed) for feed in feeds if feed.ndim), default=0)
            return results

        return mock.patch.object(kind, "run", counted)

    with timed(InferenceSession, 1), timed(litert.Session, 0), timed(openvino.Session, 0):
        yield calls
