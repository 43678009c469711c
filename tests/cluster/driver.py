"""The command line with small shards. With PAUSE set, it waits for a line after its first shard."""

import os
import sys

from dxonnx.audit import subjects
from dxonnx.audit.run import Run
from dxonnx.commands import main


def checkpoint_and_pause(run, checkpoint=Run._checkpoint):
    checkpoint(run)
    if os.environ.pop("PAUSE", None):
        print("paused", flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    subjects._MOST_SEEDS = 16
    Run._checkpoint = checkpoint_and_pause
    main()
