import json

import pytest
import typer
from typer.testing import CliRunner

from dxonnx.cli.inspect import inspect
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.setup.inspection import inspect_model
from tests.backends.onnx.graph.support import dense
from tests.builders import proto, save


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "80"})


def test_the_gradient_is_built_on_request_or_where_the_graph_leaves_doubt(tmp_path):
    path = save(dense(), tmp_path)
    assert "not checked; each operator has a converter" in run(path).stdout
    assert "yes; largest difference" in run(path, "--gradient").stdout
    text = """g (float[n, 6] x) => (float[n, 6] y) {
        r = RandomUniformLike <seed = 1.0> (x)
        y = Add(x, r)
    }"""
    assert "unsupported operator: RandomUniformLike" in run(save(proto(text), tmp_path)).stdout


def test_json_is_all_that_is_printed(tmp_path):
    (found,) = json.loads(run(save(dense(), tmp_path), "--json").stdout)["models"]
    assert found["inputs"] == [{"name": "x", "type": "float32", "shape": [None, 6]}]
    assert (found["name"], found["gradient"], found["batches"]) == ("model", True, True)
    assert (found["output_kind"], found["neurons"], found["layout"]) == ("logits", 3, "flat")
    assert found["parity"] < 1e-5


def test_a_vendors_text_stays_text(tmp_path):
    model = dense()
    model.producer_name = "[bold]x[/red]\x1b[2J"
    printed = run(save(model, tmp_path, "[red]m.onnx")).stdout
    assert printed.startswith("[red]m\n")
    assert "[bold]x[/red]\ufffd[2J" in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_a_bad_file_does_not_hide_the_others(tmp_path):
    result = run(tmp_path / "none.onnx", save(dense(), tmp_path))
    assert "3 logits" in result.stdout
    assert isinstance(result.exception, ModelError)


def test_what_an_audit_would_ask_about_is_guessed_and_said(tmp_path):
    text = "g (float[N, 1] t, float[N, 6] x) => (a, b) { a = Mul(x, t) b = MatMul(x, w) }"
    found = inspect_model(ModelConfig(path=save(proto(text, w=(6, 2)), tmp_path)), "m")
    assert (found.input, found.output) == ("x", "a")
    assert "fixed_inputs" in found.warnings[0]
    assert list(found.oracles) == ["a", "b"]


def test_a_dynamic_size_that_works_at_one_length_only(tmp_path):
    text = "g (float[N, 1, H, W] x) => (y) { f = Flatten(x) y = MatMul(f, w) }"
    found = inspect_model(ModelConfig(path=save(proto(text, w=(784, 2)), tmp_path)), "m")
    assert (found.layout, found.output_size) == ("nchw", 2)


@pytest.mark.parametrize("body", ["y = Exp(x)", "r = Round(x) y = NonZero(r)"])
def test_a_model_that_fits_no_oracle_is_still_described(tmp_path, body):
    result = run(save(proto(f"g (float[1, 3, 8, 8] x) => (y) {{ {body} }}"), tmp_path))
    assert result.exit_code == 0
    assert "fits no oracle" in result.stdout
