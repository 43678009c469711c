import re
import sys

from tests.builders import lines

DRIVER = [sys.executable, "-m", "tests.audit.workers.driver"]


def found(folder):
    return sorted((each["seed"], each["file"]) for each in lines(folder / "findings.jsonl"))


def wait_for_pause(driver):
    assert driver.stdout.readline() == "paused\n", driver.stderr.read()


def finish(driver, status=0):
    _, errors = driver.communicate(timeout=120)
    assert driver.returncode == status, errors
    assert not re.search(r"Traceback|Warning|raylet|\.cc:\d+|pid=", errors), errors
    return errors
