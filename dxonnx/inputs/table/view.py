"""A row is shown as the columns that changed."""

from dxonnx.core.records.findings import Finding
from dxonnx.core.words import counted
from dxonnx.inputs.base.exhibits import Exhibit
from dxonnx.inputs.base.view import Evidence, InputView, list_moves
from dxonnx.inputs.table.space import TableSpace

_ON_A_CARD = 8
_IN_A_CELL = 4000  # more cannot fit in a spreadsheet's cell


class TableView(InputView[TableSpace]):
    def seeds(self) -> str:
        return f"rows of {counted(self.space.size, 'column')}"

    def caption(self, finding: Finding) -> str:
        return "" if finding.columns else finding.change

    def change(self, finding: Finding) -> str:
        moves = self.space.in_words(finding.columns[:_IN_A_CELL], "column ")
        return ", ".join(f"{name}: {old} → {new}" for name, old, new in moves) or finding.change

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        moves = self.space.in_words(evidence.finding.columns, "column ")
        return list_moves(moves[:_ON_A_CARD], len(moves))
