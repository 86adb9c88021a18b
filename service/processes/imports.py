"""Importing large libraries faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which would keep rescanning the objects that imports create."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
