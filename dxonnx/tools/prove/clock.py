"""The time that a seed may take."""

import time

now = time.monotonic


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = now() + seconds

    @property
    def has_passed(self) -> bool:
        return now() >= self._end

    def __lt__(self, other: "Deadline") -> bool:
        return self._end < other._end
