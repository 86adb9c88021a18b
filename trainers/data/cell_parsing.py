"""Parsing one cell. Training and prediction both read cells through these functions.

The parsers return NaN for a blank and None for a cell that they cannot read.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal

import numpy as np

SECONDS_PER_DAY = 86_400
PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
BLANKS = frozenset(
    {"", "?", "na", "n/a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These can be real categories, but among numbers or dates they mean missing.
_GAP = re.compile(r"[-\u2013\u2014.*?_/# ]*|none|n\.[ad]\.?|[+-]?inf(inity)?", re.IGNORECASE)

_PLAIN_NUMBER = re.compile(r"-?\d{1,30}(\.\d*)?")
_NUMBER = re.compile(
    r"(?P<sign>[+-]?) ?(?:[A-Z]{0,2}[$€£¥₹] ?)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][+-]?\d+)?"
    r"(?P<last_sign>-?) ?(?:[$€£¥₹]|(?P<unit>%|[^\W\d][^\s\d]{0,11}[23]?|°[CF]?))?"
)
# For each decimal mark, the digits that it allows. Groups of two are India's lakhs and crores.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d\d)*([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2014\u2018\u2019\u201c\u201d", "---''\"\"")
MAX_VALUE_LENGTH = 64  # characters; longer cells are not matched against the patterns
_WHOLE = re.compile(r"[+-]?\d{1,30}(\.0*)?")

_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:(?:[-/. ]|[.,] )(?P<c>\d{1,4}))?"
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})")
_WEEK = re.compile(r"((?:19|20)\d\d)[- ]?W(\d\d?)")
_SPAN_OF_DAYS = re.compile(r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_SPREADSHEET_DAYS_TO_1970 = 25_569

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


def text_of(cell: Any) -> str | None:
    """The cell as trimmed text, or None if it is blank."""
    if cell is None:
        return None
    text = unicodedata.normalize("NFC", str(cell).strip(PADDING))
    return None if text.lower() in BLANKS else text


def category_key(cell: Any, *, keep_case: bool = False) -> str | None:
    """What spellings of one category share: 3, 3.0 and "03", or "Yes", "yes" and "YES"."""
    text = text_of(cell)
    if text is None:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = " ".join(text.split()).rstrip(".") or text
    if _WHOLE.fullmatch(text):
        return str(int(text.partition(".")[0]))
    return text if keep_case else text.casefold()


def parse_number(cell: Any, decimal: str = ".", unit: str = "") -> float | None:
    """Read a number. `decimal` only decides cells such as 1,234 that read either way."""
    if isinstance(cell, timedelta | np.timedelta64):  # NumPy counts the latter among its integers
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, time):
        return 3_600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, int | float | np.number | np.bool_ | Decimal):
        try:
            return _finite(float(cell))
        except OverflowError:
            return math.nan
    if decimal == "." and isinstance(cell, str) and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    text = text_of(cell)
    if text is None or _GAP.fullmatch(text):
        return math.nan
    parts = _number_parts(text)
    if parts is None:
        return {"true": 1.0, "false": 0.0}.get(text.lower())
    marks = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(parts["digits"])]
    signs = parts["sign"] + parts["inner_sign"] + parts["last_sign"]
    if not marks or len(signs) > 1 or parts["unit"] not in (None, "%", unit):
        return None
    mark = decimal if decimal in marks else marks[0]
    digits = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".")
    value = _finite(float(signs + digits + (parts["exponent"] or "")))
    return value / 100 if parts["unit"] == "%" else value


def decimal_marks(text: str) -> list[str]:
    """The marks under which a number with a point or comma can be read: none, one or both."""
    parts = _number_parts(text)
    if parts is None or not {".", ","} & set(parts["digits"]):
        return []
    return [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(parts["digits"])]


def unit_of(text: str) -> str:
    """The unit typed after a number, as in 12 kg."""
    parts = _number_parts(text)
    return (parts and parts["unit"]) or ""


def parse_date(cell: Any, day_first: bool | None = None) -> float | None:
    """Read a date as seconds since 1970, in UTC where it names a zone.

    `day_first` only decides cells such as 01/02/2024, which are unreadable without it.
    """
    cell = getattr(cell, "start_time", cell)  # a pandas Period
    text = text_of(cell)
    if text is None or _GAP.fullmatch(text):
        return math.nan
    if isinstance(cell, date | np.datetime64):
        try:
            return _seconds(datetime.fromisoformat(text))
        except ValueError:
            return None
    readings = date_readings(text) or date_readings(start_of_period(text))
    if not readings:
        return _date_from_number(parse_number(cell))
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    return readings.get(day_first)


def date_readings(text: str) -> dict[bool | None, float]:
    """Each valid reading, by whether it puts the day first (None: the order is not in doubt)."""
    parts = _DATE.fullmatch(text.lower()) if len(text) <= MAX_VALUE_LENGTH else None
    if parts is None:
        return {}
    a, b, c = parts["a"], parts["b"], parts["c"]
    orders: dict[bool | None, tuple[str, str, str]]  # year, month, day
    if c is None:
        year, month = (a, b) if a.isdigit() and len(a) == 4 else (b, a)
        is_month = len(year) == 4 and year[:2] in ("19", "20") and parts["mark"] != "."
        orders = {None: (year, month, "1")} if is_month else {}
    elif a.isdigit() and len(a) == 4:
        orders = {None: (a, b, c)}
    elif a in _MONTHS or b in _MONTHS:
        orders = {None: (c, a, b) if a in _MONTHS else (c, b, a)}
    elif parts["mark"] == " " or (parts["mark"] == "." and len(c) == 2 and len(a + b) < 4):
        orders = {}  # a list of numbers, or a version such as 1.2.10
    else:
        orders = {True: (c, b, a), False: (c, a, b)}
    readings = {order: _moment(*fields, parts) for order, fields in orders.items()}
    return {order: seconds for order, seconds in readings.items() if seconds is not None}


def start_of_period(text: str) -> str:
    """The first day of 2024Q1, Q1 2024, 2024-W05 or 2024-01-01/2024-01-07. Otherwise empty."""
    if quarter := _QUARTER.fullmatch(text):
        return f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]) - 2}"
    if week := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return str(date.fromisocalendar(int(week[1]), int(week[2]), 1))
    return text[:10] if _SPAN_OF_DAYS.fullmatch(text) else ""


def parse_notation(text: str, notation: Notation, decimal: str, unit: str) -> float | None:
    """Read a number written as 1h 25m, 22:45, 19M, 10,000+, or yes or no."""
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
    clock = 0.0
    if parts["clock"]:
        fields = [float(each) for each in parts["clock"].replace(",", ".").split(":")]
        if parts["half"]:
            fields[0] = fields[0] % 12 + 12 * (parts["half"] == "pm")
        lengths = (60, 1) if len(fields) == 2 and notation == "m:ss" else (3_600, 60, 1)
        clock = sum(field * length for field, length in zip(fields, lengths, strict=False))
    if not parts["sign"]:
        return seconds + clock
    # Python and pandas write minus an hour as `-1 day, 23:00:00`.
    return clock - seconds if parts["amounts"] else -clock


def _finite(value: float) -> float:
    return value if math.isfinite(value) else math.nan


def _number_parts(text: str) -> re.Match[str] | None:
    if len(text) > MAX_VALUE_LENGTH:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    return _NUMBER.fullmatch(text)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _moment(year: str, month: str, day: str, parts: re.Match[str]) -> float | None:
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # POSIX's rule
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        month = f"{_MONTHS.get(month) or int(month):02}"
        clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}"
        text = f"{year}-{month}-{int(day):02}T{clock}{parts['zone'] or ''}"
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        return None


def _date_from_number(value: float | None) -> float | None:
    """Tell years, spreadsheet serials, YYYYMMDD and Unix times apart by their size."""
    if value is None or not 1_000 <= value < 1e13:
        return None
    if value < 3_000:
        return _seconds(datetime(int(value), 1, 1))
    if value < 100_000:
        return (value - _SPREADSHEET_DAYS_TO_1970) * SECONDS_PER_DAY
    if value < 1e8:
        digits = str(int(value))
        return date_readings(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}").get(None)
    return value if value < 1e11 else value / 1000
