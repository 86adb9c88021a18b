"""What every Plotly figure of the report shares."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

BLUE, GREY, RED = "#3b6ea5", "#a9b0b8", "#d1495b"
MAX_LABEL_LENGTH, MAX_TITLE_LENGTH = 24, 32
# Differences between larger numbers overflow, and JSON has no infinity.
MAX_MAGNITUDE = 1e300
Json = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[Json]
    layout: Json
    is_wide: bool = False


def label(text: object, length: int = MAX_LABEL_LENGTH) -> str:
    """Plotly reads tags in its labels, and users' text must stay text."""
    whole = str(text)
    short = whole if len(whole) <= length else f"{whole[: length - 1]}…"
    return html.escape(short, quote=False)


def drawable(values: Sequence[float | None]) -> np.ndarray:
    return np.clip(np.array(values, dtype=float), -MAX_MAGNITUDE, MAX_MAGNITUDE)


def outlier_limit(losses: np.ndarray) -> float:
    """Higher losses, such as those of trials that diverged, would flatten all the others."""
    low, middle, high = np.quantile(losses, [0, 0.5, 0.9])
    return min(losses.max(), high + (high - low), middle + 10 * (middle - low) or high)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly spaced, with the first and the last."""
    positions = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(position)] for position in positions]


def axis(title: str = "", **options: Any) -> Json:
    style = {"automargin": True, "zeroline": False, "gridcolor": "#eceff2"}
    return {"title": {"text": title}} | style | options


def ticks(labels: list[str], **options: Any) -> Json:
    """An axis of positions 0, 1, ..., so that labels which look alike stay apart."""
    return axis(tickvals=list(range(len(labels))), ticktext=labels, showgrid=False, **options)


def points(x: Any, y: Any, colour: Any = BLUE, size: Any = 6, **options: Any) -> Json:
    marker = {"color": colour, "size": size, "opacity": 0.75, "line": {"width": 0}}
    return {"x": x, "y": y, "mode": "markers", "marker": marker} | options


def line(x: Any, y: Any, colour: str = BLUE, width: float = 1.5, **options: Any) -> Json:
    style = {"color": colour, "width": width} | options.pop("line", {})
    return {"x": x, "y": y, "mode": "lines", "line": style} | options


def diagonal(low: float, high: float) -> Json:
    return line([low, high], [low, high], GREY, line={"dash": "dot"}, hoverinfo="skip")
