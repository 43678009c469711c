"""How long jobs tell a display what they are doing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    phase: str
    done: float = 0
    total: int | None = None
    findings: int | None = None
    coverage: Mapping[str, float] = field(default_factory=dict)  # a share, by model name


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class Listener:
    progress: Callable[[Progress], None] = _ignore
    note: Callable[[str], None] = _ignore  # something that the user should know
