"""How many workers there are, and what each one gets. Ray decides where they go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dxonnx.errors import DeviceError

Nodes = Sequence[Mapping[str, float]]  # Ray's resources, by machine

_MOST_THREADS = 8  # on a cluster, which others may want to use too
_LIBRARY_BYTES = 2**28  # with twice the weights, the least that a worker's process takes


@dataclass(frozen=True)
class Share:
    """One worker's part of a cluster."""

    cpus: int  # reserved from Ray
    gpus: int
    threads: int

    def room(self, nodes: Nodes) -> int:
        """How many such workers fit."""
        total = 0
        for node in nodes:
            fit = int(node.get("CPU", 0) // self.cpus)
            total += min(fit, int(node.get("GPU", 0))) if self.gpus else fit
        return total


def default_count(free: Nodes, gpus: int) -> int:
    if gpus:
        return max(1, Share(1, 1, 1).room(free))
    cpus = [int(node.get("CPU", 0)) for node in free]
    return max(1, sum(max(1, count // _MOST_THREADS) for count in cpus if count))


def divide(free: Nodes, count: int, gpus: int, where: str) -> Share:
    """The largest share of which `count` fit."""
    for cpus in range(_MOST_THREADS, 0, -1):
        if (room := (share := Share(cpus, gpus, cpus)).room(free)) >= count:
            return share
    needs = "a GPU and a CPU" if gpus else "a CPU"
    fixes = [f"--workers {room}"] * bool(room) + ["--device cpu"] * gpus
    fix = f". Use {' or '.join(fixes)}" if fixes else ""
    raise DeviceError(
        f"{where} has room for {room} of {count} workers: each needs {needs} that is free{fix}"
    )


def check_memory(count: int, weights: int, available: int) -> None:
    each = _LIBRARY_BYTES + 2 * weights
    if count * each > available:
        raise DeviceError(
            f"{count} workers need at least {count * each / 1e9:.1f} GB for their copies of the "
            f"models, and this machine has {available / 1e9:.1f} GB free. Use fewer --workers"
        )
