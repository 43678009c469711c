"""How far a seed may ever be changed: its space, narrowed by the rules under `[features]`."""

from dxonnx.config import FeaturesConfig
from dxonnx.constraints.domain.arrays import ArraysDomain
from dxonnx.constraints.domain.base import Domain, NumericDomain
from dxonnx.constraints.domain.table import TableDomain
from dxonnx.spaces import NumericSpace, Space, TableSpace
from dxonnx.spaces.arrays import ArraysSpace
from dxonnx.types import for_type

__all__ = ["DOMAINS", "Domain", "NumericDomain", "TableDomain", "make_domain"]

DOMAINS: dict[type, type[Domain]] = {
    Space: Domain,
    NumericSpace: NumericDomain,
    TableSpace: TableDomain,
    ArraysSpace: ArraysDomain,
}


def make_domain(space: Space, rules: FeaturesConfig | None = None) -> Domain:
    return for_type(DOMAINS, space)(space, rules)
