"""The limits on work whose size a user's file decides: reading it, planning on it, predicting."""

import pkgutil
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
    work: str  # these two begin and end the message
    advice: str
    memory: int
    seconds: float = MAX_SECONDS


class CallRunner(Protocol):
    def __call__(self, limits: Limits, function: str, *arguments: Any) -> Any:
        """Call the function that "module:name" names. Bad input raises a `FoldwiseError`."""


def run_in_process(limits: Limits, function: str, *arguments: Any) -> Any:
    """For commands and estimators, whose process serves nobody else."""
    try:
        return pkgutil.resolve_name(function)(*arguments)
    except (DataError, SpaceError) as error:
        raise Invalid(str(error)) from None


def as_user_error(error: BaseException) -> FoldwiseError | None:
    """None unless the error is meant for users."""
    if isinstance(error, DataError | SpaceError):
        return (OverLimit if isinstance(error, TooLarge) else Invalid)(str(error))
    return error if isinstance(error, FoldwiseError) else None


def reading_limits(settings: Settings, file_bytes: int) -> Limits:
    """A file that grows more than this in memory is not a table that anyone collected."""
    return Limits(
        f"Reading this file of {file_bytes:,} bytes",
        "Use fewer rows or columns, or shorter cells.",
        min(_most_memory(settings), GIB + MAX_PACKING_RATIO * file_bytes),
    )


def planning_limits(settings: Settings, rows: int, columns: int) -> Limits:
    return Limits(
        f"Loading this table of {rows:,} rows and {columns:,} columns",
        "Use fewer rows, or set `drop` for some columns.",
        _most_memory(settings),
    )


def predicting_limits(settings: Settings, seconds: float = MAX_SECONDS) -> Limits:
    return Limits("Predicting", "Send fewer rows at a time.", _most_memory(settings), seconds)


def _most_memory(settings: Settings) -> int:
    return settings.memory or machine_memory() // 2
