"""A time limit that depends on the work done, and not on the machine's speed."""

from dxonnx.search import Evaluator, OutOfTime


def time_runs_out(monkeypatch, looks):
    """In each run with a time limit, it passes at that look at the clock."""

    def check_time(probe):
        probe.looks = getattr(probe, "looks", 0) + 1
        if probe.deadline is not None and probe.looks >= looks:
            raise OutOfTime

    monkeypatch.setattr(Evaluator, "check_time", check_time)
