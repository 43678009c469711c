"""Audits of tables with categories, gaps and one-hot groups, and of seeds of several arrays."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from dxonnx.core.errors import DxonnxError
from tests.builders import cli, lines, proto, save, session
from tests.inputs import loans
from tests.report.vendor import reproduce

ROWS = loans.applicants(24)
FLAT_ROWS = [loans.flattened(row) for row in ROWS]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    for name, scorer in (("trees", loans.trees), ("linear", loans.linear)):
        loans.pipeline(folder / f"{name}.onnx", scorer())
        loans.pipeline(folder / f"{name}_flat.onnx", scorer(), named=False)
    loans.write(folder / "named.csv", ROWS)
    loans.write(folder / "flat.csv", FLAT_ROWS)
    return folder


@pytest.fixture(scope="module")
def named_run(files):
    models = [files / "trees.onnx", files / "linear.onnx"]
    labels = np.array(loans.verdicts(models[1], ROWS))
    return dxonnx.run(models, seeds=files / "named.csv", labels=labels, out=files / "run")


def saved_rows(folder):
    """Each finding's seed number with its smallest and its strongest input."""
    return [
        (finding["seed"], json.loads((folder / each["file"]).read_text(encoding="utf-8")))
        for finding in lines(folder / "findings.jsonl")
        for each in (finding, finding.get("strongest") or finding)
    ]


def decimals(number):
    return len(f"{number!r}".removesuffix(".0").partition(".")[2])


def check_could_exist(row, table):
    assert list(row) == list(table[0])
    for name, cell in row.items():
        column = [each[name] for each in table]
        numbers = [each for each in column if isinstance(each, int | float)]
        if cell is None or isinstance(cell, str):
            assert cell in column
        else:
            assert min(numbers) <= cell <= max(numbers)
            assert decimals(cell) <= max(map(decimals, numbers))
    for start in ("job_", "region_"):
        flags = [cell for name, cell in row.items() if name.startswith(start)]
        assert not flags or sum(flags) == 1


def check_run(folder, models, table, share=0.95):
    counts = json.loads((folder / "run.json").read_text(encoding="utf-8"))["counts"]
    assert counts["seeds_with_finding"] >= share * counts["agreed"] > 0
    rows = [row for _, row in saved_rows(folder)]
    for row in rows:
        check_could_exist(row, table)
    first, second = (loans.verdicts(model, rows) for model in models)
    assert all(one != other for one, other in zip(first, second, strict=True))
    assert json.loads((folder / "validation.json").read_text())["counts"]["failed"] == 0


def test_named_inputs_need_no_config(files, named_run):
    check_run(files / "run", [files / "trees.onnx", files / "linear.onnx"], ROWS)
    for seed, row in saved_rows(files / "run"):
        assert 1 <= sum(row[name] != ROWS[seed][name] for name in row) <= 2


@pytest.mark.parametrize(
    ("first", "second", "seeds", "strategy"),
    [
        ("trees_flat", "linear_flat", "flat", "auto"),
        ("trees_flat", "linear_flat", "flat", "random"),
        ("trees_flat", "linear_flat", "flat", "deepxplore"),
    ],
)
def test_every_finding_is_a_row_that_could_exist(files, tmp_path, first, second, seeds, strategy):
    models = [files / f"{first}.onnx", files / f"{second}.onnx"]
    settings = {"search": {"strategy": strategy}}
    dxonnx.run(models, seeds=files / f"{seeds}.csv", out=tmp_path / "run", settings=settings)
    table = ROWS if seeds == "named" else FLAT_ROWS
    check_run(tmp_path / "run", models, table, 0.95 if strategy == "auto" else 0.3)


@pytest.mark.parametrize("form", ["", pytest.param("_flat", marks=pytest.mark.large)])
def test_the_loans_pipelines(data, tmp_path, form):
    folder = data / "loans"
    models = [folder / f"gb{form}.onnx", folder / f"lr{form}.onnx"]
    seeds = folder / ("flat_nan.csv" if form else "loans.csv")
    assert cli("run", *models, "--seeds", seeds, "--out", tmp_path / "run").exit_code == 0
    with seeds.open(newline="") as file:
        table = [
            {
                k: v if v.isalpha() else float(v) if v else None
                for k, v in row.items()
                if k != "label"
            }
            for row in csv.DictReader(file)
        ]
    check_run(tmp_path / "run", models, table)


def test_a_flat_row_and_named_inputs_get_the_same_from_either_table(files, tmp_path):
    entries = [f"[[models]]\npath = '{files / name}.onnx'\n" for name in ("linear", "linear_flat")]
    (config := tmp_path / "c.toml").write_text("".join(entries) + f"columns = {loans.FLAT}\n")
    for name in ("named", "flat"):
        seeds = files / f"{name}.csv"
        result = cli(
            "compare", "--config", config, "--seeds", seeds, "--out", tmp_path / name, "--json"
        )
        assert json.loads(result.stdout)["candidates"][0]["verdict"] == "same"


def test_an_empty_cell_is_tried_where_the_column_has_gaps(files, tmp_path):
    splits = [(0, 50, -0.1, 0.1), (1, 40000, -1, 1)]
    models = [
        loans.pipeline(
            tmp_path / f"{way}.onnx", loans.stumps(splits, missing=way), impute=False, scale=False
        )
        for way in (0, 1)
    ]
    run = dxonnx.run(models, seeds=files / "named.csv", out=tmp_path / "run")
    findings, gaps = list(run.findings()), sum(row["income"] is None for row in ROWS)
    assert len(findings) == len(ROWS) - gaps
    assert {(each["columns"][0][0], each["columns"][0][2]) for each in findings} == {(1, None)}
    assert "→ (empty)" in (tmp_path / "run/findings.csv").read_text(encoding="utf-8")


def test_the_one_value_on_a_threshold_is_found_behind_a_scaler(files, tmp_path):
    f4 = np.float32
    threshold = (f4(41234.57) - f4(loans.MEANS[1])) * f4(1 / loans.SPREADS[1])
    models = [
        loans.pipeline(tmp_path / f"{mode}.onnx", loans.stumps([(1, threshold, -1, 1)], mode))
        for mode in ("BRANCH_LEQ", "BRANCH_LT")
    ]
    dxonnx.run(models, seeds=files / "named.csv", out=tmp_path / "run")
    found = saved_rows(tmp_path / "run")
    assert len(found) == 2 * len(ROWS)
    assert {row["income"] for _, row in found} == {41234.57}


def test_the_config_says_what_may_change_and_how_far(files, tmp_path):
    rules = {"free": ["income", "job"], "max_move": {"income": 0.25}}
    models = [files / "trees_flat.onnx", files / "linear_flat.onnx"]
    dxonnx.run(models, seeds=files / "flat.csv", out=tmp_path / "run", settings={"features": rules})
    spread = np.std([row["income"] for row in ROWS if row["income"]])
    moved = set()
    for seed, row in saved_rows(tmp_path / "run"):
        moved |= {name.partition("_")[0] for name in row if row[name] != FLAT_ROWS[seed][name]}
        if row["income"] and ROWS[seed]["income"]:
            assert abs(row["income"] - ROWS[seed]["income"]) <= 0.25 * spread
    assert moved == {"income", "job"}
    assert any(
        each["change"].startswith("job: ") for each in lines(tmp_path / "run/findings.jsonl")
    )


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ({"income": 30000.123}, "does not lie within its constraint"),
        ({"age": None}, "does not lie within its constraint"),
        ({"job": "pilot"}, "'pilot' is not a category of 'job'"),
        ({"age": "old"}, "not a finite number"),
        ({"height": 2}, "unknown column 'height'"),
    ],
)
def test_verify_refuses_a_row_that_could_not_exist(files, named_run, tmp_path, edit, problem):
    folder = shutil.copytree(files / "run", tmp_path / "run")
    path = folder / lines(folder / "findings.jsonl")[0]["file"]
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    result = cli("verify", folder, "--json")
    assert result.exit_code == 1
    assert problem in result.stdout


def reproduces(folder):
    return reproduce(folder, 1)[0] == 0


def test_a_finding_reproduces_traces_and_labels(files, named_run, tmp_path, monkeypatch):
    assert reproduces(files / "run")
    labels = loans.verdicts(files / "linear.onnx", ROWS)
    rows = [row | {"label": label} for row, label in zip(ROWS, labels, strict=True)]
    train, run = loans.write(tmp_path / "train.csv", rows), files / "run"
    traced = cli(
        "trace",
        run,
        "--train",
        train,
        "--out",
        tmp_path / "traced",
        "--trusted=linear",
        "--suspect=trees",
    )
    assert traced.exit_code == 0, traced.output
    assert cli("retrain", run, "--data-only", "--out", tmp_path / "set.npz").exit_code == 0
    assert set(np.load(tmp_path / "set.npz")["x_job"]) == set(loans.JOBS)
    refusal = cli("retrain", run, "--train", train, "--out", tmp_path / "new.onnx")
    assert refusal.exit_code == 2
    assert "no gradient" in " ".join(refusal.output.split())


@pytest.mark.parametrize(
    ("model", "edit", "message"),
    [
        ({"impute": False}, {}, "cannot take an empty cell in the column 'income'.*returns NaN"),
        ({"zeros": 0}, {"job": "pilot"}, "cannot take the category 'pilot' in the column 'job'"),
        ({"zeros": 0}, {"job": "n/a"}, "cannot take an empty cell in the column 'job'"),
        ({"age": 7}, {"age": "NA"}, "cannot take an empty cell.*'age' takes int64"),
    ],
)
def test_a_model_that_cannot_take_a_cell_is_named(files, tmp_path, model, edit, message):
    models = [
        files / "trees.onnx",
        loans.pipeline(tmp_path / "strict.onnx", loans.linear(), **model),
    ]
    seeds = loans.write(tmp_path / "seeds.csv", [ROWS[0] | edit, *ROWS[1:]])
    with pytest.raises(DxonnxError, match=f"strict.onnx: {message}"):
        dxonnx.run(models, seeds=seeds, out=tmp_path / "run")


def test_compare_names_the_slice_in_which_models_differ(tmp_path):
    seeds = loans.write(tmp_path / "seeds.csv", loans.applicants(300))
    splits = [(0, 0.3, -1, 1), (1, -0.2, -0.5, 0.5)]
    models = [
        loans.pipeline(tmp_path / "a.onnx", loans.stumps(splits)),
        loans.pipeline(tmp_path / "b.onnx", loans.stumps([*splits, (3, 0.5, 0, 3)])),
    ]
    result = cli("compare", *models, "--seeds", seeds, "--out", tmp_path / "out", "--json")
    (candidate,) = json.loads(result.stdout)["candidates"]
    assert {"noise", "rounding", "category", "gap"} <= {c["name"] for c in candidate["conditions"]}
    assert candidate["slices"][0]["name"] == "job = driver"


def test_init_and_inspect_know_named_inputs(files, tmp_path):
    models, config = [files / "trees.onnx", files / "linear_flat.onnx"], tmp_path / "audit.toml"
    assert cli("init", *models, "--seeds", files / "named.csv", "--out", config).exit_code == 0
    written = config.read_text(encoding="utf-8")
    assert '"job=driver"' in written
    assert cli("run", "--config", config, "--out", tmp_path / "guess").exit_code == 2
    guess = written[(start := written.index("# columns = ")) : written.index("]\n", start)]
    config.write_text(written.replace(guess, guess.replace("# ", "")), encoding="utf-8")
    assert cli("run", "--config", config, "--out", tmp_path / "run", "--no-amplify").exit_code == 0
    check_run(tmp_path / "run", models, ROWS)
    assert "age, income, job, region" in cli("inspect", models[0], "--json").stdout


def test_a_resumed_run_of_release_1_keeps_its_rules(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/format1", tmp_path / "old")
    before = json.loads((folder / "table/run.json").read_text())["space"]
    result = cli(
        "run", "--config", folder / "table/config.toml", "--out", folder / "table", "--resume"
    )
    assert result.exit_code == 0
    assert json.loads((folder / "table/run.json").read_text())["space"] == before
    assert cli("verify", folder / "table").exit_code == 0


@pytest.mark.parametrize("free", [None, ["gain"]])
def test_arrays_feed_the_inputs_that_have_their_names(tmp_path, free, monkeypatch):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(6, 2))
    text = """m (float[n,6] signal, int64[n,6] mask, float[n,1] gain) => (float[n,2] y) {
        kept = Cast<to=1>(mask)  seen = Mul(signal, kept)
        loud = Add(seen, gain)  y = MatMul(loud, W)
    }"""
    models = [
        save(proto(text, W=(shared + rng.normal(size=(6, 2)) / 3).astype("f4")), tmp_path, name)
        for name in ("a.onnx", "b.onnx")
    ]
    seeds = {
        "signal": rng.normal(size=(60, 6)).astype("f4"),
        "mask": (rng.random((60, 6)) < 0.8).astype("i8"),
        "gain": rng.normal(size=(60, 1)).astype("f4") / 2,
    }
    settings = {"features": {"free": free}} if free else {}
    run = dxonnx.run(models, seeds=seeds, out=tmp_path / "run", settings=settings)
    sessions = [session(model) for model in models]
    changed = set()
    for finding in run.findings():
        arrays = dict(np.load(tmp_path / "run" / finding["file"]))
        changed |= {name for name in seeds if (arrays[name] != seeds[name][finding["seed"]]).any()}
        feed = {name: array[None] for name, array in arrays.items()}
        assert len({opened.run(None, feed)[0].argmax() for opened in sessions}) == 2
    assert changed == set(free or ["signal", "gain"])
    assert run.summary()["validation"]["failed"] == 0
    assert reproduces(tmp_path / "run")
