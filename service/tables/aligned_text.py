"""Columns that are parted by runs of spaces, as in UCI's .data files and printed tables."""

import re
from collections.abc import Iterator
from itertools import pairwise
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
    gutters, rewritten = _find_gutters(head[:MAX_MEASURED_LINES]), text.with_suffix(".tabs")
    with text.open(encoding="utf-8") as lines, rewritten.open("w", encoding="utf-8") as file:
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
    is_common = [is_blank[:, start:end].all(axis=1).mean() < 0.5 for start, end in spans]
    # One space beside a span that few lines reach only parts the words of a long cell.
    return [
        (left[1], right[0])
        for (left, right), both in zip(pairwise(spans), pairwise(is_common), strict=True)
        if right[0] - left[1] > 1 or all(both)
    ]
