"""Giving memory back."""

import ctypes


def trim_heap() -> None:
    """glibc keeps what was freed amid what was not, however long it lies unused."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
