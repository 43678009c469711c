"""What can be checked of `--workers` and `--ray-address` before the models take their time."""

import importlib.metadata
import importlib.util
import socket
import sys
from urllib.parse import urlsplit

import psutil

from dxonnx.errors import ConfigError, DeviceError
from dxonnx.shell import quote

# `node.py` keeps a local instance on loopback by changing how Ray starts, which is private to Ray.
# Read Ray's start-up code again, and run tests/cluster, before raising this and the extra's pin.
RAY_SERIES = "2.61"
_CONNECT_SECONDS = 10


def uses_ray(workers: int | None, address: str | None) -> bool:
    """One worker on this machine is this very process."""
    return address is not None or (workers or 1) > 1


def check_request(workers: int | None, address: str | None) -> None:
    if workers is not None and (type(workers) is not int or workers < 1):
        raise ConfigError(f"--workers takes a whole number from 1 up, not {workers!r}")
    if not uses_ray(workers, address):
        return
    head = None if address in (None, "auto") else _host_and_port(str(address))
    _check_ray("--workers" if address is None else "--ray-address", any_version=bool(address))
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
    if address and not any(each.info["name"] == "raylet" for each in psutil.process_iter(["name"])):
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
    hint = "; Ray Client and dashboard URLs do not work" * ("://" in address)
    raise ConfigError(
        f"--ray-address takes the head node's HOST:PORT, or auto, not {address!r}{hint}"
    )


def _check_ray(flag: str, any_version: bool) -> None:
    install = f'{quote(sys.executable)} -m pip install "ray~={RAY_SERIES}.0"'
    try:
        version = importlib.util.find_spec("ray") and importlib.metadata.version("ray")
    except ImportError:
        version = None
    if not version:
        raise DeviceError(f"{flag} needs Ray (the extra dxonnx[ray]). Install it with: {install}")
    if not any_version and not version.startswith(f"{RAY_SERIES}."):
        raise DeviceError(
            f"{flag} can keep only Ray {RAY_SERIES} from contacting outside addresses, and this is "
            f"Ray {version}. Join a cluster of yours with --ray-address, or run: {install}"
        )
