"""A table of verdicts and ratios, with a column for each of some windows of the seeds."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dxonnx.api import jobs
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.config import Config
from dxonnx.core.progress import Listener
from dxonnx.core.words import rounded
from dxonnx.portable.arrays import Json

HEADINGS = "Reference", "Copy", "Seeds in a draw", "Verdict and ratio in each draw"


def compared(config: Config, listener: Listener | None = None) -> Json:
    with tempfile.TemporaryDirectory() as out:
        return jobs.summary(jobs.compare(config, Path(out), Limits(), None, listener or Listener()))


def window(config: Config, offset: int, limit: int) -> Config:
    seeds = config.seeds.model_copy(update={"offset": offset, "limit": limit})
    return config.model_copy(update={"seeds": seeds})


def rows(
    config: Config, reference: str, copies: Sequence[str], draws: int, size: int
) -> Iterator[list[object]]:
    """No two draws share a seed."""
    results = [compared(window(config, draw * size, size))["candidates"] for draw in range(draws)]
    for copy, *verdicts in zip(copies, *results, strict=True):
        yield [reference, copy, f"{size:,}", ", ".join(map(_verdict, verdicts))]


def _verdict(candidate: Json) -> str:
    ratio = candidate["ratio"]
    return f"{candidate['verdict']} {rounded(ratio)}" if ratio else candidate["verdict"]
