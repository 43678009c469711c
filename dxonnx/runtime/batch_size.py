"""How many inputs to run at once. It never depends on timing or load, so runs repeat."""

import contextlib
from pathlib import Path

import psutil

_CACHE_BYTES = 128 * 2**20  # past this, larger batches gain nothing on a CPU
_FEWEST, _MOST = 4, 256
_MEMORY_SHARE = 16  # several models, each with its tensors and their gradients
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def batch_size(bytes_per_input: int, gpu_memory: int | None = None) -> int:
    """A power of two."""
    rows = (gpu_memory or _total_memory()) // _MEMORY_SHARE // bytes_per_input
    if gpu_memory is None:
        rows = min(rows, max(_CACHE_BYTES // bytes_per_input, _FEWEST))
    return 2 ** (min(max(rows, 1), _MOST).bit_length() - 1)


def _total_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # not a container, or no limit
            limits.append(int(Path(file).read_text()))
    return min(limits)
