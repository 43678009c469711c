"""Resuming in short steps, and from folders that are damaged."""

import json
import shutil
from functools import partial

import numpy as np
import pytest

from dxonnx.audit.ledger import Ledger
from dxonnx.audit.plan import make_plan
from dxonnx.audit.workers import runner
from dxonnx.core.errors import DxonnxError
from dxonnx.core.progress import Listener
from dxonnx.setup import subjects
from dxonnx.store.reader import RunFolder
from tests.audit.stopping import time_runs_out
from tests.audit.test_resume import contents
from tests.builders import classifier, cli, images, lines

pytestmark = pytest.mark.usefixtures("search_only")


def small_audit(folder, *flags):
    models = [classifier(folder / f"{seed}.onnx", seed, spread=0.1) for seed in range(2)]
    constraints = ["--constraint", "light", "--constraint", "linf:eps=8", "--threshold", 0.9]
    return ["run", *models, "--seeds", images(folder / "seeds.npy", 24), *constraints, *flags]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    cli(*small_audit(folder, "--strategy", "random", "--limit", 10, "--out", folder / "run"))
    return folder / "run"


@pytest.mark.parametrize(
    ("looks", "window"), [(1, 1), pytest.param(25, 1, marks=pytest.mark.large), (25, 2)]
)
def test_short_sittings_advance_and_end_as_an_unbroken_run(tmp_path, monkeypatch, looks, window):
    monkeypatch.setattr(subjects, "_MOST_SEEDS", 12)
    monkeypatch.setattr(runner, "Local", partial(runner.Local, window=window))
    arguments = small_audit(tmp_path, "--effort", 0.3, "--target-coverage", 1)
    cli(*arguments, "--out", tmp_path / "unbroken")
    time_runs_out(monkeypatch, looks)
    found, stops = set(), []
    while "time limit" in stops[-1:] or not stops:
        assert len(stops) < 10  # the first run, four shards of two constraints, and coverage
        result = cli(*arguments, "--out", tmp_path / "run", "--resume", "--time-limit", 9, "--json")
        stops.append(json.loads(result.stdout)["stop_reason"])
        now = {each["file"] for each in lines(tmp_path / "run" / "findings.jsonl")}
        assert found <= now
        found = now
    assert found and len(stops) > 2
    assert contents(tmp_path / "run") == contents(tmp_path / "unbroken")


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda run: (run / "findings.jsonl").unlink(), "findings.jsonl"),
        (lambda run: rewrite(run / "findings.jsonl", lambda old: old[:-9]), "findings.jsonl"),
        (lambda run: rewrite(run / "findings.jsonl", lambda old: old[1:]), "findings.jsonl"),
        (lambda run: rewrite(run / "findings.jsonl", lambda old: old * 2), "findings.jsonl"),
        (lambda run: next((run / "findings").iterdir()).unlink(), ".png"),
        (lambda run: rewrite(run / "checkpoint.npz", lambda old: old[:99]), "checkpoint.npz"),
    ],
)
def test_damage_is_refused_and_the_advice_redoes_the_run(finished, tmp_path, damage, named):
    run = shutil.copytree(finished, tmp_path / "run")
    damage(run)
    before = contents(run)
    result = cli("run", "--out", run, "--resume")
    assert result.exit_code == 2
    assert named in result.stderr and "delete" in result.stderr
    assert contents(run) == before
    (run / "checkpoint.npz").unlink()
    assert cli("run", "--out", run, "--resume").exit_code == 0
    assert contents(run) == contents(finished)


def test_a_mutated_checkpoint_is_refused_or_read_as_it_was(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished, tmp_path / "run"))
    plan, path, rng = (
        make_plan(folder.config, folder, Listener()),
        folder.path / "checkpoint.npz",
        np.random.default_rng(0),
    )

    def restored():
        ledger = Ledger(plan.searcher.criteria, plan.searcher.task_keys, 0)
        try:
            records = ledger.restore(folder, plan.shards.ranges)
        except DxonnxError:
            return None
        return ledger.place, ledger.counts, records, [each.mask.tolist() for each in ledger.after]

    whole, content, arrays = restored(), path.read_bytes(), dict(np.load(path))
    assert whole[0] == (1, 0)
    for at in rng.integers(len(content), size=300):
        path.write_bytes(content[:at] + bytes([rng.integers(256)]) + content[at + 1 :])
        assert restored() in (None, whole)
    state = json.loads(str(arrays["state"]))
    for key in ("shards", "next_seed", "finished", "seconds", "counts", "records"):
        for value in (None, -1, "text", [[]], {"correct": 1}, float("inf")):
            np.savez(path, **arrays | {"state": json.dumps(state | {key: value})})
            assert restored() is None
    for key in ("shards", "next_seed", "finished"):
        np.savez(path, **arrays | {"state": json.dumps(state | {key: 10**30})})
        assert restored() is None
