"""Shortens the import of torch, a fifth of which goes to the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For making many objects that stay. The collector is left as it was found."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # or the caller has frozen objects, which must stay so
            gc.freeze()
            gc.unfreeze()  # together they move everything to the oldest generation, unexamined
        if was_enabled:
            gc.enable()
