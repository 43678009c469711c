"""Progress within a shard, the estimate of a whole run, and a time limit that is shared."""

import json
from itertools import pairwise

import pytest

from dxonnx.audit import pace, searcher
from dxonnx.audit.run import run_audit
from dxonnx.audit.shard import Shards, Step
from dxonnx.audit.workers.runner import Local
from dxonnx.audit.workers.worker import search_whole
from dxonnx.core.config import SearchConfig, load_config
from dxonnx.core.progress import Listener
from dxonnx.search import Evaluator, OutOfTime
from tests.audit.test_resume import contents
from tests.builders import classifier, cli, images

pytestmark = pytest.mark.usefixtures("search_only")


def models(folder):
    return [classifier(folder / f"{seed}.onnx", seed, spread=0.1) for seed in range(2)]


@pytest.mark.parametrize(
    ("seeds", "size", "expected"),
    [(2000, 1024, [64, 1024, 912]), (100, 1024, [100]), (30, 13, [2, 13, 13, 2]), (3, 8, [3])],
)
def test_shards_grow_and_hold_each_seed_once(seeds, size, expected):
    ranges = Shards(None, range(5, 5 + seeds), size, [], grows=True).ranges
    assert [len(each) for each in ranges] == expected
    assert [seed for each in ranges for seed in each] == list(range(5, 5 + seeds))


def test_a_short_limit_reaches_every_constraint_and_resumes(tmp_path, monkeypatch):
    arguments = ["run", *models(tmp_path), "--seeds", images(tmp_path / "seeds.npy", 400)]
    arguments += ["--constraint", "light:max=8", "--constraint", "linf:eps=1", "--no-amplify"]
    whole = json.loads(cli(*arguments, "--out", tmp_path / "whole", "--json").stdout)["counts"]
    spent = [0]

    def count(evaluator, group, inputs, counted=Evaluator._count):
        spent[0] += len(inputs) * len(group)
        counted(evaluator, group, inputs)

    def check_time(evaluator):
        if evaluator.deadline is not None and spent[0] > whole["evaluations"] / 3:
            raise OutOfTime

    monkeypatch.setattr(Evaluator, "_count", count)
    monkeypatch.setattr(Evaluator, "check_time", check_time)
    cut = cli(*arguments, "--out", tmp_path / "run", "--time-limit", 999, "--json")
    for each in json.loads(cut.stdout)["counts"]["constraints"]:
        assert 0 < each["searched"] < whole["agreed"]
    cli("run", *arguments[1:], "--out", tmp_path / "run", "--resume")
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


def test_progress_moves_within_a_search_and_the_length_is_told_once(tmp_path, monkeypatch):
    monkeypatch.setattr(searcher, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(pace, "_ESTIMATE_SECONDS", (0, 0))
    monkeypatch.setattr(pace, "_LONG_SECONDS", 0)
    seeds, search = {"path": images(tmp_path / "seeds.npy", 12)}, {"constraints": ["light"]}
    shown, notes = [], []
    config = load_config(None, models(tmp_path), seeds=seeds, search=search)
    run_audit(config, tmp_path / "run", Listener(shown.append, notes.append))
    done = [each.done for each in shown if each.phase == "Searching"]
    assert all(earlier <= later for earlier, later in pairwise(done))
    assert len(set(done)) > 8 and done[-1] == 12
    assert sum("At this pace" in note for note in notes) == 1


def test_progress_does_not_go_back_when_a_worker_delivers_its_shard(tmp_path, monkeypatch):
    def start(runner, shard, seconds):
        yield Step(0.99)
        yield from search_whole(runner.searcher, shard, None, lambda done: None)

    monkeypatch.setattr(Local, "start", start)
    seeds, shown = {"path": images(tmp_path / "seeds.npy", 4)}, []
    search = {"constraints": ["light", "light:max=8"], "amplify": False}
    config = load_config(None, models(tmp_path), seeds=seeds, search=search)
    run_audit(config, tmp_path / "run", Listener(shown.append))
    done = [each.done for each in shown if each.phase == "Searching"]
    assert done == sorted(done) and done[-1] == 4


def test_a_short_task_and_a_dear_one_weigh_what_they_took(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])
    own = pace.Pace(2)

    def finish(task, evaluations, seconds):
        now[0] += seconds
        return own.finish(task, 2, evaluations)

    assert finish(0, 12, 1) < 0.1  # and not half, for being one task of two
    assert finish(1, 12, 9) == 1
    own.begin_shard()
    assert finish(0, 12, 1) == pytest.approx(0.1)
    assert own.within(1, 2, 6) == pytest.approx(0.55)
    assert own.within(1, 2, 600) < 1


def test_an_estimate_allows_for_workers_and_is_corrected_only_if_far_off(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])
    estimate = pace.Estimate([range(at, at + 10) for at in range(100, 700, 10)], 2, SearchConfig())

    def at(seconds, place, ends_shard=True):
        now[0] = seconds
        return estimate.at(place, ends_shard=ends_shard)

    assert at(10, 105, ends_shard=False) is None
    assert "takes about 10 minutes" in at(20, 110)
    assert at(30, 120) is None and at(200, 125, ends_shard=False) is None
    assert "takes about 70 minutes" in at(210, 130)


def test_the_advice_names_the_flags_that_would_help():
    assert pace.advice(0.01, 1000, SearchConfig()) is None
    text = pace.advice(2.4, 1000, SearchConfig(amplify=False))
    assert "about 40 minutes" in text and "--limit 50 " in text
    assert "--no-shrink" in text and "--no-amplify" not in text
    assert "about 25 of 1,000 seeds" in pace.advice(2.4, 1000, SearchConfig(time_limit=60))
