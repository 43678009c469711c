"""The record of tables."""

from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.table.constraint import Features
from dxonnx.inputs.table.distortion import table_distortion
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.inputs.table.encoding import for_tables
from dxonnx.inputs.table.everyday import table_changes, table_slicer
from dxonnx.inputs.table.setup import TableSetup
from dxonnx.inputs.table.similarity import RowDistance
from dxonnx.inputs.table.source import table_seeds
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.table.view import TableView
from dxonnx.portable.encoders.affine import Affine
from dxonnx.portable.encoders.columns import Columns

TABLE = InputKind(
    TableSpace,
    [Affine, Columns],
    for_tables,
    {"linf": Linf, "features": Features},
    read=table_seeds,
    domain=TableDomain,
    everyday=table_changes,
    slicer=table_slicer,
    distortion=table_distortion,
    setup=TableSetup,
    view=TableView,
    similarity=RowDistance,
)
