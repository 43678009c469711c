"""A Ray node for the tests: `python -m` this, with FOLDER and, to extend a cluster, its address.

`ray start` cannot keep to the machine. Even with the dashboard and usage reporting off, it runs
the dashboard's process, which asks three clouds' metadata services where it is. So this starts
the node itself, with only the processes that tasks need.

It prints the address, and lasts until its standard input closes.
"""

import contextlib
import shutil
import signal
import sys
from pathlib import Path

import psutil
from ray._private import ray_constants, utils
from ray._private.accelerators import get_all_accelerator_resource_names
from ray._private.node import Node
from ray._private.parameter import RayParams

_EXIT_SECONDS = 5


class _BareNode(Node):
    def start_api_server(self, *_: object, **__: object) -> None:
        """No dashboard process, and so no usage module and no look at cloud metadata."""


def serve(folder, head=None):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        print(_start(folder, head).gcs_address, flush=True)
        sys.stdin.read()
    finally:
        _end_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _start(folder, head):
    # Or Ray swaps loopback for the address from which a socket would reach a public DNS server.
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Where ray[default] is installed, the node's agent would serve metrics and a job API.
    utils.get_dashboard_dependency_error = lambda: ImportError("not wanted")
    parameters = RayParams(
        node_ip_address="127.0.0.1",  # Ray's servers bind every interface for any other address
        gcs_address=head,
        num_cpus=1,
        num_gpus=0,
        # A TPU that Ray found by itself would be looked up in the cloud's metadata.
        resources=dict.fromkeys(get_all_accelerator_resource_names() - {"GPU"}, 0),
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        temp_dir=str(folder),
        # Ray's own names are too long for a socket under most temporary folders.
        plasma_store_socket_name=str(folder / "store"),
        raylet_socket_name=str(folder / "raylet"),
    )
    return _BareNode(parameters, head=head is None, shutdown_at_exit=False)


def _end_descendants() -> None:
    """Ray's own shutdown takes seconds, and leaves its workers and agents to notice."""
    this = psutil.Process()
    for process in this.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(this.children(), _EXIT_SECONDS)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), *sys.argv[2:])
