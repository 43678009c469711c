"""A flat model does not pass on columns that are plainly in another order."""

import tomllib

import numpy as np
import onnx
import pytest

import dxonnx
from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.setup.init.pipeline import write_config

NAMES = ["age", "pay", "debt"]
FLAT = "(float[N, 3] x) => (float[N, 2] y) <W> {"
NAMED = (
    "(float[N, 1] age, float[N, 1] pay, float[N, 1] debt) => (float[N, 2] y) <W> "
    "{ x = Concat<axis = 1>(age, pay, debt)"
)


def save(path, start=FLAT, **metadata):
    start = start.replace("W", "float[3, 2] w = {0, 3, 0, 0.1, 0, -3}")
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g {start} l = MatMul(x, w) y = Softmax(l) }}'
    )
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def table(folder, order, classes=None):
    rows = np.random.default_rng(0).normal(size=(200, 3)).round(3)
    cells = np.vstack([NAMES, rows])[:, order]
    if classes:
        labels = [classes[int(each)] for each in rows @ [3, 0.1, -3] > 0]
        cells = np.column_stack([cells, ["label", *labels]])
    np.savetxt(folder / "rows.csv", cells, "%s", ",")
    return folder / "rows.csv"


@pytest.mark.parametrize("stating", ["reference", "candidate", "inputs"])
def test_an_order_that_a_file_states_is_held_against_the_table(tmp_path, stating):
    stated = {"feature_names": "age, pay, debt"}
    a = save(tmp_path / "a.onnx", **(stated if stating == "reference" else {}))
    form = NAMED if stating == "inputs" else FLAT
    b = save(tmp_path / "b.onnx", form, **(stated if stating == "candidate" else {}))
    assert dxonnx.compare([a, b], seeds=table(tmp_path, [0, 1, 2]), out=tmp_path / "right")["ok"]
    with pytest.raises(SeedError, match="not in the order in which") as refusal:
        dxonnx.compare([a, b], seeds=table(tmp_path, [2, 0, 1]), out=tmp_path / "wrong")
    line = str(refusal.value).partition("\n")[2]
    assert tomllib.loads(line) == {"columns": NAMES}
    config = tmp_path / "c.toml"
    config.write_text(f'[[models]]\npath = "a.onnx"\n{line}\n[[models]]\npath = "b.onnx"\n')
    assert dxonnx.compare(config=config, seeds=tmp_path / "rows.csv", out=tmp_path / "set")["ok"]


@pytest.mark.parametrize("limits", [{}, {"max_flips": 0.5}])
@pytest.mark.parametrize(("order", "verdict"), [([0, 1, 2], "same"), ([2, 0, 1], "unsure")])
def test_a_reference_near_chance_passes_no_verdict_or_limit(tmp_path, order, verdict, limits):
    models = [save(tmp_path / "a.onnx"), save(tmp_path / "b.onnx")]
    seeds = table(tmp_path, order, "01")
    result = dxonnx.compare(models, seeds=seeds, out=tmp_path / "out", **limits)
    assert (result["candidates"][0]["verdict"], result["ok"]) == (verdict, verdict == "same")


@pytest.mark.parametrize(("classes", "is_used"), [(["no", "yes"], True), (["nein", "ja"], False)])
def test_init_judges_only_by_labels_whose_numbering_holds(tmp_path, classes, is_used):
    models = [save(tmp_path / "a.onnx"), save(tmp_path / "b.onnx")]
    write_config(models, SeedsConfig(path=table(tmp_path, [0, 1, 2], classes)), tmp_path / "c.toml")
    assert ("accuracy" in (tmp_path / "c.toml").read_text()) == is_used
