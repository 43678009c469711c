"""Tables and models that predict values."""

import json

import numpy as np
import pytest
import scipy.sparse

import dxonnx
from tests.audit.test_run import hide_gradient, scorer
from tests.builders import classifier, cli, images, linear, session

pytestmark = pytest.mark.usefixtures("search_only")


def audit(tmp_path, models, seeds, constraints, **settings):
    run = dxonnx.run(
        models, seeds=seeds, constraints=constraints, settings=settings, out=tmp_path / "run"
    )
    findings = list(run.findings())
    assert run.summary()["validation"]["held"] == len(findings)
    return run, findings


def test_the_one_rule_abiding_change_is_found_and_is_the_least(tmp_path):
    """The second model flips once count_js passes 2.5. The other two columns would do it too."""
    steady = linear(tmp_path / "steady.onnx", np.zeros((4, 1)), [-1])
    touchy = linear(tmp_path / "touchy.onnx", [[1], [9], [-9], [0]], [-2.5])
    rows = "count_js,frozen,rising,time\n1,5,5,1271778897\n40,9,9,1\n0,0,0,2000000001\n"
    (tmp_path / "seeds.csv").write_text(rows)
    rules = {"increase": ["count_js", "rising"], "free": ["time"]}
    run, findings = audit(
        tmp_path, [steady, touchy], tmp_path / "seeds.csv", ["features:max=1"], features=rules
    )
    assert {each["seed"]: each["change"] for each in findings} == {
        0: "count_js: 1 → 3",
        2: "count_js: 0 → 3",
    }
    assert run.load(findings[0]["file"]).tolist() == [3, 5, 5, 1271778897]


@pytest.mark.parametrize("strategy", ["auto", "deepxplore", "random"])
def test_sparse_binary_features_only_ever_switch_on(tmp_path, strategy):
    rng = np.random.default_rng(0)
    seeds = (rng.random((30, 300)) < 0.05).astype("f4")
    scipy.sparse.save_npz(tmp_path / "seeds.npz", scipy.sparse.csr_matrix(seeds))
    weights = rng.normal(size=(300, 2))
    models = [
        linear(tmp_path / f"{n}.onnx", weights + rng.normal(size=(300, 2)) / 3, [0, 0])
        for n in "ab"
    ]
    rules = {"increase": [str(column) for column in range(100)]}
    run, findings = audit(
        tmp_path,
        models,
        tmp_path / "seeds.npz",
        ["features:max=3"],
        features=rules,
        search={"strategy": strategy},
    )
    assert len(findings) >= 10
    for finding in findings:
        change = run.load(finding["file"]) - seeds[finding["seed"]]
        assert set(change) == {0, 1}
        assert change.sum() == change[:100].sum() <= 3


@pytest.mark.parametrize("kind", ["distance", "steering"])
def test_values_that_drift_apart(tmp_path, kind):
    models = [
        classifier(tmp_path / f"{seed}.onnx", seed, outputs=1, spread=0.05) for seed in range(3)
    ]
    oracle = {"kind": kind, "tolerance": 0.2}
    run, findings = audit(
        tmp_path, models, images(tmp_path / "seeds.npy", 20), ["linf:eps=60"], oracle=oracle
    )
    assert len(findings) >= 0.7 * run.summary()["counts"]["agreed"] > 10
    sessions = [scorer(path) for path in models]
    for finding in findings:
        values = np.array(
            [model(run.load(finding["file"]) / np.float32(255))[0] for model in sessions]
        )
        assert values == pytest.approx(finding["predictions"], abs=1e-5)
        assert np.ptp(values) > 0.2
        assert kind == "distance" or values.min() < 0 < values.max()


def test_acas_xu_by_its_lowest_score(data, tmp_path):
    np.save(tmp_path / "seeds.npy", np.random.default_rng(0).uniform(-0.3, 0.5, (100, 5)))
    models = [data / f"wild/acasxu_1_{number}.onnx" for number in (1, 2)]
    run, findings = audit(
        tmp_path,
        models,
        tmp_path / "seeds.npy",
        ["linf:eps=0.1", "features:max=2"],
        oracle={"kind": "argmin"},
        search={"effort": 0.2, "amplify": False},
    )
    assert {each["constraint"] for each in findings} == {"linf:eps=0.1", "features:max=2"}
    sessions = [session(path) for path in models]
    for finding in findings:
        feed = {"X": run.load(finding["file"]).astype("f4")}
        assert [each.run(None, feed)[0].argmin() for each in sessions] == finding["predictions"]


def test_pdf_rows_stay_whole_in_range_and_within_their_rules(data, tmp_path):
    facts = json.loads((data / "pdf/features.json").read_text())
    entry = f"mean = {facts['mean']}\nstd = {facts['std']}\n"
    (tmp_path / "audit.toml").write_text(
        "".join(f"[[models]]\npath = '{data}/pdf/pdf{n}.onnx'\n{entry}" for n in (1, 2, 3))
    )
    source = data / "pdf/virustotal-mal.csv.gz"
    settings = {
        "seeds": {"label_column": "label", "offset": 3000, "limit": 40},
        "features": {"increase": facts["increment_only"], "free": facts["increment_or_decrement"]},
    }
    run = dxonnx.run(
        config=tmp_path / "audit.toml", seeds=source, settings=settings, out=tmp_path / "run"
    )
    table, findings = np.loadtxt(source, delimiter=",", skiprows=1)[:, 1:], list(run.findings())
    assert len(findings) >= 38
    for finding in findings:
        row, seed = run.load(finding["file"]), table[finding["seed"]]
        assert 0 < (row != seed).sum() <= 5
        for column in np.flatnonzero(row != seed):
            name = facts["order"][column]
            assert table[:, column].min() <= row[column] <= table[:, column].max()
            assert facts["types"][name] == "float" or row[column] % 1 == 0
            assert name in facts["increment_or_decrement"] or (
                name in facts["increment_only"] and row[column] > seed[column]
            )


def test_single_outputs_with_no_oracle_get_a_note(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed, outputs=1) for seed in range(2)]
    run, findings = audit(tmp_path, models, images(tmp_path / "seeds.npy", 20), ["light"])
    assert 'kind = "distance"' in run.summary()["warnings"][0]
    assert {tuple(each["predictions"]) for each in findings} == {(0, 1), (1, 0)}


def test_values_as_labels_point_to_the_distance_oracle(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed, outputs=1) for seed in range(2)]
    seeds, labels = images(tmp_path / "seeds.npy", 20), tmp_path / "labels.npy"
    np.save(labels, np.linspace(3, 9, 20))
    result = cli("run", *models, "--seeds", seeds, "--labels", labels, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert 'kind = "distance"' in result.output


def test_a_table_is_searched_with_no_gradient_at_all(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed, shape=(12,)) for seed in range(2)]
    for path in models:
        hide_gradient(path)
    np.save(tmp_path / "seeds.npy", np.random.default_rng(0).random((30, 12)).round(2))
    run, findings = audit(tmp_path, models, tmp_path / "seeds.npy", ["features:max=3"])
    assert all(each["no_gradient_reason"] for each in run.summary()["models"])
    assert len(findings) >= 0.9 * run.summary()["counts"]["agreed"] > 10
