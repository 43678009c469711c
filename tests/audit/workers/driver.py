"""The command line with small shards. With PAUSE set, it waits for a line after its first shard.

It has no `__main__` guard, like many a user's script, and workers must not run it again.
"""

import os
import sys

from dxonnx.audit.driver import Driver
from dxonnx.cli import main
from dxonnx.setup import subjects


def checkpoint_and_pause(driver, checkpoint=Driver._checkpoint):
    checkpoint(driver)
    if os.environ.pop("PAUSE", None):
        print("paused", flush=True)
        sys.stdin.readline()


subjects._MOST_SEEDS = 16
Driver._checkpoint = checkpoint_and_pause
main()
