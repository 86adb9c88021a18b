"""Columns that are separated by runs of spaces, as in UCI's .data files and printed tables."""

import re
import statistics
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

MAX_MEASURED_LINES, MAX_MEASURED_LENGTH = 1_000, 2_000
_FIELD = re.compile(r'"(?:[^"]|"")*"|[^ \t\n]+')

Gutter = tuple[int, int]  # the positions that are blank in every line, as a slice


def split_lines(lines: list[str]) -> Iterator[list[str]]:
    gutters = _find_gutters(lines)
    return (_split(line, gutters) for line in lines)


def to_tabs(text: Path, head: list[str]) -> None:
    """Rewrite the file with one tab between fields."""
    head = head[:MAX_MEASURED_LINES]
    gutters, rewritten = _find_gutters(head), text.with_suffix(".tabs")
    widths = [len(_split(line, gutters)) for line in head]
    usual = statistics.mode(widths)
    with text.open(encoding="utf-8") as lines, rewritten.open("w", encoding="utf-8") as file:
        for line in islice(lines, widths.index(usual)):  # those above the table
            fields = _split(line, gutters)
            is_title = len(fields) != usual - 1 and "  " not in line and "\t" not in line
            file.write(line if is_title else "\t".join(fields) + "\n")
        file.writelines("\t".join(_split(line, gutters)) + "\n" for line in lines)
    rewritten.replace(text)


def _split(line: str, gutters: list[Gutter]) -> list[str]:
    if gutters:
        padded = line.rstrip("\n").ljust(gutters[-1][1])
        cuts = [padded.rfind(" ", start, end) for start, end in gutters]
        if min(cuts) >= 0:
            return [padded[start:end].strip() for start, end in pairwise([0, *cuts, len(padded)])]
    return _FIELD.findall(line)


def _find_gutters(lines: list[str]) -> list[Gutter]:
    """Only where runs of spaces will not do, as cells are empty or hold spaces themselves."""
    lines = [line.rstrip() for line in lines if line.strip()]
    padded = [line for line in lines if "  " in line]  # unlike a title
    if len(padded) <= len(lines) / 2 or any("\t" in line for line in padded):
        return []
    length = max(map(len, padded))
    if length > MAX_MEASURED_LENGTH or len({len(_FIELD.findall(line)) for line in padded}) == 1:
        return []
    is_blank = np.array([list(line.ljust(length)) for line in padded]) == " "  # (lines, length)
    edges = np.flatnonzero(np.diff(~is_blank.all(axis=0), prepend=False, append=False))
    spans = edges.reshape(-1, 2).tolist()
    if len(spans) < 2:
        return []
    is_empty = np.array([is_blank[:, start:end].all(axis=1) for start, end in spans])
    # One space beside a span that has no heading, or that few lines reach, is inside a cell.
    is_column = is_empty.mean(axis=1) < 0.5
    if not re.search(r"(^|\s)-?\d", padded[0]):
        is_column[1:] &= ~is_empty[1:, 0]
    is_right_aligned = is_blank[:, 0].any()
    gaps = [(left[1], right[0]) for left, right in pairwise(spans)]
    widths = [end - start for start, end in gaps]
    # Such a span joins its nearer neighbour.
    inside = {
        min(
            (at for at in (span - 1, span) if 0 <= at < len(gaps)),
            key=lambda at: (widths[at], -at if is_right_aligned else at),
        )
        for span in np.flatnonzero(~is_column).tolist()
    }
    return [gap for at, gap in enumerate(gaps) if widths[at] > 1 or at not in inside]
