"""A Parquet file can hold far more rows than its size suggests."""

import numpy as np
import pytest

from dxonnx.core.errors import SeedError
from dxonnx.io.tables import parquet
from tests.inputs.support import opened

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
NUMBERS = np.arange(1000) / 4


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(parquet, "MAX_CELLS", 1000)
    monkeypatch.setattr(parquet, "_CELLS_AT_ONCE", 64)
    monkeypatch.setattr(parquet, "_CELLS_READ_WHOLE", 500)
    monkeypatch.setattr(parquet, "_FEWEST_CELLS", 100)


def written(folder, second):
    pq.write_table(pa.table({"a": NUMBERS[: len(second)], "b": second}), folder / "z.parquet")
    return folder / "z.parquet"


@pytest.mark.parametrize(("offset", "read"), [(0, 50), (200, 210)])
def test_a_limit_reads_little_more_than_the_chosen_rows(tmp_path, offset, read):
    seeds = opened(written(tmp_path, -NUMBERS), (1, 2), offset=offset, limit=10)
    assert len(seeds) == read
    chosen = seeds.read(offset, offset + 10).values
    np.testing.assert_array_equal(chosen.T, np.array([NUMBERS, -NUMBERS])[:, offset : offset + 10])
    assert f"first {read} rows" in seeds.notes[0]


def test_too_many_cells_are_refused_with_the_limit(tmp_path):
    with pytest.raises(SeedError, match=r"z\.parquet: .* 2,000 cells\. The limit is 1,000\."):
        opened(written(tmp_path, -NUMBERS), (1, 2))


def test_text_is_read_to_the_end(tmp_path):
    """A class that comes late can change the numbers of all the others."""
    path = written(tmp_path, ["red"] * 399 + ["blue"])
    assert set(opened(path, (1, 1), label_column="b", limit=10).labels) == {"blue", "red"}
