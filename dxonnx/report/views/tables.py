"""A row is shown as the columns that changed."""

from dxonnx.report.views.base import InputView, Move, list_moves
from dxonnx.report.views.evidence import Evidence
from dxonnx.report.views.exhibits import Exhibit
from dxonnx.run_folder import Finding
from dxonnx.spaces import TableSpace
from dxonnx.words import counted

_ON_A_CARD = 8
_IN_A_CELL = 4000  # more cannot fit in a spreadsheet's cell


class TableView(InputView[TableSpace]):
    def seeds(self) -> str:
        return f"rows of {counted(self.space.size, 'column')}"

    def caption(self, finding: Finding) -> str:
        return "" if finding.columns else finding.change

    def change(self, finding: Finding) -> str:
        moves = self._moves(finding, _IN_A_CELL)
        return ", ".join(f"{name}: {old} → {new}" for name, old, new in moves) or finding.change

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        finding = evidence.finding
        return list_moves(self._moves(finding, _ON_A_CARD), len(finding.columns))

    def _moves(self, finding: Finding, most: int) -> list[Move]:
        names = self.space.columns
        return [
            (names[at] if names else f"column {at}", f"{old:.15g}", f"{new:.15g}")
            for at, old, new in finding.columns[:most]
        ]
