"""The names that columns get, whether they come from a file or a data frame."""

import unicodedata
from collections.abc import Mapping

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
