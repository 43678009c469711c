"""The example of docs/architecture.md, taken from the page and run through the whole product."""

import importlib
import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.builders import cli, lines, save_graph
from tests.report.runs import Page
from tests.report.vendor import SAME, code_of, reproduce

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
SEEDS = ["ACACACAC", "CCCCAAAA", "ATATATAT"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the example's package, which is registered only while these tests run."""
    folder = tmp_path_factory.mktemp("example")
    blocks = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    (folder / "genes").mkdir()
    for name, code in blocks.items():
        (folder / name).write_text(code, "utf-8")
    with ExitStack() as stack:
        stack.enter_context(patch.object(sys, "path", [str(folder), *sys.path]))
        for module, names in re.findall(
            r"from (dxonnx\S+) import (.*)", blocks["genes/__init__.py"]
        ):
            for name in filter(str.isupper, names.split(", ")):
                stack.enter_context(patch.dict(getattr(importlib.import_module(module), name)))
        importlib.import_module("genes")
        yield folder
    for name in [name for name in sys.modules if name.partition(".")[0] == "genes"]:
        del sys.modules[name]


def gene_finder(path, shift):
    """It gives the span from 0 to 3, moved by `shift` for each G."""
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["dense"]),
        helper.make_node("Relu", ["dense"], ["y"]),
    ]
    weights = {"w": np.tile([[0, 0], [0, 0], [shift, shift], [0, 0]], (8, 1)), "b": [0, 3]}
    model = onnx.load(save_graph(path, nodes, weights, ["N", 8, 4], ["N", 2]))
    model.graph.output[0].name = model.graph.node[-1].output[0] = "span"
    onnx.save(model, path)
    return path


def audit(folder, out, *arguments):
    (folder / "seeds.dna").write_text("\n".join(SEEDS))
    result = cli("run", *arguments, "--seeds", folder / "seeds.dna", "--out", folder / out)
    assert result.exit_code == 0, result.output
    return folder / out


@pytest.fixture(scope="module")
def run(folder):
    models = gene_finder(folder / "a.onnx", 0), gene_finder(folder / "b.onnx", 2)
    return audit(folder, "run", *models, "--constraint", "mutate:max=6")


def test_findings_are_found_and_shrunk(run):
    found = sorted(lines(run / "findings.jsonl"), key=lambda each: each["seed"])
    assert [(run / each["seed_file"]).read_text() for each in found] == SEEDS
    for finding in found:  # the spans part at the second G
        assert finding["size"] == (run / finding["file"]).read_text().count("G") == 2
        assert finding["predictions"] == [[0, 3], [4, 7]]


def test_verify(run, tmp_path):
    assert cli("verify", run).exit_code == 0
    edited = shutil.copytree(run, tmp_path / "edited")
    (edited / lines(run / "findings.jsonl")[0]["file"]).write_text("GGGGGGGG")
    assert cli("verify", edited).exit_code == 1


def test_the_report(run):
    gallery = Page(run)["gallery"]
    assert lines(run / "findings.jsonl")[0]["change"] in gallery and "(4, 7)" in gallery


def test_reproduce(run, tmp_path):
    status, output = reproduce(run, lines(run / "findings.jsonl")[1]["file"])
    assert f"b: (0, 3) on the seed, (4, 7) on the finding, {SAME}" in output and status == 0
    assert not re.search(r"class (Argmax|Affine)|PIL|class Mutate|DnaSeeds", code_of(run))


def test_the_side_file_stands_in_for_a_missing_model(run, folder, tmp_path):
    sent = shutil.copytree(run, tmp_path / "sent")
    manifest = (sent / "run.json").read_text("utf-8")
    (sent / "run.json").write_text(manifest.replace("b.onnx", "gone.onnx"), "utf-8")
    status, output = reproduce(sent)
    assert status == 0 and "b: not found, so not run; recorded: (4, 7)" in output
    status, output = reproduce(sent, f"a={gene_finder(tmp_path / 'new.onnx', 1)}")
    assert status == 1 and "a: (0, 3) on the seed, (2, 5) on the finding" in output


def test_one_model(folder):
    run = audit(folder, "alone", gene_finder(folder / "c.onnx", 4))
    assert [each["size"] for each in lines(run / "findings.jsonl")] == [1] * len(SEEDS)
    status, output = reproduce(run)
    assert status == 0 and "The model leaves its answer on the seed." in output
