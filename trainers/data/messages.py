"""Showing a user's names and values in error messages and warnings."""

import difflib
from collections.abc import Collection, Iterable, Sequence

MAX_SHOWN_LENGTH = 60


def shortened(text: str) -> str:
    return text if len(text) <= MAX_SHOWN_LENGTH else text[: MAX_SHOWN_LENGTH - 3] + "..."


def quoted(value: object) -> str:
    return repr(shortened(str(value)))


def listed(values: Sequence[object], limit: int = 10) -> str:
    rest = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(map(quoted, values[:limit])) + rest or "none"


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    names = {str(name).casefold(): str(name) for name in known}
    nearest = difflib.get_close_matches(word[:100].casefold(), names, n=1, cutoff=0.5)
    return f"Did you mean {names[nearest[0]]!r}?" if nearest else otherwise


def suggestion(name: str, present: Collection[str]) -> str:
    """For a column or sheet that a file lacks: the nearest name in it, or else some of them."""
    return did_you_mean(name, present, f"It has {listed(list(present))}.")
