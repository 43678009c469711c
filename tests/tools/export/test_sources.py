"""What needs no framework in this process: the sources, the flags and the tidying."""

import ast
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from dxonnx.bindings import serve, sources
from dxonnx.core.errors import ModelError
from dxonnx.portable import guards, identify
from dxonnx.tools.export import tidy, workers
from dxonnx.tools.export.check import check
from tests.tools.export.helpers import OUT, refusal, run_onnx

SYMBOL = b'{\n  "nodes": []}'


def test_an_environment_without_the_framework_is_named(tmp_path_factory):
    Path("m.h5").write_bytes(b"\x89HDF\r\n")
    Path("m-symbol.json").write_bytes(SYMBOL)
    Path("m-0000.params").write_bytes(b"x")
    assert "needs mxnet 1.9" in refusal("m-symbol.json")
    assert "no such Python" in refusal("m.h5", python="absent/python")
    bare = tmp_path_factory.mktemp("bare")
    venv.create(bare, symlinks=sys.platform != "win32")
    assert "No module named 'numpy'" in refusal("m.h5", python=str(bare))


def test_workers_are_python_3_8_and_do_not_import_dxonnx():
    files = [f for p in (workers, sources) for f in Path(p.__file__).parent.glob("*.py")]
    for file in [*files, *(Path(each.__file__) for each in (serve, guards, identify))]:
        tree = ast.parse(file.read_text(encoding="utf-8"), feature_version=(3, 8))
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any("dxonnx" in ast.unparse(node) for node in imports)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.pt", None, "no such file"),
        ("m.pt", b"", "empty"),
        ("m.pt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("m.pt2", b"PK\x03\x04 cut off", "cut off"),
        ("m.safetensors", b'\x10\0\0\0\0\0\0\0{"a":{}}', "weights but no network"),
        ("m-0000.params", b"\x12\x01" + bytes(20), "-symbol.json"),
        ("m-symbol.json", SYMBOL, "--weights (beside it: none)"),
        ("m.py", b"import torch", "m.py:build"),
        ("m.onnx", b"\x08\x07", "need no export"),
        ("m.txt", b"hello", "not a model"),
    ],
)
def test_a_file_that_is_no_model_is_named_with_the_cause(name, content, cause):
    if content is not None:
        Path(name).write_bytes(content)
    message = refusal(name)
    assert message.startswith(f"{name}: ")
    assert cause in message


def test_compiled_code_in_a_pt2_is_refused():
    with zipfile.ZipFile("m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
        archive.writestr("m/data/aotinductor/model/model.so", "")
    assert "compiled code" in refusal("m.pt2")


@pytest.mark.parametrize("text", ["", "3xN", "1x0x3", "1x3:text", "1x99999x99999", "absent.npy"])
def test_a_malformed_input_is_refused(text):
    assert text in refusal("module:build", inputs=[text])


def test_a_pickled_input_is_refused():
    np.save("objects.npy", np.array([{}]))
    assert "not a NumPy array of numbers" in refusal("module:build", inputs=["objects.npy"])


def test_the_destination_is_checked_before_any_work():
    OUT.write_text("old")
    assert "--force" in refusal("module:build")
    assert "is a folder" in refusal("module:build", Path())
    assert "being exported" in refusal("module:build", weights=OUT, force=True)
    assert "out.onnx is not a folder" in refusal("module:build", OUT / "below.onnx")


@pytest.fixture
def raw():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        g (float[N, 500] x) => (float[N, 500] y) {
            yes = Constant<value = bool {1}>()
            y = If(yes) <then_branch = t () => (a) { a = Mul(x, w) },
                         else_branch = e () => (b) { b = Identity(x) }>
        }""")
    model.graph.initializer.append(numpy_helper.from_array(np.full(500, 2, np.float32), "w"))
    inner = model.graph.node[1].attribute[0].g.node[0]
    inner.doc_string = "/home/someone/net.py"
    inner.metadata_props.add(key="stack_trace", value="/home/someone/net.py")
    onnx.save(model, "raw.onnx", save_as_external_data=True, location="raw.data")
    return Path("raw.onnx")


@pytest.mark.parametrize("limit", [tidy.MAX_EMBEDDED_BYTES, 100])
def test_tidying_strips_paths_and_keeps_weights_apart_only_if_large(raw, monkeypatch, limit):
    monkeypatch.setattr(tidy, "MAX_EMBEDDED_BYTES", limit)
    tidy.tidy(raw, OUT)
    Path("raw.data").unlink()
    assert b"someone" not in OUT.read_bytes()
    assert Path("out.onnx.data").exists() == (limit == 100)
    assert (run_onnx(np.ones((1, 500), np.float32))[0] == 2).all()


@pytest.mark.parametrize(
    ("value", "expected", "cause"),
    [
        (1, np.full((1, 500), 2.01), "differs from the original's by 0.01"),
        (1, np.full((1, 4), 2.0), "has shape"),
        (1, np.full((1, 500), np.nan), "NaN or infinite"),
        (np.nan, np.full((1, 500), 2.0), "by nan"),
        (np.nan, np.full((1, 500), np.nan), "no finite output"),
    ],
)
def test_the_check_passes_nothing_that_it_could_not_confirm(raw, value, expected, cause):
    np.savez("probe.npz", **{"input x": np.full((1, 500), value, np.float32), "output y": expected})
    with pytest.raises(ModelError, match=cause):
        check(raw, [Path("probe.npz")], "source")
