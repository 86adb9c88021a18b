"""Whether a sample of text is numbers or dates, and in which unit and notation."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from foldwise.trainers.data.cell_parsing import Notation, date_readings, start_of_period, unit_of
from foldwise.trainers.data.columns import MAX_EXACT_INTEGER, Column

MAX_FEW_VALUES = 10
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]{1,30}+(?:\.[0-9]{1,30}+)?+(?:\n|\Z))++")
_ABBREVIATED = re.compile(r"\d(?:[kKM]| ?(?:bn|mn|thousand|[mb]illion|lakh|crore))\+?$|\d\+", re.A)


def are_plain(texts: list[str]) -> bool:
    return bool(_PLAIN_NUMBERS.fullmatch("\n".join(texts)))


def likely_column(name: str, sample: list[str]) -> Column | None:
    """A column of numbers or dates, if most of the sample could be that."""
    is_plain = are_plain(sample)  # a quick test, which matters in wide tables
    counts = Counter(sample)
    dates = (n for text, n in counts.items() if date_readings(text) or start_of_period(text))
    if not is_plain and sum(dates) > len(sample) / 2:
        return Column(name, "date")
    if sample and all(re.fullmatch(r"\d+", text) for text in sample):
        lengths = set(map(len, sample))
        is_padded = len(lengths) == 1 and min(lengths) > 2 and any(t[0] == "0" for t in sample)
        if is_padded or max(map(int, (text[:20] for text in sample))) > MAX_EXACT_INTEGER:
            return None  # postcodes and account numbers
    if is_plain or not sample:
        return Column(name, "number")
    best, best_count = None, 0
    for column in _candidates(name, counts):
        parsed = {
            text: column.parse(text) for text in counts if text.lower() not in ("true", "false")
        }
        numbers = sum(counts[t] for t, x in parsed.items() if x is not None and not math.isnan(x))
        others = sum(parsed.get(text) is None for text in counts)
        if numbers > max(best_count, others):
            best, best_count = column, numbers
        if not others:
            break
    return best


def _candidates(name: str, counts: Counter[str]) -> Iterator[Column]:
    """The plainest reading comes first. A later one must read more of the cells."""
    yield Column(name, "number")
    if not any(map(str.isdigit, "".join(counts))):
        return
    is_varied = len(counts) > 2 * MAX_FEW_VALUES  # or else 1A, 2A and 3A are categories
    abbreviated = sum(bool(_ABBREVIATED.search(text)) for text in counts)
    # Among 1, 2 and 3+, the last is a category of its own.
    if abbreviated > (0 if len(counts) > MAX_FEW_VALUES else len(counts) / 2):
        yield Column(name, "number", notation="suffixed")
    units: Counter[str] = Counter()
    for text, count in counts.items():
        if (unit := unit_of(text)) not in ("", "%") and (is_varied or " " in text):
            units[unit] += count
    for unit, count in units.most_common(1):
        # A lone 12B among house numbers does not give them a unit.
        if count >= counts.total() / 10 or len(units) == 1:
            yield Column(name, "number", unit=unit, notation="suffixed")
    yield Column(name, "number", notation=_clock_notation(list(counts)))


def _clock_notation(texts: list[str]) -> Notation:
    """22:45 is hours and minutes, unless it stands beside 1:02:03 or 3:59.4, as race times do."""
    clocks = [text.split(":") for text in texts if re.fullmatch(r"\d+(:\d\d){1,2}([.,]\d+)?", text)]
    hours = [int(fields[0]) for fields in clocks if len(fields) == 3]
    pairs = [fields for fields in clocks if len(fields) == 2]
    has_fractions = any(len(second) > 2 for _, second in pairs)
    passes_hours = hours and any(int(first) > max(23, *hours) for first, _ in pairs)
    return "m:ss" if has_fractions or passes_hours else "h:mm"
