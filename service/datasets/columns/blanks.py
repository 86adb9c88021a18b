"""Which words mean missing, in a file that has no other way to say so."""

import re

import polars as pl

from foldwise.trainers.data.cell_parsing import BLANKS, TRUTH_OF_WORD, category_key
from foldwise.trainers.data.messages import listed

from ...schemas.warnings import JobWarning

_NAMES = ("Na", "Nan", "Nat", "NAT")  # sodium, and people; no program writes a blank so


def without_blanks(
    name: str, cells: pl.Series, sample: list[str], keep_na: bool | None
) -> tuple[pl.Series, list[JobWarning]]:
    """In a column of words, NA is missing unless it looks like its neighbours, such as EU."""
    is_blank = cells.str.to_lowercase().is_in(list(BLANKS)).fill_null(False)
    if not is_blank.any():
        return cells, []
    markers = sorted(set(cells.filter(is_blank).unique()) - {""})
    kept = markers if keep_na else []
    if keep_na is None:
        kept = [each for each in markers if each in _NAMES or _is_like(each, set(sample))]
    message = (
        f"In column {name!r}, {listed(kept)} looks like the other values and was kept as one. Set "
        "`keep_na` to false if it means missing."
    )
    warning = JobWarning(code="ambiguous", column=name, message=message)
    cells = cells.set(is_blank & ~cells.is_in(kept).fill_null(False), None)
    return cells, [warning] if kept and keep_na is None else []


def _is_like(marker: str, words: set[str]) -> bool:
    if marker not in ("NA", "na") or all(category_key(word) in TRUTH_OF_WORD for word in words):
        return False
    letters = "[A-Z]" if marker == "NA" else "[a-z]"
    has_pair = any(re.fullmatch(f"{letters}{{2}}", word) for word in words - {"NO", "no"})
    return has_pair or (marker == "NA" and all(re.fullmatch("[A-Z]{2,5}", w) for w in words))
