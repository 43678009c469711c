"""Real processes, stopped in the middle of their work."""

import json
import os
import signal
import time

import psutil
import pytest

from dxonnx.setup import subjects
from dxonnx.store.writer import Store
from tests.builders import classifier, cli, images, lines
from tests.forks import WarmPython

pytestmark = pytest.mark.usefixtures("search_only")

SEEDS, SHARD = 480, 120
FLAGS = ["--constraint", "light:max=12", "--constraint", "linf:eps=2", "--threshold", 0.9]
FLAGS += ["--no-amplify"]  # tests/search/test_amplify_runs.py resumes a run that amplifies
_PYTHON = WarmPython(f"""
import dxonnx.audit.run, dxonnx.backends.onnx.gradients.build, dxonnx.cli
dxonnx.setup.subjects._MOST_SEEDS = {SHARD}
""")
_MAIN = "from dxonnx.cli import main; main()"


@pytest.fixture(scope="module", autouse=True)
def small_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subjects, "_MOST_SEEDS", SHARD)
        yield


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    models = [classifier(folder / f"{seed}.onnx", seed, spread=0.1) for seed in range(2)]
    arguments = ["run", *models, "--seeds", images(folder / "seeds.npy", SEEDS), *FLAGS]
    assert cli(*arguments, "--out", folder / "run").exit_code == 0
    return arguments, contents(folder / "run")


def contents(folder):
    manifest = json.loads((folder / "run.json").read_text())
    files = [*folder.glob("*.jsonl"), *folder.glob("*/*.png")]
    stored = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    return stored, manifest["counts"], manifest["coverage"]


def stopped(arguments, out, findings, how):
    def stop(pid):
        log = out / "findings.jsonl"
        while psutil.pid_exists(pid):
            if log.exists() and log.read_bytes().count(b"\n") >= findings:
                os.kill(pid, how)
                return
            time.sleep(0.005)

    return _PYTHON.run("-c", _MAIN, *arguments, "--out", out, "--resume", meanwhile=stop)


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.large)])
def test_kills_at_several_points_lose_nothing(unbroken, tmp_path, count):
    arguments, expected = unbroken
    out, total = tmp_path / "run", expected[1]["findings"]
    stops = [(0.05, signal.SIGKILL), (0.6, signal.SIGINT), (0.85, signal.SIGKILL)]
    for share, how in stops[:count]:
        process = stopped(arguments, out, share * total, how)
        assert process.returncode == (130 if how == signal.SIGINT else -how), process.stderr
        if how == signal.SIGINT:
            assert "--resume" in process.stderr
            assert "Traceback" not in process.stderr
        checked = json.loads(cli("verify", out, "--json").stdout)
        assert checked["ok"]
        assert len(checked["checks"]) >= share * total
        assert cli("report", out).exit_code == 0
    assert cli("run", "--out", out, "--resume").exit_code == 0
    assert contents(out) == expected


def test_a_full_disk_loses_nothing(unbroken, tmp_path):
    arguments, expected = unbroken
    out, room = tmp_path / "run", len(expected[0]["findings.jsonl"]) * 2 // 3
    limit = f"from resource import *; setrlimit(RLIMIT_FSIZE, ({room}, {room}))"
    process = _PYTHON.run("-c", f"{limit}; {_MAIN}", *arguments, "--out", out)
    assert process.returncode == 2
    assert "findings.jsonl: cannot write" in process.stderr
    assert len(lines(out / "findings.jsonl")) > expected[1]["findings"] / 2
    assert cli("verify", out).exit_code == 0
    assert cli(*arguments, "--out", out, "--resume").exit_code == 0
    assert contents(out) == expected


def test_a_run_that_ran_out_of_time_goes_on(unbroken, tmp_path):
    arguments, expected = unbroken
    assert cli(*arguments, "--out", tmp_path / "run", "--time-limit", 0.1).exit_code == 0
    for _ in range(2):  # the second time, there is nothing left to do
        assert cli(*arguments, "--out", tmp_path / "run", "--resume").exit_code == 0
        assert contents(tmp_path / "run") == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: classifier(folder / "b.onnx", 9) and [], "b.onnx has changed"),
        (lambda folder: images(folder / "seeds.npy", 40, seed=1) and [], "seeds.npy have changed"),
        (lambda folder: ["--min-margin", 0.5], "search.min_margin has changed from 0.001 to 0.5"),
        (lambda folder: ["--limit", 30], "seeds.limit has changed"),
    ],
)
def test_resuming_a_different_audit_is_refused(audit, tmp_path, change, cause):
    arguments = [*audit, "--constraint", "light", "--no-amplify", "--out", tmp_path / "run"]
    arguments += ["--strategy", "random", "--effort", 0.1]
    cli(*arguments)
    before = contents(tmp_path / "run")
    result = cli(*arguments, "--resume", *change(tmp_path))
    assert result.exit_code == 2
    assert cause in result.stderr
    assert contents(tmp_path / "run") == before


def test_two_runs_cannot_share_a_folder(audit, tmp_path):
    with Store(tmp_path / "run"):
        result = cli(*audit, "--constraint", "light", "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "another run is writing" in result.stderr


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_folder_in_use_is_never_overwritten(audit, tmp_path, flags):
    before = sorted(tmp_path.iterdir())
    result = cli(*audit, "--out", tmp_path, *flags)
    assert result.exit_code == 2
    assert "already exists" in result.stderr
    assert sorted(tmp_path.iterdir()) == before
