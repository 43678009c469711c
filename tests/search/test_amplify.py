import json
from copy import deepcopy

import numpy as np
import pytest
from PIL import Image

import dxonnx
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import distortion_for
from dxonnx.inputs.table.space import TableSpace
from dxonnx.model.head import Head
from dxonnx.portable.arrays import pack, stack
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.report import write_report
from dxonnx.search import loop
from dxonnx.search.strongest import BestSoFar
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, cli, images, linear, lines, predict
from tests.report.vendor import reproduce
from tests.search.support import audit, oracle, thresholds
from tests.store.test_verify import FORMAT_1

pytestmark = pytest.mark.usefixtures("search_only")

ROWS = [[1.5, 1], [2.5, 1], [3.5, 1]]


def between(folder, cuts, spec="linf:eps=9", **search):
    """Models whose largest margin is half the distance between their cuts."""
    models = thresholds(folder, cuts)
    search = {"strategy": "auto", "shrink": True, "constraints": [spec]} | search
    return audit(folder, ROWS, models, **search)


@pytest.mark.parametrize("spec", ["linf:eps=9", "features:max=1"])
@pytest.mark.parametrize(("cut", "level"), [(5, "close"), (7, "clear"), (9, "confident")])
def test_a_split_reaches_the_highest_level_that_there_is(tmp_path, spec, cut, level):
    findings = list(between(tmp_path, (4, cut), spec).findings())
    assert [each["level"] for each in findings] == [level] * 3
    assert all(each["margin"] < 0.2 < each["strongest"]["margin"] for each in findings)


def test_a_black_square_reaches_the_levels_that_trying_every_place_does(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed, spread=1.2) for seed in range(2)]
    seeds = images(tmp_path / "seeds.npy", 60)
    search = {"constraints": ["blackout:size=3x3"], "shrink": False}
    run = dxonnx.run(models, seeds=seeds, out=tmp_path / "run", settings={"search": search})
    reached, possible = [], []
    for finding in run.findings():
        tries = np.repeat(np.load(seeds)[finding["seed"]].reshape(1, 1, 8, 8), 36, axis=0)
        for each, (top, left) in zip(tries, np.ndindex(6, 6), strict=True):
            each[:, top : top + 3, left : left + 3] = 0
        answers = stack([pack(scores=predict(model, tries / 255)) for model in models])
        best = oracle("argmax").judge(answers).signed.max()
        possible.append(LEVELS.index(oracle("argmax").level(best)))
        reached.append(LEVELS.index(finding["level"]))
    assert sum(reached) >= 0.95 * sum(possible) > 9


def test_models_without_a_gradient_are_amplified_by_their_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(Head, "gradient", property(lambda _: None))
    monkeypatch.setattr(Head, "no_gradient_reason", property(lambda _: "a test"), raising=False)
    assert {each["level"] for each in between(tmp_path, (4, 9)).findings()} == {"confident"}


def test_the_amplifier_and_each_task_have_random_streams_of_their_own(tmp_path, monkeypatch):
    draws = []

    def watched(state, rng):
        draws.extend(deepcopy(each).random() for each in (state.rng, rng))
        return BestSoFar(state, rng)

    monkeypatch.setattr(loop, "BestSoFar", watched)
    between(tmp_path, (4, 9), strategy="random", constraints=["linf:eps=9", "features:max=1"])
    assert len(set(draws)) == len(draws) == 4


def test_a_lone_model_is_no_surer_than_on_its_seed(tmp_path):
    findings = between(tmp_path, (4,)).findings()
    reached = {each["seed"]: each["strongest"]["margin"] for each in findings}
    assert reached == pytest.approx({0: 2.5, 1: 1.5, 2: 0.5})


@pytest.mark.parametrize(
    "rule",
    [
        {"kind": "distance", "tolerance": 1},
        {"kind": "labels"},
        {"kind": "cosine", "tolerance": 0.1},
    ],
)
def test_every_kind_of_answer_is_amplified(tmp_path, rule):
    weights = {"a": [[0, 1], [1, 0]], "b": [[0, -1], [1, 0]]}
    models = [linear(tmp_path / f"{name}.onnx", each, [5, -3]) for name, each in weights.items()]
    run = audit(
        tmp_path,
        [[0.1, 1]],
        models,
        tables={"oracle": rule},
        strategy="auto",
        shrink=True,
        constraints=["linf:eps=9"],
    )
    assert [each["level"] for each in run.findings()] == ["confident"]


def test_amplifying_leaves_the_smallest_findings_alone(tmp_path):
    models = [classifier(tmp_path / f"{name}.onnx", seed) for seed, name in enumerate("ab")]
    seeds = images(tmp_path / "seeds.npy", 12)
    plain, amplified = (
        list(
            dxonnx.run(
                models, seeds=seeds, out=tmp_path / str(on), settings={"search": {"amplify": on}}
            ).findings()
        )
        for on in (False, True)
    )
    for one, other in zip(plain, amplified, strict=True):
        assert other.items() >= {key: one[key] for key in one.keys() - {"level"}}.items()
        assert "strongest" not in one
    stronger = [each for each in amplified if each["strongest"]["margin"] > each["margin"]]
    assert {each["constraint"] for each in stronger} == {each["constraint"] for each in plain}
    counts = RunFolder(tmp_path / "True").manifest.counts
    for level in LEVELS:
        from_it = LEVELS[LEVELS.index(level) :]
        reached = {each["seed"] for each in amplified if each["level"] in from_it}
        assert counts.levels.at_least(level) == len(reached)
    assert counts.survival.smallest == len({each["seed"] for each in amplified if each["survives"]})
    write_report(RunFolder(tmp_path / "True"))
    file = stronger[0]["strongest"]["file"]
    status, said = reproduce(tmp_path / "True", file)
    assert status == 0 and file in said


@pytest.mark.parametrize("value", [None, [4.2, 1], [11, 1]])
def test_a_missing_or_edited_strongest_input_fails(tmp_path, value):
    run = between(tmp_path, (4, 9))
    assert dxonnx.verify(run)["ok"]
    path = run.path / next(run.findings())["strongest"]["file"]
    path.unlink()
    if value:
        np.save(path, np.array(value, float))
    result = dxonnx.verify(run)
    assert not result["ok"]
    assert result["checks"][0]["problem"].startswith("its strongest input: ")


@pytest.mark.parametrize(("cut", "outcome"), [(3, "fixed"), (4.5, "holds")])
def test_a_finding_is_fixed_only_if_both_inputs_are(tmp_path, cut, outcome):
    run = between(tmp_path, (4, 9))
    new = linear(tmp_path / "new.onnx", [[0, 1], [0, 0]], [0, -(9.5 if cut == 3 else cut)])
    assert {each["outcome"] for each in dxonnx.verify(run, {"a": new})["checks"]} == {outcome}


def test_the_gate_counts_from_its_level_up(tmp_path):
    run = between(tmp_path, (4, 7))
    again = ["run", "--out", run.path, "--resume", "--fail-above", 0, "--junit", tmp_path / "j.xml"]
    for level, status in {"close": 1, "clear": 1, "confident": 0}.items():
        result = cli(*again, "--fail-level", level, "--json")
        assert (result.exit_code, json.loads(result.stdout)["rate"]) == (status, 1)
        assert ("<failure" in (tmp_path / "j.xml").read_text()) == status
    refused = cli(*again, "--fail-level", "clear", "--no-amplify")
    assert refused.exit_code == 2
    assert "amplifies" in refused.stderr


def test_findings_of_format_1_have_the_level_of_their_margin():
    logged = lines(FORMAT_1 / "table/findings.jsonl")
    levels = RunFolder(FORMAT_1 / "table").manifest.counts.levels
    assert levels.at_least("close") == len({each["seed"] for each in logged})
    assert levels.at_least("clear") == len({each["seed"] for each in logged if each["margin"] >= 1})


def test_levels_are_in_the_unit_of_the_oracle():
    margins = 0.19, 0.2, 0.45
    assert tuple(map(oracle("distance", 0.2).level, margins)) == LEVELS


def test_a_split_between_close_boundaries_does_not_survive(tmp_path):
    for cut, survives in {4.102: False, 9: True}.items():
        (folder := tmp_path / str(cut)).mkdir()
        findings = between(folder, (4.098, cut)).findings()
        assert {each["strongest"]["survives"] for each in findings} == {survives}


def test_photos_go_through_jpeg_and_counts_through_nothing(tmp_path):
    photo = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.jpg", quality=95)
    (distorted,) = distortion_for(ImageSpace.pixels(16, 16, 3)).apply(photo[None])
    assert np.array_equal(distorted[0], Image.open(tmp_path / "photo.jpg"))
    counts = TableSpace((2,), np.dtype(float), np.array(0.0), np.array(9.0), np.array(True))
    assert distortion_for(counts) is None
