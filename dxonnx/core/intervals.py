"""The intervals that comparisons, triggers and reports give.

SciPy is slow to import, and `report` and `verify` seldom need it, so it is imported on first use.
"""

import importlib
import importlib.util
import math
import sys
from functools import cache
from types import ModuleType

import numpy as np

from dxonnx.core.records.comparison import Drift, Estimate

Z = 1.959964  # every interval is a 95% one
_UNUSED_BY_SCIPY = ("f2py", "testing", "ma", "polynomial", "ctypeslib")


def wilson(share: float, count: int) -> Estimate:
    """Wilson's score interval, which holds up for small counts and for shares of 0 and 1."""
    weight = Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(share * (1 - share) * weight + weight**2 / 4) / (1 + weight)
    low, high = (centre - half if share > 0 else 0), (centre + half if share < 1 else 1)
    return Estimate(value=share, low=low, high=high)


def most_share(found: int, count: int) -> float:
    """The one-sided bound of Clopper and Pearson. With none found, it is about 3 / `count`."""
    return float(_special().betaincinv(found + 1, count - found, 0.95)) if found < count else 1.0


def student(freedom: float, level: float) -> float:
    """That quantile of Student's t distribution."""
    return float(_special().stdtrit(freedom, level))


def mean_drift(total: float, squares: float, count: int, most: float) -> Drift:
    """Fay and Feuer's gamma interval, for a sum that a few rare and large terms may make up.

    Its upper end allows for one more seed with the `most` drift that there can be. Where there is
    no such limit, no sample can bound the mean from above.
    """
    value, high = total / count, None
    if math.isfinite(most):
        high = max(min(_gamma(total + most, squares + most**2, 0.975) / count, most), value)
    low = min(_gamma(total, squares, 0.025) / count, value) if squares else 0.0
    return Drift(value=value, low=low, high=high)


def _gamma(mean: float, variance: float, level: float) -> float:
    return float(_special().gammaincinv(mean**2 / variance, level)) * variance / mean


@cache
def _special() -> ModuleType:
    """SciPy fetches every part of NumPy, which takes twice as long as its own import. The parts
    that it never uses are left to load when somebody does."""
    for part in _UNUSED_BY_SCIPY:
        name = f"numpy.{part}"
        if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, part, module)
    return importlib.import_module("scipy.special")
