import gc
import os
import signal
from functools import cache
from pathlib import Path

import pytest
import typer.testing
from hypothesis import settings

from tests.forks import WITH_ONNXRUNTIME

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime before dxonnx

SLOW_TEST_SECONDS = 3600  # for those that download or export; pyproject.toml limits the others
# One worker takes each file, or the whole of these folders, so that a fixture is made once.
SHARING_FIXTURES = ("tests/audit/workers", "tests/report", "tests/tools/repair")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# CliRunner would build every command anew from its signature for each call.
typer.testing._get_command = cache(typer.testing._get_command)


def pytest_sessionstart():
    gc.disable()  # imports make many objects and next to no garbage
    gc.set_threshold(50_000)  # a test is short, and its garbage is collected when it ends
    # A shell's background jobs ignore SIGINT, and their children inherit that. The tests of Ctrl-C
    # would then wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        folder, _, file = item.nodeid.partition("::")[0].rpartition("/")
        group = folder if folder in SHARING_FIXTURES else f"{folder}/{file}"
        item.add_marker(pytest.mark.xdist_group(group))
        if item.get_closest_marker("large") or item.get_closest_marker("frameworks"):
            item.add_marker(pytest.mark.timeout(SLOW_TEST_SECONDS))


def pytest_runtest_logstart():
    """Each audit collects garbage, and would spend most of its time going over what is imported
    and what earlier tests have kept. So whatever is alive when a test starts is set aside."""
    gc.collect()
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def forked_rehearsals():
    with pytest.MonkeyPatch.context() as patch:
        WITH_ONNXRUNTIME.serve(patch, "dxonnx.backends.onnx.runtime.rehearsal")
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of reference models and data, which is not part of the repository."""
    folder = os.environ.get("DXONNX_DATA")
    if not folder:
        pytest.skip("DXONNX_DATA is not set, so the reference models and data are not available")
    return Path(folder).resolve()


@pytest.fixture
def search_only(monkeypatch):
    """For tests that look at the search alone. Their runs have no opening comparison, write no
    report, and start no process to see whether a graph with branches crashes onnxruntime."""
    monkeypatch.setattr("dxonnx.backends.onnx.runtime.network.crashes", lambda *_: False)
    monkeypatch.setattr("dxonnx.audit.plan.opening_comparison", lambda *_: None)
    monkeypatch.setattr("dxonnx.api.jobs.write_report", lambda _: None)
