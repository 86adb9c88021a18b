"""Returning freed memory to the operating system."""

import ctypes


def trim_heap() -> None:
    """glibc otherwise keeps freed pages that lie between used ones, however long they are idle."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
