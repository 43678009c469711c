"""Whatever a file holds, its parser reads it or raises DxonnxError."""

import gzip
import io
import json
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import dxonnx
from dxonnx.core.config import load_config
from dxonnx.core.errors import DxonnxError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.labels.names import read_class_names
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.inputs.table.space import TableSpace
from dxonnx.kinds.registry import true_labels
from dxonnx.report import write_report
from dxonnx.store.reader import RunFolder
from tests.inputs.support import opened, pixels
from tests.inputs.test_columns import FORMS, NAMED, fed
from tests.inputs.text.test_readers import read as read_texts
from tests.mutation import assert_only_our_errors

FORMAT_1 = Path(__file__).parent / "store/format1"
ROWS = np.array([[0, 1.5, 2, 0], [3, 0, 0, 4], [0, 0, 5, 6]])
CSV = b"id,a,b,c,d,label\nr1,0,1.5,2,0,cat\nr2,3,0,0,4,dog\nr3,0,0,5,6,cat\n"


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


SEEDS = {
    "plain.csv": CSV,
    "bare.csv": b"0,1,2,3\n1,0,2,0\n2,3,0,4\n",
    "local.csv": b'sep=;\nTitle\n"a";"b";"c";"d"\n0;1,5;2;0\n3;0;1.000,5;4\nTotal;;;\n',
    "spaced.txt": b"# a b c d\n0 1.5 2 0\n3 0 0 4\n",
    "rows.csv.gz": gzip.compress(CSV, mtime=0),
    "images.idx": struct.pack(">4I", 0x803, 3, 2, 2) + pixels(3, 2, 2).tobytes(),
    "rows.npy": saved(np.save, ROWS),
    "images.npy": saved(np.save, np.asfortranarray(pixels(3, 2, 2, 1))),
    "labelled.npz": saved(np.savez_compressed, x=ROWS, y=np.arange(3)),
    **{
        f"{kind}.npz": saved(scipy.sparse.save_npz, scipy.sparse.coo_matrix(ROWS).asformat(kind))
        for kind in ("csr", "csc", "coo", "bsr", "dia")
    },
}
TEXTS = {
    "texts.csv": b'Title\nid,text,label\n1,"a fine, long film",1\n2,it was dull,0\n',
    "texts.txt": b"a fine film\t1\nit was dull\t0\n",
    "texts.jsonl": b'{"text": "a fine film", "label": 1}\n{"text": "dull", "label": [0, 1]}\n',
    "texts.npz": saved(np.savez, text=["a fine film", "dull"], label=[1, 0]),
}
LABELS = {
    "labels.txt": b"0\n1\n2\n",
    "named.csv": b"id,label\nr2,1\nr1,0\nr3,2\n",
    "counted.csv": b"2,0,1,0\n1,1,0,0\n3,0,0,1\n",
    "labels.npy": saved(np.save, np.eye(3)),
    "labels.npz": saved(np.savez, y=np.arange(3)),
    "labels.idx": struct.pack(">2I", 0x801, 3) + bytes(range(3)),
}
CLASS_NAMES = {
    "names.txt": b"0: cat\n1: dog\n2: bird\n",
    "names.csv": b"id,name\n0,cat\n1,dog\n2,bird\n",
    "names.json": b'{"0": "cat", "1": ["n01", "dog"]}',
    "names.py": b"{0: 'cat', 1: 'dog'}",
}
SPECS = ["light:max=9", "occlusion:size=2x2,at=1x1", "blackout:size=2x2", "linf:eps=2.5"]
SPECS += ["contrast:max=0.5", "blur:max=1", "rotate:max=9", "shift:max=2", "zoom:max=0.1"]
SPECS += ["features:max=2"]
SPACES = {
    "input.png": ImageSpace.pixels(4, 4, 3),
    "input.npy": TableSpace((4,), ROWS.dtype, *map(np.array, (0.0, 9.0, False))),
}


def written(path, data):
    path.write_bytes(data)
    return path


def test_config(tmp_path):
    path = written(tmp_path / "config.toml", (FORMAT_1 / "table/config.toml").read_bytes())
    assert_only_our_errors(path, lambda: load_config(path, [Path("a.onnx")]), 200)


@pytest.mark.parametrize("spec", SPECS)
def test_constraint_specs(tmp_path, spec):
    path = written(tmp_path / spec.partition(":")[0], spec.encode())
    domain = make_domain(SPACES["input.npy" if "features" in spec else "input.png"], None)

    def read():
        make_constraint(path.read_bytes().decode(errors="surrogateescape"), domain)

    assert_only_our_errors(path, read, 40)


@pytest.mark.parametrize("name", SEEDS)
def test_seeds(tmp_path, name):
    path = written(tmp_path / name, SEEDS[name])

    def read():
        seeds = opened(path, ["N", 1, 2, 2] if "images" in name else ["N", 4])
        return seeds.read(0, 8), seeds.fingerprint()

    assert_only_our_errors(path, read, 40)


@pytest.mark.parametrize("name", TEXTS)
def test_texts(tmp_path, name):
    path = written(tmp_path / name, TEXTS[name])
    assert_only_our_errors(path, lambda: read_texts(path), 30)


@pytest.mark.parametrize("form", ["csv", "dict", "parquet", "workbook"])
def test_tables_with_text_and_gaps(tmp_path, form):
    path = FORMS[form](tmp_path)
    assert_only_our_errors(path, lambda: fed(path, NAMED), 20)


@pytest.mark.parametrize("name", LABELS)
def test_labels(tmp_path, name):
    seeds = written(tmp_path / "rows.csv", b"id,a,b\nr1,0,1\nr2,1,0\nr3,1,1\n")
    path = written(tmp_path / name, LABELS[name])

    def read():
        labelled = opened(seeds, ["N", 2], labels=path)
        labelled.fingerprint()
        return true_labels(labelled, "classes", (), 3), true_labels(labelled, "values", (), 1)

    assert_only_our_errors(path, read, 40)


@pytest.mark.parametrize("odd", ["²", "9" * 5000], ids=["superscript", "long"])
def test_digits_that_are_no_whole_number(tmp_path, odd):
    seeds = written(tmp_path / "rows.csv", f"id,a,b\nr1,0,1\n{odd},1,0\n".encode())
    labels = written(tmp_path / "labels.csv", f"id,label\n{odd},1\nr1,0\n".encode())
    assert opened(seeds, ["N", 2], labels=labels).labels.tolist() == ["0", "1"]
    with pytest.raises(DxonnxError):
        opened(written(seeds, f"a,b\n1,0,1\n2,1,0\n{odd},1,1\n".encode()), ["N", 3])


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_class_names(tmp_path, name):
    path = written(tmp_path / name, CLASS_NAMES[name])
    assert_only_our_errors(
        path, lambda: json.dumps(read_class_names(path), ensure_ascii=False).encode(), 60
    )


@pytest.mark.parametrize("name", SPACES)
def test_saved_inputs(tmp_path, name):
    space = SPACES[name]
    path = written(tmp_path / name, space.files.save(np.ones(space.shape, space.dtype)))
    folder = RunFolder(shutil.copytree(FORMAT_1 / "table", tmp_path, dirs_exist_ok=True))
    folder.space = space
    assert_only_our_errors(path, lambda: folder.input(name), 100)


OTHER_LOGS = {
    "natural.jsonl": {"predictions": [0, 1, 1], "confidences": [0.5] * 3, "dissenter": 0},
    "nonfinite.jsonl": {"constraint": "light", "file": "seeds/000000.png", "models": [1]},
    "coverage.jsonl": {"constraint": "light", "file": "seeds/000000.png", "added": [1, 0, 0]},
    "skipped.jsonl": {"cause": "unreadable"},
}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *(
            (f"{run}/{file}", 20)
            for run in ("images", "table")
            for file in ("run.json", "findings.jsonl")
        ),
        *((f"images/{file}", 4) for file in OTHER_LOGS),
        ("table/validation.json", 5),
        ("images/findings/000004-1-light.png", 2),
        ("images/seeds/000004.png", 2),
        ("table/findings/000000-1-features.npy", 4),
    ],
)
def test_run_folders(tmp_path, name, count):
    path = shutil.copytree(FORMAT_1, tmp_path / "runs") / name
    run = tmp_path / "runs" / Path(name).parts[0]
    if path.name in OTHER_LOGS:
        path.write_text(json.dumps({"seed": 1} | OTHER_LOGS[path.name]))

    def read():
        (run / "verify.json").unlink(missing_ok=True)
        with suppress(DxonnxError):  # the report must also cope with what `verify` refuses
            json.dumps(dxonnx.verify(run, device="cpu"), allow_nan=False)
        write_report(RunFolder(run))

    assert_only_our_errors(path, read, count)
