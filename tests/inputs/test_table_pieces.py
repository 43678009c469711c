"""A table is split, and its numbers are read, a piece at a time."""

import numpy as np
import pytest

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.tables import split, table
from dxonnx.io.tables.read import read_table


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(split, "_AT_ONCE", 20)
    monkeypatch.setattr(table, "_CELLS_AT_ONCE", 12)

    def read(lines, end="\n"):
        (tmp_path / "rows.csv").write_bytes(end.join(lines).encode())
        return read_table(tmp_path / "rows.csv", SeedsConfig())

    return read


@pytest.mark.parametrize("most_characters", [0, 2**29])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_the_pieces_join_up(read, monkeypatch, quote, end, most_characters):
    monkeypatch.setattr(table, "_MOST_CHARACTERS", most_characters)
    rows = [f"{quote}é{at}{quote},{at}.5,{'n/a' if at == 25 else -at}" for at in range(30)]
    found = read(["name,a,b", *rows[:10], "", ",,", *rows[10:], ""], end)
    assert found.cells(0) == [f"é{at}" for at in range(30)]
    assert found.lines.tolist() == [*range(2, 12), *range(14, 34)]
    expected = [[np.nan if at == 25 else -at, at + 0.5] for at in range(30)]
    np.testing.assert_array_equal(np.concatenate([*found.numbers([2, 1], {})]), expected)


def test_a_late_fault_is_named_by_its_line_after_cells_that_span_lines(read):
    found = read(["name,a,b", *['"x\ny",1,2'] * 20, "z,1,oops"])
    with pytest.raises(SeedError, match=r"line 42, column 3 \(b\): 'oops'"):
        list(found.numbers([1, 2], {}))
