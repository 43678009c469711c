"""How many threads the runtimes and torch compute with. All follow OMP_NUM_THREADS."""

import os
import sys


def limit_threads(count: int) -> None:
    """Limits torch, and the onnxruntime sessions opened from now on, to `count` threads."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def is_limited() -> bool:
    given = os.environ.get("OMP_NUM_THREADS", "")
    return given.isdecimal() and int(given) > 0


def thread_count() -> int:
    """Left to itself, onnxruntime pins a thread to every core, even those we may not use."""
    if is_limited():
        return int(os.environ["OMP_NUM_THREADS"])
    import psutil

    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores
