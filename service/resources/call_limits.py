"""Memory and time limits for the calls whose cost depends on a user's file."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from foldwise.search_spaces.distributions import SpaceError
from foldwise.trainers.data.types import DataError

from ..config import Settings
from ..datasets.readers.limits import MAX_PACKING_RATIO, TooLarge
from ..errors import FoldwiseError, Invalid, OverLimit
from .memory import GIB, machine_memory

MAX_SECONDS, MAX_ROWS_SECONDS = 3600, 300


@dataclass(frozen=True)
class Limits:
    action: str  # what was being done, to begin the error message
    advice: str  # how to stay within the limit, to end it
    memory: int
    seconds: float = MAX_SECONDS


class CallRunner(Protocol):
    def __call__(self, limits: Limits, function: str, *arguments: Any) -> Any:
        """Call the function that "module:name" names. Bad input raises a `FoldwiseError`."""


def run_in_process(limits: Limits, function: str, *arguments: Any) -> Any:
    """For commands and estimators, whose process serves nobody else."""
    with as_invalid():
        return pkgutil.resolve_name(function)(*arguments)


@contextmanager
def as_invalid() -> Iterator[None]:
    try:
        yield
    except (DataError, SpaceError) as error:
        raise Invalid(str(error)) from None


def as_user_error(error: BaseException) -> FoldwiseError | None:
    """None unless the error is meant for users."""
    if isinstance(error, DataError | SpaceError):
        return (OverLimit if isinstance(error, TooLarge) else Invalid)(str(error))
    return error if isinstance(error, FoldwiseError) else None


def reading_limits(settings: Settings, file_bytes: int) -> Limits:
    """No real table grows more than this in memory; a decompression bomb does."""
    return Limits(
        f"Reading this file of {file_bytes:,} bytes",
        "Use fewer rows or columns, or shorter cells.",
        min(_max_memory(settings), GIB + MAX_PACKING_RATIO * file_bytes),
    )


def planning_limits(settings: Settings, rows: int, columns: int) -> Limits:
    return Limits(
        f"Loading this table of {rows:,} rows and {columns:,} columns",
        "Use fewer rows, or set `drop` for some columns.",
        _max_memory(settings),
    )


def predicting_limits(settings: Settings, seconds: float = MAX_SECONDS) -> Limits:
    return Limits("Predicting", "Send fewer rows at a time.", _max_memory(settings), seconds)


def _max_memory(settings: Settings) -> int:
    return settings.memory or machine_memory() // 2
