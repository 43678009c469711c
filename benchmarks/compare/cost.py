"""What `compare` costs beside the bare onnxruntime calls that it needs, and its memory."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from onnxruntime import InferenceSession

from benchmarks.copies import config_for
from benchmarks.measuring import measured
from dxonnx.analysis.compare.limits import Limits
from dxonnx.api import jobs
from dxonnx.config import Config
from dxonnx.progress import Listener, Progress
from dxonnx.run_folder.comparison import Comparison

COST_HEADINGS = ["Models", "Photos", "Calls needed", "Calls made", "Bare CPU s", "All CPU s"]
COST_HEADINGS += ["Ratio", "Without loading and the report"]
MEMORY_HEADINGS = "Models", "Seeds", "Peak memory of the process, MB"


def cost_rows(data: Path) -> Iterator[list[object]]:
    """The whole job counts, from opening the files to writing the report. The bare time is that of
    the needed calls at the mean time of a call in the same run, so a busy machine slows both."""
    for copies in (("int8",), ("int8", "int8_miscalibrated")):
        began: dict[str, float] = {}  # each phase

        def stamp(progress: Progress, began: dict[str, float] = began) -> None:
            began.setdefault(progress.phase, time.process_time())

        with _timed_calls() as calls:
            start = time.process_time()
            comparison = _compare(config_for(data, "resnet18", *copies), Listener(stamp))
            whole = time.process_time() - start
        inputs = comparison.seeds * len(comparison.pairs[0].conditions)
        used = [times for times in calls.values() if len(times) >= inputs]
        bare = sum(inputs * sum(times) / len(times) for times in used)
        counts = comparison.seeds, inputs * (len(copies) + 1), sum(map(len, calls.values()))
        figures = f"{bare:.1f}", f"{whole:.1f}", f"{whole / bare:.2f}"
        measuring = began["Writing the report"] - began["Comparing"]
        yield [", ".join(["resnet18", *copies]), *counts, *figures, f"{measuring / bare:.2f}"]


def memory_rows(data: Path) -> Iterator[list[object]]:
    config = config_for(data, "lenet5", "int8")
    for count in (2500, 10_000):
        seeds = config.seeds.model_copy(update={"limit": count})
        with measured() as cost:
            _compare(config.model_copy(update={"seeds": seeds}), Listener())
        yield ["lenet5, int8", f"{count:,}", f"{cost.peak_bytes / 1e6:.0f}"]


def _compare(config: Config, listener: Listener) -> Comparison:
    with tempfile.TemporaryDirectory() as out:
        comparison = jobs.compare(config, Path(out), Limits(), None, listener).manifest.comparison
    assert comparison is not None
    return comparison


@contextmanager
def _timed_calls() -> Iterator[dict[int, list[float]]]:
    """The CPU seconds of each call, by session."""
    calls: dict[int, list[float]] = {}
    run = InferenceSession.run

    def timed(session: InferenceSession, *arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        outputs = run(session, *arguments, **keywords)
        calls.setdefault(id(session), []).append(time.process_time() - start)
        return outputs

    with mock.patch.object(InferenceSession, "run", timed):
        yield calls
