import gzip
import io
import lzma
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from dxonnx.core.config import ModelConfig, SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.registry import make_encoder
from dxonnx.inputs.sources import open_seeds
from dxonnx.io.arrays import stored
from tests.inputs.support import opened, pixels, spec, values

CLEAN = pixels(6, 8, 7, 3)
MODEL = (None, 3, 8, 7)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def saved(tmp_path, content, name="seeds.npy"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else npy(content))
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.transpose(0, 3, 1, 2), id="nchw"),
        pytest.param(CLEAN.astype(">i4"), id="big-endian"),
        pytest.param(CLEAN.astype(np.float64), id="whole floats"),
        pytest.param(CLEAN / np.float32(255), id="0..1"),
        pytest.param((CLEAN / 255).astype(np.float16), id="float16"),
        pytest.param(np.asfortranarray(CLEAN.astype(np.int16)), id="fortran"),
        pytest.param(gzip.compress(npy(np.asfortranarray(CLEAN))), id="gzip"),
        pytest.param(lzma.compress(npy(CLEAN)), id="xz"),
        pytest.param(struct.pack(">4B4I", 0, 0, 8, 4, *CLEAN.shape) + CLEAN.tobytes(), id="idx"),
    ],
)
def test_every_spelling_of_8bit_images_reads_alike(tmp_path, content, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 64)  # so that there are several blocks
    clean = opened(saved(tmp_path, CLEAN, "clean.npy"), MODEL)
    seeds = opened(saved(tmp_path, content), MODEL)
    assert seeds.space.to_json() == clean.space.to_json()
    np.testing.assert_array_equal(values(seeds), CLEAN, strict=True)
    assert seeds.read(4, 99).indices.tolist() == [4, 5]
    assert seeds.fingerprint() == clean.fingerprint()


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_flat_rows_become_the_images_that_the_models_take(tmp_path, order):
    smooth = (np.add.outer(np.arange(8), np.arange(7))[..., None] * 9 + [0, 40, 90])[None]
    path = saved(tmp_path, smooth.transpose(order).reshape(1, -1))
    np.testing.assert_array_equal(values(opened(path, MODEL, (None, 168))), smooth)
    assert opened(path, (None, 168)).space.kind == "table"


@pytest.mark.parametrize(
    ("shape", "model", "kind", "seed"),
    [
        ((5, 8, 7), (1, 1, 8, 7), "image", (8, 7, 1)),
        ((8, 7), (1, 1, 8, 7), "image", (8, 7, 1)),
        ((5, 4, 8, 7), (1, 4, 8, 7), "image", (8, 7, 4)),
        ((5, 8, 7), (None, 8, 7), "tensor", (8, 7)),
        ((5, 2, 3, 8, 7), (None, 2, 3, 8, 7), "tensor", (2, 3, 8, 7)),
        ((5, 6), (6,), "table", (6,)),
        ((6,), (6,), "table", (6,)),
    ],
)
def test_other_floats_keep_their_units(tmp_path, shape, model, kind, seed):
    array = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    seeds = opened(saved(tmp_path, array), model)
    assert (seeds.space.kind, seeds.space.shape) == (kind, seed)
    assert (seeds.space.low.min(), seeds.space.high.max()) == (array.min(), array.max())
    np.testing.assert_array_equal(np.sort(values(seeds), None), np.sort(array, None))


def test_a_table_has_exact_bounds_per_column_and_may_hold_its_labels(tmp_path):
    rows = np.array([[1_262_304_001, 0.5, 1], [1_262_304_003, -2, 0]])
    path = saved(tmp_path, rows)
    seeds = opened(path, (None, 2), label_column="-1")
    assert seeds.space.low.tolist() == [1_262_304_001, -2]
    assert seeds.space.whole.tolist() == [True, False]
    assert seeds.labels.tolist() == [1, 0]
    with pytest.raises(SeedError, match=r"3 columns.*take 2 values.*--label-column"):
        opened(path, (None, 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (npy(CLEAN)[:-5], "cut off: 5 bytes"),
        (npy(CLEAN)[:20], "header is cut off"),
        (gzip.compress(npy(CLEAN))[:-30], "cut off"),
        (npy(np.array([{}, 1], object)), "pickled"),
        (npy(np.zeros((2, 2), complex)), "complex128"),
        (npy(np.array([["a"]])), "text"),
        (npy(np.zeros((0, 8, 7, 3))), "no seeds"),
        (npy(np.where(np.arange(6)[:, None, None, None] == 4, np.nan, CLEAN)), "seed 4 holds nan"),
        (npy(np.array([[1, 2], [3, np.inf]])), "seed 1 holds inf at column 1"),
        (gzip.compress(struct.pack(">4B3I", 0, 0, 8, 3, 2**30, 28, 28)), "past the limit"),
        (gzip.compress(b"PK\3\4" + bytes(30)), "packed again"),
        (b"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00]\x94.", "a pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_on_opening(tmp_path, content, message):
    with pytest.raises(SeedError, match=f"seeds.npy: .*{message}"):
        opened(saved(tmp_path, content), MODEL)


def test_a_missing_file_and_an_empty_window(tmp_path):
    with pytest.raises(SeedError, match=r"gone\.npy: .*No such file"):
        opened(tmp_path / "gone.npy")
    seeds = opened(saved(tmp_path, CLEAN))
    assert seeds.window(4, 10) == range(4, 6)
    with pytest.raises(SeedError, match="past its 6 seeds"):
        seeds.window(6, None)


def test_npz_gives_the_evident_arrays_or_asks(tmp_path):
    path = tmp_path / "seeds.npz"
    np.savez_compressed(path, images=CLEAN, labels=np.eye(6)[::-1], ids=np.arange(6))
    assert opened(path).labels.tolist() == [5, 4, 3, 2, 1, 0]
    np.savez(path, x_train=CLEAN, y_train=np.zeros(6), x_test=CLEAN[::-1], y_test=np.ones(6))
    with pytest.raises(SeedError, match=r"x_train \[6, 8, 7, 3\].*\[seeds\] key"):
        opened(path)
    with pytest.raises(SeedError, match="Did you mean 'x_test'"):
        opened(path, key="xtest")
    seeds = opened(path, key="x_test")
    np.testing.assert_array_equal(values(seeds), CLEAN[::-1])
    assert seeds.labels.tolist() == [1] * 6


def test_one_feature_beside_its_labels_is_no_table_of_columns(tmp_path):
    np.savez(tmp_path / "seeds.npz", x_test=[[0.5], [2.5]], y_test=[[1], [0]])
    seeds = opened(tmp_path / "seeds.npz", (None, 1))
    assert (values(seeds).tolist(), seeds.labels.tolist()) == ([[0.5], [2.5]], [1, 0])


def test_masks_are_refused_as_labels_only_if_they_were_asked_for(tmp_path):
    np.savez(tmp_path / "seeds.npz", images=CLEAN, labels=CLEAN[..., 0])
    seeds = opened(tmp_path / "seeds.npz")
    assert seeds.labels is None and "'labels' is not used as the labels" in seeds.notes[0]
    with pytest.raises(SeedError, match="one value per seed"):
        opened(tmp_path / "seeds.npz", label_column="labels")


@pytest.mark.parametrize("column", [None, "labels"])
@pytest.mark.parametrize("labels", [np.full((6, 2), 0.5), np.array(list("abcdef"), object)])
def test_labels_that_cannot_be_used_are_refused(tmp_path, labels, column):
    np.savez(tmp_path / "seeds.npz", images=CLEAN, labels=labels)
    with pytest.raises(SeedError, match=r"one value per seed|'labels' holds pickled"):
        opened(tmp_path / "seeds.npz", label_column=column)


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = saved(tmp_path, gzip.compress(npy(np.ones((8000, 32, 32), np.float32)), 1))
    tracemalloc.start()
    seeds = opened(path)
    seeds.fingerprint()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 32 * 32 * 4 * 0.7


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_table_reads_like_the_dense_one(tmp_path, form):
    dense = np.array([[0, 2.5, 0, 1], [0, 0, -3, 4], [0, 0, 0, 2]])
    scipy.sparse.save_npz(tmp_path / "seeds.npz", scipy.sparse.csr_matrix(dense).asformat(form))
    seeds = opened(tmp_path / "seeds.npz", (None, 4))
    assert seeds.space.to_json() == opened(saved(tmp_path, dense)).space.to_json()
    np.testing.assert_array_equal(seeds.read(1, 3).values, dense[1:])


def test_a_wide_table_of_flags_may_set_any_of_them(tmp_path):
    path = tmp_path / "seeds.npz"
    entries = (np.ones(3, bool), ([0, 1, 4999], [7, 545_332, 7]))
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(entries, shape=(5000, 545_333)))
    seeds = opened(path, (None, 545_333))
    assert (seeds.space.low.max(), seeds.space.high.min()) == (0, 1)
    assert np.argwhere(seeds.read(0, 3).values).tolist() == [[0, 7], [1, 545_332]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [1, np.nan]}, "seed 1 holds nan at column 2"),
        ({"indices": [0, 3]}, "outside its 3 columns"),
        ({"indptr": [0, 2, 1]}, "not a valid sparse table"),
        ({"format": "csc"}, "do not make a csc matrix"),
        ({"format": 1.5}, "its format is not one of csr, csc"),
    ],
)
def test_a_damaged_sparse_table_is_refused(tmp_path, change, message):
    parts = {"format": "csr", "shape": [2, 3], "data": [1, 1], "indices": [0, 2]}
    np.savez(tmp_path / "seeds.npz", **(parts | {"indptr": [0, 1, 2]} | change))
    with pytest.raises(SeedError, match=message):
        opened(tmp_path / "seeds.npz")


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 2, 2, 3)])
def test_large_ids_stay_the_same_ids(tmp_path, dtype, shape):
    ids = np.arange(1_700_000_001, 1_700_000_025).reshape(shape).astype(dtype)
    seeds = opened(saved(tmp_path, ids))
    assert values(seeds).tolist() == ids.tolist()
    assert type(seeds.space).from_json(seeds.space.to_json()).high == ids.max()


@pytest.mark.parametrize("content", [np.full((3, 2), 2**60 + 1), b"1,1152921504606846977\n" * 3])
def test_ids_that_no_float_holds_are_refused_for_a_model_of_integers(tmp_path, content):
    seeds = open_seeds(SeedsConfig(path=saved(tmp_path, content, "seeds")), SeedHint())
    model = ModelConfig(path="model.onnx")
    assert len(seeds) == 3 and make_encoder(model, [spec((None, 2))], seeds.space)
    with pytest.raises(SeedError, match="past 2"):
        make_encoder(model, [spec((None, 2), "int64")], seeds.space)


def test_such_ids_are_refused_only_for_the_input_that_their_column_feeds(tmp_path):
    path = saved(tmp_path, b"age,Key,row\n" + b"1,1152921504606846977,2\n" * 3, "seeds.csv")
    space, model = open_seeds(SeedsConfig(path=path), SeedHint()).space, ModelConfig(path="m.onnx")
    age, key, row = (replace(spec((None, 1), "int64"), name=name) for name in ("age", "key", "row"))
    assert make_encoder(model, [age, row], space)
    with pytest.raises(SeedError, match=r"past 2.*'key'"):
        make_encoder(model, [age, key], space)
