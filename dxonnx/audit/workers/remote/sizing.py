"""How many workers there are, and what each one gets. Ray decides where they go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dxonnx.core.errors import DeviceError

Nodes = Sequence[Mapping[str, float]]  # Ray's resources, by machine

_MOST_THREADS = 8  # others may want to use the cluster too
_GPU_PARTS = 10_000  # the finest that Ray divides a resource


@dataclass(frozen=True)
class Share:
    """One worker's part of a cluster."""

    cpus: int
    per_gpu: int  # how many workers share a GPU, or 0 if they use none

    @property
    def gpus(self) -> float:
        return _GPU_PARTS // self.per_gpu / _GPU_PARTS if self.per_gpu else 0

    def room(self, nodes: Nodes) -> int:
        """How many such workers fit."""
        total = 0
        for node in nodes:
            fit = int(node.get("CPU", 0) // self.cpus)
            total += min(fit, int(node.get("GPU", 0)) * self.per_gpu) if self.per_gpu else fit
        return total


def default_count(free: Nodes, on_gpus: bool) -> int:
    if on_gpus:
        return max(1, Share(1, 1).room(free))
    cpus = [int(node.get("CPU", 0)) for node in free]
    return max(1, sum(max(1, count // _MOST_THREADS) for count in cpus if count))


def divide(free: Nodes, count: int, on_gpus: bool, where: str) -> Share:
    """The largest share of which `count` fit. GPUs are shared only if there are too few."""
    for per_gpu in range(1, count + 1) if on_gpus else [0]:
        for cpus in range(_MOST_THREADS, 0, -1):
            if (room := (share := Share(cpus, per_gpu)).room(free)) >= count:
                return share
    needs = "a free CPU on a machine with a free GPU" if on_gpus else "a CPU that is free"
    fixes = [f"--workers {room}"] if room else []
    if on_gpus:
        fixes.append("--device cpu")
    fix = f". Use {' or '.join(fixes)}" if fixes else ""
    raise DeviceError(f"{where} has room for {room} of {count} workers: each needs {needs}{fix}")
