"""Masks and pictures go to side files. A record holds a few figures of each."""

from abc import abstractmethod
from typing import TypeVar

from dxonnx.kinds.base.wording import Presenter
from dxonnx.portable.oracles.grids import MapOracle

MapOracleT = TypeVar("MapOracleT", bound=MapOracle)


class MapPresenter(Presenter[MapOracleT]):
    @property
    @abstractmethod
    def tolerance(self) -> str:
        """The oracle's tolerance in words."""

    @abstractmethod
    def difference(self, apart: float) -> str:
        """An `Oracle.difference` in words."""

    def largest(self, unchanged: float | None, searched: float | None) -> str:
        places = {"on the seeds as they are": unchanged, "in the search": searched}
        parts = [f"{self.difference(d)} {where}" for where, d in places.items() if d is not None]
        seen = f"The largest difference seen is {', and '.join(parts)}"
        return f"{seen}; the tolerance is {self.tolerance}." if parts else ""
