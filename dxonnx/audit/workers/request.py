"""What can be checked of `--workers` and `--ray-address` before the models take their time."""

import importlib.util
import multiprocessing
import socket
import sys
from urllib.parse import urlsplit

import psutil

from dxonnx.core.errors import ConfigError, DeviceError
from dxonnx.core.shell import quote

_CONNECT_SECONDS = 10


def check_request(workers: int | None, address: str | None) -> None:
    if workers is not None and (type(workers) is not int or workers < 1):
        raise ConfigError(f"--workers takes a whole number from 1 up, not {workers!r}")
    if (address is not None or (workers or 1) > 1) and multiprocessing.current_process().daemon:
        raise DeviceError(
            "a daemonic process, such as a worker of multiprocessing.Pool, cannot start workers. "
            "Leave out workers and ray_address, or call dxonnx from an ordinary process"
        )
    if address is None:
        return
    head = None if address == "auto" else _host_and_port(str(address))
    if not importlib.util.find_spec("ray"):
        raise DeviceError(
            "--ray-address needs Ray (the extra dxonnx[ray]), in the cluster's version. Install "
            f"it with: {quote(sys.executable)} -m pip install ray==VERSION"
        )
    if head:
        try:
            socket.create_connection(head, _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DeviceError(
                f"cannot reach a Ray cluster at {address}: {cause}. Give the address that "
                "`ray start --head` printed"
            ) from None
    # Ray would look for a minute before it said so.
    if not any(each.info["name"] == "raylet" for each in psutil.process_iter(["name"])):
        raise DeviceError(
            f"--ray-address {address}: no Ray node runs on this machine. Run dxonnx on one of the "
            "cluster's machines, or add this one with `ray start --address HOST:PORT --num-cpus 0`"
        )


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    hint = "; Ray Client and dashboard URLs do not work" if "://" in address else ""
    raise ConfigError(
        f"--ray-address takes the head node's HOST:PORT, or auto, not {address!r}{hint}"
    )
