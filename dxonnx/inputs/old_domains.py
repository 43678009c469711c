"""How far a seed may ever be changed: its space, narrowed by the rules under `[features]`."""

from dxonnx.core.space import NumericSpace, Space
from dxonnx.inputs.arrays.domain import ArraysDomain
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.constraints.domain import Domain, NumericDomain
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.inputs.table.space import TableSpace

DOMAINS: dict[type, type[Domain]] = {
    Space: Domain,
    NumericSpace: NumericDomain,
    TableSpace: TableDomain,
    ArraysSpace: ArraysDomain,
}
