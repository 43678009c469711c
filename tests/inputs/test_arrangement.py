"""A guessed order of categories is kept only where the labels bear it out."""

import tomllib

import numpy as np
import onnx
import pytest

import dxonnx
from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.setup.init.pipeline import write_config

JOBS = ["clerk", "driver", "nurse"]
STATED = ["pay", *(f"job={job}" for job in JOBS)]
EFFECTS = {"clerk": -2, "driver": 0, "nurse": 2}


def compare(folder, trained_on, labelled=True, columns=None, out="out"):
    rng = np.random.default_rng(0)
    rows = zip(rng.choice(JOBS, 300), rng.normal(0, 2, 300).round(2), strict=True)
    lines = [["job", "pay", "label"], *([j, str(p), str(int(p + EFFECTS[j] > 0))] for j, p in rows)]
    (folder / "rows.csv").write_text("".join(",".join(c[: 2 + labelled]) + "\n" for c in lines))
    weights = ", ".join(f"0, {each}" for each in [1, *(EFFECTS[job] for job in trained_on)])
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[N, 4] x) => (float[N, 2] y) '
        f"<float[4, 2] w = {{{weights}}}> {{ l = MatMul(x, w) y = Softmax(l) }}"
    )
    config = ""
    for name in ("a.onnx", "b.onnx"):
        onnx.save(model, folder / name)
        config += f'[[models]]\npath = "{name}"\n{columns or ""}\n'
    (folder / "c.toml").write_text(config)
    return dxonnx.compare(config=folder / "c.toml", seeds=folder / "rows.csv", out=folder / out)


def test_labels_bear_out_the_alphabetical_order(tmp_path):
    assert compare(tmp_path, JOBS)["candidates"][0]["reference_accuracy"] == 1


@pytest.mark.parametrize("order", [["driver", "clerk", "nurse"], JOBS[::-1]])
def test_another_order_is_refused_even_if_the_guess_beats_chance(tmp_path, order):
    with pytest.raises(SeedError, match="The labels do not bear it out"):
        compare(tmp_path, order)


def test_without_labels_the_printed_line_settles_it(tmp_path):
    with pytest.raises(SeedError, match="No labels can bear it out") as refusal:
        compare(tmp_path, JOBS, labelled=False)
    line = str(refusal.value).partition("\n")[2]
    assert tomllib.loads(line) == {"columns": ["pay", *(f"job={job}" for job in JOBS)]}
    assert compare(tmp_path, JOBS, False, line, "again")["candidates"][0]["verdict"] == "same"


def test_numbers_for_the_categories_of_a_named_input_are_a_guess_too(tmp_path):
    (tmp_path / "rows.csv").write_text("job,pay\nclerk,1\nnurse,2\nclerk,3\n")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (int64[N, 1] job, float[N, 1] pay) => '
        "(float[N, 2] y) { j = Cast<to = 1>(job) l = Concat<axis = 1>(j, pay) y = Softmax(l) }"
    )
    onnx.save(model, tmp_path / "a.onnx")
    with pytest.raises(SeedError, match="numbered from 0") as refusal:
        dxonnx.run([tmp_path / "a.onnx"], seeds=tmp_path / "rows.csv", out=tmp_path / "out")
    assert tomllib.loads(str(refusal.value).partition("\n")[2]) == {"columns": {"job": ["job"]}}


@pytest.mark.parametrize("is_right", [False, True])
def test_init_states_only_an_order_that_the_labels_bear_out(tmp_path, is_right):
    compare(tmp_path, JOBS if is_right else JOBS[::-1], columns=f"columns = {STATED}")
    models, out = [tmp_path / "a.onnx", tmp_path / "b.onnx"], tmp_path / "init.toml"
    write_config(models, SeedsConfig(path=tmp_path / "rows.csv"), out)
    entry = tomllib.loads(out.read_text())["models"][0]
    assert entry.get("columns") == (STATED if is_right else None)
