"""Join a Ray cluster as its driver, without a word on the terminal or a look outside."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants, worker

from dxonnx.errors import DeviceError

_SETTINGS = (
    # Or Ray finds this machine's address by opening a socket towards a public DNS server.
    (ray_constants, "ENABLE_RAY_CLUSTER", False),
    # Or, under `uv run`, Ray uploads the working folder and has every worker install packages.
    (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    # Or a port that is not Ray's is tried for minutes.
    (ray_constants, "NUM_REDIS_GET_RETRIES", 1),
    # Or a worker's death is printed, whatever `log_to_driver` says.
    (worker, "_worker_logs_enabled", False),
)


def check_unconnected(address: str | None) -> None:
    if ray.is_initialized() and address != "auto":
        raise DeviceError(
            'this process is already connected to Ray: pass ray_address="auto" to use that '
            "cluster, or call ray.shutdown() first"
        )


@contextmanager
def connect(address: str) -> Iterator[None]:
    """A connection that the calling program made is used as it is, and left open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            for module, name, value in _SETTINGS:
                stack.enter_context(patch.object(module, name, value, create=True))
            logger = logging.getLogger("ray")
            stack.callback(logger.setLevel, logger.level)
            stack.callback(ray.shutdown)
            _join(address)
        yield


def _join(address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # Workers import from the driver's working folder, where a vendor's files may lie.
        with chdir(sys.prefix):
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error.__cause__ or error).partition("Traceback")[0].split())
        if "Version mismatch" in cause:
            cause += ". Use the same versions of Ray and Python on every machine"
        elif "connect to GCS" in cause:
            cause = "what listens there does not answer as a Ray head node"
        raise DeviceError(f"cannot join the Ray cluster at {address}: {cause}") from None
    finally:
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts its own handler there
