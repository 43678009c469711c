"""Join a Ray cluster as its driver."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import ray

from dxonnx.core.errors import DeviceError


@contextmanager
def connect(address: str) -> Iterator[None]:
    try:
        # Workers import from the driver's working folder, where a vendor's files may lie.
        with chdir(sys.prefix):
            ray.init(address, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error.__cause__ or error).partition("Traceback")[0].split())
        if "Version mismatch" in cause:
            cause += ". Use the same versions of Ray and Python on every machine"
        elif "connect to GCS" in cause:
            cause = "what listens there does not answer as a Ray head node"
        raise DeviceError(f"cannot join the Ray cluster at {address}: {cause}") from None
    try:
        yield
    finally:
        ray.shutdown()
