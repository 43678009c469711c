"""The command line with small shards. With PAUSE set, it waits for a line after its first shard."""

import os
import sys

from dxonnx.audit.driver import Driver
from dxonnx.commands import main
from dxonnx.setup import subjects


def checkpoint_and_pause(driver, checkpoint=Driver._checkpoint):
    checkpoint(driver)
    if os.environ.pop("PAUSE", None):
        print("paused", flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    subjects._MOST_SEEDS = 16
    Driver._checkpoint = checkpoint_and_pause
    main()
