"""How many inputs to run at once. It never depends on timing or load, so runs repeat."""

import contextlib
from functools import cache
from pathlib import Path

import numpy as np

from dxonnx.portable.arrays import Array

_CACHE_BYTES = 128 * 2**20  # past this, larger batches gain nothing on a CPU
_FEWEST, _MOST = 4, 256
_MEMORY_SHARE = 16  # several models, each with its tensors and their gradients
_PADDED_SHARES = (16, 4, 1)  # the padded sizes are the largest batch divided by these
_PATIENCE = 8  # batches in a row that fit a smaller size, before that size is taken
# Reading a model's weights for one more call takes about as long as so many tokens do.
_PADDING_PER_CALL = 24
_TOKENS_PER_CALL = 2048  # more gain nothing, and attention takes memory
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def batch_size(bytes_per_input: int, gpu_memory: int | None = None) -> int:
    """A power of two."""
    rows = (gpu_memory or _total_memory()) // _MEMORY_SHARE // bytes_per_input
    if gpu_memory is None:
        rows = min(rows, max(_CACHE_BYTES // bytes_per_input, _FEWEST))
    return 2 ** (min(max(rows, 1), _MOST).bit_length() - 1)


def of_like_length(lengths: list[int], most: int) -> list[Array]:
    """Groups of at most `most` texts, which cost less when padded to one length than apart."""
    groups: list[list[int]] = []
    tokens = 0  # in the last group
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        count, tokens = len(groups[-1]) + 1 if groups else 1, tokens + lengths[row]
        room = min(tokens + _PADDING_PER_CALL, _TOKENS_PER_CALL)
        if 1 < count <= most and count * lengths[row] <= room:
            groups[-1].append(row)
        else:
            groups.append([row])
            tokens = lengths[row]
    return [np.array(rows) for rows in groups]


class PaddedSizes:
    """A few sizes to fill batches up to, since cuDNN plans again whenever a shape changes."""

    def __init__(self) -> None:
        self._size, self._smaller = 0, list[int]()

    def choose(self, rows: int, most: int) -> int:
        """The size for the next batch. It grows at once, and is slow to shrink."""
        least = next(most // share for share in _PADDED_SHARES if most // share >= rows)
        if least < self._size <= most:
            self._smaller.append(least)
            if len(self._smaller) < _PATIENCE:
                return self._size
            least = max(self._smaller)
        self._size, self._smaller = least, []
        return least


@cache
def _total_memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # not a container, or no limit
            limits.append(int(Path(file).read_text()))
    return min(limits)
