"""Naming the columns of a file or data frame, and finding them under other spellings."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from .cell_parsing import PADDING


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name).strip(PADDING))


def unique_names(names: Mapping[int, object]) -> dict[str, int]:
    """From the names by position to positions by name. A second `bias` becomes `bias_2`."""
    tidy = {position: tidy_name(name) for position, name in names.items()}
    taken = set(tidy.values())
    positions: dict[str, int] = {}
    for position, given in tidy.items():
        name = stem = given or default_name(position)
        copy = 1
        while name in positions or (name != given and name in taken):
            copy += 1
            name = f"{stem}_{copy}"
        positions[name] = position
    return positions


def name_key(name: str) -> str:
    """What spellings of one column's name share, such as `Unit Price` and `unit_price`."""
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold() or name


def match_names(wanted: Collection[str], present: Collection[str]) -> dict[str, str]:
    """For each wanted name that is present, exactly or in one other spelling, that spelling."""
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        spellings: dict[str, list[str]] = {}
        for name in present:
            if name not in found:
                spellings.setdefault(name_key(str(name)), []).append(name)
        for name in wanted:
            if name not in found and len(spellings.get(name_key(name), ())) == 1:
                found[name] = spellings.pop(name_key(name))[0]
    return found
