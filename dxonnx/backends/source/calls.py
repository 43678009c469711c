"""Start a model's child process, and turn what loading or running it raises into our errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dxonnx.backends.base import RunError
from dxonnx.backends.threads import thread_count
from dxonnx.bindings.sources.child import CallError, Child, Lost, find_python
from dxonnx.core.config import ModelConfig
from dxonnx.core.config.trust import UntrustedError, is_trusted
from dxonnx.core.errors import DeviceError, ModelError
from dxonnx.portable.guards import Refusal, Untrusted, root_cause


def start_child(entry: ModelConfig, runtime: str | None = None) -> Child:
    """`runtime` is that of an exported file. A framework's own model shows its framework."""
    request = {
        "path": str(entry.path.absolute()),
        "weights": entry.weights and str(entry.weights.absolute()),
        "trust": is_trusted(),
        "runtime": runtime,
        "settings": entry.model_dump(mode="json") | {"threads": thread_count()},
    }
    python = find_python(str(entry.python) if entry.python else None)
    return Child(python, request, entry.timeout)


@contextmanager
def refusals(path: Path | str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise as_error(refusal, path) from None


def as_error(error: BaseException, path: Path | str, runtime: str = "") -> BaseException:
    """A lost process is no fault of an input, so no caller may take it for the model's answer."""
    if isinstance(error, Lost):
        return DeviceError(error.about(path))
    if isinstance(error, Refusal):
        return (UntrustedError if isinstance(error, Untrusted) else ModelError)(error.about(path))
    if isinstance(error, MemoryError):
        return error
    return RunError(f"{path}: fails in {runtime}: {cause_of(error)}")


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, CallError) else root_cause(error)


def check_on_cpu(entry: ModelConfig) -> None:
    if entry.provider not in (None, "cpu"):
        raise ModelError(
            f"{entry.path}: a model in its own framework or in another interpreter runs on the "
            "CPU, so leave out `provider`."
        )
