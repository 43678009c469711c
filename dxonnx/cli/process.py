"""Settings for a process that is ours alone. The Python API leaves its caller's as they are."""

import atexit
import ctypes
import gc
import os
import sys

_IMPORTED_OBJECTS = 100_000  # about what a command's imports make, and none of it is garbage
_YOUNG_PER_FULL = 100  # collections; a full one walks all of torch's objects, and finds little
# For glibc's `mallopt`: M_TRIM_THRESHOLD, the free bytes that the heap may keep, and
# M_MMAP_THRESHOLD, the largest block that comes from the heap.
_HEAP_BYTES = {-1: 256 * 2**20, -3: 32 * 2**20}
_ENVIRONMENT = {
    # An idle thread spins for 2 to this power cycles. The usual 28 costs a tenth of a second for
    # each core, as NumPy loads and after every large product.
    "OPENBLAS_THREAD_TIMEOUT": "4",
    "GOMP_SPINCOUNT": "10000",  # torch's threads, whose usual 300,000 hold up onnxruntime's turn
    "PYDANTIC_DISABLE_PLUGINS": "1",  # it would read every installed package's entry points
}


def tune_process() -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    _keep_freed_memory()
    _delay_garbage_collection()
    atexit.register(gc.freeze)  # Python would spend most of a second on torch's objects as it ends


def _delay_garbage_collection() -> None:
    """It would take a sixth of a short command. It then goes on, since a few objects in
    a cycle can hold large arrays."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.callbacks.remove(resume)
        gc.set_threshold(*usual[:2], _YOUNG_PER_FULL)
        if not gc.get_freeze_count():  # or Python is ending, and they must stay frozen
            gc.freeze()
            gc.unfreeze()  # together they move everything to the oldest generation, unexamined

    gc.callbacks.append(resume)
    gc.set_threshold(_IMPORTED_OBJECTS)


def _keep_freed_memory() -> None:
    """glibc would hand each batch's tensors back to the kernel, and fault them in for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, size in _HEAP_BYTES.items():
            mallopt(option, size)
