"""Numbers that are not written as plain figures: 1h 25m, 22:45, 19M, 10,000+ and yes or no."""

import re
from typing import Literal

from .cell_parsing import MAX_VALUE_LENGTH, SECONDS_PER_DAY, category_key, parse_number, unit_of

# Durations and times of day are seconds. "h:mm" and "m:ss" say how 22:45 reads among them.
Notation = Literal["", "h:mm", "m:ss", "suffixed", "boolean"]

TRUTH_OF_WORD = dict.fromkeys(
    ("1", "true", "t", "yes", "y", "on", "ja", "oui", "si", "sí", "wahr", "vrai"), True
) | dict.fromkeys(("0", "false", "f", "no", "n", "off", "nein", "non", "falsch", "faux"), False)

_SECONDS_OF_UNIT = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec second": 1,
        "m min minute": 60,
        "h hr hour": 3_600,
        "d day": SECONDS_PER_DAY,
        "wk week": 7 * SECONDS_PER_DAY,
        "month": 365.2425 / 12 * SECONDS_PER_DAY,
        "yr year": 365.2425 * SECONDS_PER_DAY,
    }.items()
    for name in names.split()
}
_AMOUNT_OF_TIME = re.compile(r"(\d+(?:[.,]\d+)?) ?([a-z]+)\.?[, ]*")
_DURATION = re.compile(
    rf"(?P<sign>-?)(?P<amounts>(?:{_AMOUNT_OF_TIME.pattern})*)"
    r"(?:\+?(?P<clock>\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?) ?(?P<half>[ap]m)?)?"
)
_ISO_DURATION = re.compile(r"(-?)p(\d+d)?(?:t([\d.hms]+))?")
_MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "g": 1e9, "t": 1e12}
_MULTIPLIERS |= {"thousand": 1e3, "million": 1e6, "billion": 1e9, "lakh": 1e5, "crore": 1e7}
_SI_PREFIXES = {"": 1, "\u03bc": 1e-6, "m": 1e-3, "c": 1e-2, "k": 1e3, "K": 1e3, "M": 1e6}
_SI_PREFIXES |= {"G": 1e9, "T": 1e12}
_SI_UNIT = re.compile(f"({'|'.join(_SI_PREFIXES)})(g|m|[lL]|B|Wh?|Hz|bps)")


def parse_notation(text: str, notation: Notation, decimal: str, unit: str) -> float | None:
    """None if the text is not written in that notation."""
    if not notation or len(text) > MAX_VALUE_LENGTH:
        return None
    if notation == "boolean":
        truth = TRUTH_OF_WORD.get(category_key(text) or "")
        return None if truth is None else float(truth)
    if notation == "suffixed":
        return _parse_suffixed(text, decimal, unit)
    return _parse_duration(text, notation)


def _parse_suffixed(text: str, decimal: str, unit: str) -> float | None:
    """10,000+ and 19M; or in a column with a unit, another form of it, as 500 g among kg."""
    text = re.sub(r"(?<=\w) ?\+", "", text)
    suffix = unit_of(text)
    value = parse_number(text, decimal, suffix)
    if value is None or not suffix or suffix == "%":
        return value
    if not unit:
        multiplier = _MULTIPLIERS.get(suffix.lower())
        return None if multiplier is None else value * multiplier
    own, usual = _SI_UNIT.fullmatch(suffix), _SI_UNIT.fullmatch(unit)
    if own and usual and own[2].lower() == usual[2].lower():
        return value * _SI_PREFIXES[own[1]] / _SI_PREFIXES[usual[1]]
    return value if suffix.lower().rstrip("s.") == unit.lower().rstrip("s.") else None


def _parse_duration(text: str, notation: Notation) -> float | None:
    if re.fullmatch(r"[\d.,]+ ?[A-Z]", text):  # 19M and 3D are no lengths of time
        return None
    text = re.sub(r"(?<=\dh) ?(\d\d)$", r"\1m", text.lower())  # 1h30
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(filter(None, iso.groups()))
    parts = _DURATION.fullmatch(text)
    if parts is None or not (parts["amounts"] or parts["clock"]):
        return None
    seconds = 0.0
    for amount, unit in _AMOUNT_OF_TIME.findall(parts["amounts"]):
        length = _SECONDS_OF_UNIT.get(unit) or _SECONDS_OF_UNIT.get(unit.removesuffix("s"))
        if length is None:
            return None
        seconds += float(amount.replace(",", ".")) * length
    budget = 0.0
    if parts["clock"]:
        fields = [float(each) for each in parts["clock"].replace(",", ".").split(":")]
        if parts["half"]:
            fields[0] = fields[0] % 12 + 12 * (parts["half"] == "pm")
        lengths = (60, 1) if len(fields) == 2 and notation == "m:ss" else (3_600, 60, 1)
        budget = sum(field * length for field, length in zip(fields, lengths, strict=False))
    if not parts["sign"]:
        return seconds + budget
    # Python and pandas write minus an hour as `-1 day, 23:00:00`.
    return budget - seconds if parts["amounts"] else -budget
