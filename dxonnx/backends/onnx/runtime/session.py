"""onnxruntime sessions: quiet, honest about their provider, and with our errors."""

import mmap
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime as ort

from dxonnx.backends.base import CPU, CUDA, RejectedError, RunError
from dxonnx.backends.device import Provider, is_out_of_memory
from dxonnx.backends.onnx.graph.weights import Serialised
from dxonnx.backends.onnx.runtime.interrupt import interruptibly, may_not_end
from dxonnx.backends.onnx.runtime.providers import RECORD_ASSIGNMENT, Chosen, check_ran
from dxonnx.backends.onnx.runtime.rehearsal import survives
from dxonnx.backends.threads import thread_count
from dxonnx.bindings.runners.onnxruntime import OPTIMIZATIONS, with_options
from dxonnx.core.config import Optimization
from dxonnx.core.errors import DeviceError, ModelError
from dxonnx.portable.arrays import Array

# Idle threads that spin would take the cores from torch, and from the other models' sessions.
SESSION_OPTIONS = {
    "session.intra_op.allow_spinning": "0",
    "session.inter_op.allow_spinning": "0",
}
CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 keeps 10 bits of mantissa, enough to make disagreements of its own
    "cudnn_conv_algo_search": "HEURISTIC",  # the default times kernels, anew for each batch size
    "arena_extend_strategy": "kSameAsRequested",  # torch needs the same memory
}

# onnxruntime copies weights from memory into its graph, which holds no tensor over 2 GB.
_LARGEST_COPY = 2**31
_USE_WEIGHTS_IN_PLACE = "session.use_external_initializer_file_buffers_directly"
_FATAL_ONLY = 4  # every error that is logged is also raised
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : ")
# A C++ source position, with the signature of the function that follows it.
_SOURCE = re.compile(r"\S+\.(?:cc|cu|h|cpp):\d+ (?:[^()]*::[^()]*\([^()]*\)(?: const)? |\w+ )?")


class Session:
    """One graph, ready to run. `path` is the model that messages name.

    `prepack=False` saves a copy of the weights, but makes MatMulNBits use another kernel, which
    leaves its input unrounded. So it is for no session that stands for the user's.
    """

    def __init__(
        self,
        model: Serialised,
        path: Path,
        provider: Provider,
        optimization: Optimization,
        exact_int8: bool = False,
        *,
        prepack: bool = True,
        chosen: Chosen | None = None,
    ) -> None:
        is_risky = model.may_crash_optimiser and (provider, optimization) == ("cpu", "all")
        if is_risky and crashes(model, optimization, {}):
            raise ModelError(
                f"{path}: onnxruntime {ort.__version__} crashes when it optimises this float16 "
                'graph fully, as it does by default. Set optimization = "extended" in its '
                "[[models]] entry, and likewise wherever the file is to run."
            )
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.graph_optimization_level = OPTIMIZATIONS[optimization]
        options.intra_op_num_threads = thread_count()
        for key, value in SESSION_OPTIONS.items():
            options.add_session_config_entry(key, value)
        if exact_int8:
            options.add_session_config_entry("session.x64quantprecision", "1")
        if not prepack:
            options.add_session_config_entry("session.disable_prepacking", "1")
        self._mapped = list(model.weights.values())  # open for as long as the session lives
        if sizes := [len(file) for file in self._mapped]:
            options.add_external_initializers_from_files_in_memory(
                list(model.weights), self._mapped, sizes
            )
            if max(sizes) >= _LARGEST_COPY:
                options.add_session_config_entry(_USE_WEIGHTS_IN_PLACE, "1")
        providers: list[Any] = [(CUDA, CUDA_OPTIONS), CPU] if provider == "cuda" else [CPU]
        if chosen:
            options.add_session_config_entry(RECORD_ASSIGNMENT, "1")
            providers = with_options(chosen.name, chosen.options, CUDA_OPTIONS)
        self._path = path
        self._may_not_end = may_not_end(model.graph)
        try:
            # With its fall-back on, onnxruntime prints errors and changes provider mid-run.
            self._session = ort.InferenceSession(model.graph, options, providers, enable_fallback=0)
        except Exception as error:  # its errors share no base class
            if chosen and chosen.name != CPU and not is_out_of_memory(error):
                message = f"{path}: onnxruntime cannot start it on {chosen.name}: {_plain(error)}"
                raise DeviceError(message) from error
            raise self._translated(error, RejectedError, "rejects the file") from error
        for file in self._mapped if hasattr(mmap, "MADV_DONTNEED") else ():
            file.madvise(mmap.MADV_DONTNEED)  # or every session counts the whole file as resident
        if chosen:
            check_ran(self._session, chosen, path)
        # Where CUDA cannot start, onnxruntime may go on without it and say nothing.
        self.provider: str = self._session.get_providers()[0]
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array], outputs: Sequence[str] | None = None) -> list[Any]:
        try:
            if self._may_not_end:
                call = partial(self._session.run, outputs or self.outputs, feeds)
                return interruptibly(call, self._path)
            return self._session.run(outputs or self.outputs, feeds)
        except Exception as error:
            raise self._translated(error, RunError, "cannot run it") from error

    def _translated(self, error: Exception, kind: type[ModelError], failure: str) -> Exception:
        if is_out_of_memory(error):
            return MemoryError(f"{self._path}: onnxruntime ran out of memory.")
        return kind(f"{self._path}: onnxruntime {failure}: {_plain(error)}")


def silence_onnxruntime() -> None:
    """For a process that is ours alone, since the level cannot be read and so not put back."""
    ort.set_default_logger_severity(_FATAL_ONLY)


def crashes(model: Serialised, optimization: Optimization, feeds: Mapping[str, Array]) -> bool:
    """Whether this graph would take the process down. Asking costs a start of Python."""
    return not survives(model.graph, model.files, int(OPTIMIZATIONS[optimization]), feeds)


def _plain(error: Exception) -> str:
    text = _SOURCE.sub("", _STATUS.sub("", " ".join(str(error).split())))
    return text[:500].rstrip(". ") + "."
