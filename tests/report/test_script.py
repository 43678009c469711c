"""The copy of portable modules that stands beside reproduce.py."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import dxonnx
from dxonnx.core.errors import DxonnxError
from dxonnx.report import write_report
from dxonnx.report.modules import copy_of, place_of
from dxonnx.report.script import CODE, script_files
from dxonnx.store.reader import RunFolder
from tests.report.runs import edit_manifest
from tests.report.vendor import SAME, reproduce

ROOT = Path(dxonnx.__file__).parents[1]
RAISES = "raise SystemExit('this came from the run folder')"


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def copied(run):
    files = filter(Path.is_file, (run / CODE).rglob("*"))
    return {path.relative_to(run / CODE).as_posix(): path.read_bytes() for path in files}


def test_portable_needs_only_numpy_and_pillow_and_suits_python_3_10():
    """A binding may also need the one runtime or library that its models need anyway."""
    own = {
        "png_format.py": {"PIL"},
        "tokenizer.py": {"tokenizers"},
        "chat.py": {"jinja2"},
        "sound.py": {"soxr"},
        "onnxruntime.py": {"onnxruntime"},
        "serve.py": {"onnxruntime"},
        "openvino.py": {"openvino"},
        "litert.py": {"ai_edge_litert"},
        "keras_import.py": {"keras"},
        "keras_screening.py": {"h5py"},
        "torch_code.py": {"torch", "safetensors"},
        "torch_module.py": {"torch"},
        "torch_program.py": {"torch"},
        "mxnet_model.py": {"mxnet"},
        "saved_model.py": {"tensorflow"},
    }
    portable = list((ROOT / "dxonnx/portable").rglob("*.py"))
    assert set(own) & {path.name for path in portable} == {"png_format.py"}
    paths = [*portable, *(ROOT / "dxonnx/bindings").rglob("*.py")]
    assert set(own) < {path.name for path in paths}
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 10))))
        names = [n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
        names += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        others = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
        assert others <= {"dxonnx", "numpy", *own.get(path.name, ())}, path


def test_the_modules_are_plain_copies(digits):
    files = copied(digits)
    assert "dxonnx/portable/oracles/argmax.py" in files
    for name, content in files.items():
        assert content == (b"" if name.endswith("__init__.py") else (ROOT / name).read_bytes())


def test_the_copy_runs_where_dxonnx_is_installed_and_nothing_else_of_the_folder(run, digits):
    for name in ("json", "numpy", "onnxruntime", "typing", "dxonnx"):
        (run / f"{name}.py").write_text(RAISES)
    main = run / CODE / "dxonnx/portable/reproduce/main.py"
    main.write_text(main.read_text("utf-8") + "\nprint('from the copy')", "utf-8")
    before = copied(run)
    done = python("reproduce.py", digits.parent, cwd=run)
    assert (done.returncode, done.stdout.count(SAME)) == (0, 3) and "from the copy" in done.stdout
    assert copied(run) == before


def test_it_hides_no_installed_dxonnx(digits):
    done = python("-c", "import dxonnx.portable.arrays as it; print(it.__file__)", cwd=digits)
    assert Path(done.stdout.strip()) == ROOT / "dxonnx/portable/arrays.py"


def test_a_report_replaces_a_stale_copy(run):
    fresh = copied(run)
    for name in ("numpy.py", "dxonnx/__init__.py", "dxonnx/portable/arrays.py"):
        (run / CODE / name).write_text(RAISES)
    write_report(RunFolder(run))
    assert copied(run) == fresh


def test_the_copy_is_not_written_through_a_link(run):
    elsewhere = (run / CODE).rename(run.parent / "elsewhere")
    (elsewhere / "precious").write_text("mine")
    (run / CODE).symlink_to(elsewhere)
    write_report(RunFolder(run))
    assert not (run / CODE).is_symlink() and (elsewhere / "precious").read_text() == "mine"


@pytest.mark.parametrize("package", ["numpy", "onnxruntime"])
def test_a_missing_package_is_not_agreement(digits, package):
    status, output = reproduce(digits, without=package)
    assert status == 2 and package in output


def test_a_script_that_was_sent_alone(run):
    (run / CODE).rename(run.parent / "left")
    done = python("reproduce.py", cwd=run)
    assert done.returncode == 2 and f"{CODE}/ beside it" in done.stderr


def test_a_runtime_is_chosen_but_never_named_by_the_folder(run, digits):
    edit_manifest(run, lambda manifest: manifest["models"][0].update(runtime="os:abort"))
    status, output = reproduce(run, digits.parent)
    assert status == 2 and "the runtime 'os:abort', which this script was not made for" in output


def test_the_files_for_one_model_hold_only_its_kinds(run):
    edit_manifest(run, lambda it: it["models"][0]["preprocess"].update(encoder="tokenizer"))
    folder, tokenizer = RunFolder(run), f"{CODE}/dxonnx/bindings/encoders/tokenizer.py"
    assert tokenizer in script_files(folder) and tokenizer not in script_files(folder, [1])


def test_a_package_outside_dxonnx(tmp_path, monkeypatch):
    (tmp_path / "outside").mkdir()
    sources = {
        "__init__": "",
        "good": "from . import helper\ndef later():\n    import outside.lazy",
        "helper": "import numpy",
        "lazy": "from dxonnx.portable.arrays import pack",
        "bad": "from dxonnx.core.errors import SeedError",
    }
    for name, source in sources.items():
        (tmp_path / f"outside/{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    files = copy_of(frozenset(["outside.good", "dxonnx.portable.words"]))
    assert {"outside/helper.py", "outside/lazy.py", "dxonnx/portable/arrays.py"} < set(files)
    assert "outside/bad.py" not in files
    with pytest.raises(DxonnxError, match=r"bad\.py: imports dxonnx\.core\.errors"):
        copy_of(frozenset(["outside.bad", "dxonnx.portable.words"]))
    with pytest.raises(DxonnxError, match="at the top level"):
        place_of(lambda: None)
    del sys.modules["outside"]
