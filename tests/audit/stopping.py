"""A time limit that depends on the work done, and not on the machine's speed."""

from dxonnx.search import Evaluator, OutOfTime


def time_runs_out(monkeypatch, looks):
    """In each run with a time limit, it passes at that look at the clock."""

    def check_time(evaluator):
        evaluator.looks = getattr(evaluator, "looks", 0) + 1
        if evaluator.deadline is not None and evaluator.looks >= looks:
            raise OutOfTime

    monkeypatch.setattr(Evaluator, "check_time", check_time)
