"""Pictures of the search."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..schemas.responses import Trial
from ..store.rows import StoredTrial
from .analysis import Axis, SearchAnalysis, validation
from .charts import BLUE, GREY, RED, Chart, Json, axis, line, points, ticks
from .formatting import number

# Past these a browser slows down, and the eye gains nothing.
MAX_POINTS, MAX_LINES, MAX_FOLD_ROWS = 600, 120, 12


def overview(
    study: SearchAnalysis, trials: Sequence[StoredTrial], curves: Sequence[StoredTrial]
) -> Iterator[Chart]:
    yield _progress(study, trials)
    yield _curves(study, curves)
    yield _folds(study)
    if importance := study.importance():
        yield _importance(importance)
    if len(study.axes) > 1:
        yield _parallel(study)


def by_setting(study: SearchAnalysis) -> Iterator[Chart]:
    shown = _sample(study, MAX_POINTS)
    for each in study.axes:
        kind: Json = {}
        if each.levels:
            kind = {
                "type": "category",
                "categoryarray": [v for v in each.levels if v in each.values],
            }
        elif each.is_log:
            used = [value for value in each.values if value]
            marks = {float(f"{mark:.2g}") for mark in np.geomspace(min(used), max(used), 4)}
            marks = {round(mark, 0) for mark in marks} if isinstance(used[0], int) else marks
            kind = {
                "type": "log",
                "tickvals": sorted(marks),
                "ticktext": list(map(number, sorted(marks))),
            }
        dots = _trial_points(study, [each.values[i] for i in shown], shown)
        yield Chart(
            each.name,
            "",
            [dots],
            {"xaxis": axis(**kind), "yaxis": _score_axis(study, study.scores)},
        )


def _progress(study: SearchAnalysis, trials: Sequence[StoredTrial]) -> Chart:
    began = min(trial.started_at for trial in trials)
    ended = np.array([t.started_at + t.seconds - began for t in trials if t.validation])
    in_time, sign, shown = np.argsort(ended), study.metric.sign, _sample(study, MAX_POINTS)
    best = sign * np.minimum.accumulate(sign * study.scores[in_time])
    steps = np.append(np.unique(best, return_index=True)[1], len(best) - 1)
    steps.sort()
    data = [
        _trial_points(study, ended[shown].tolist(), shown),
        line(ended[in_time][steps].tolist(), best[steps].tolist(), RED, 2, line={"shape": "hv"}),
    ]
    caption = "Each dot is a trial; grey ones were stopped early. The line is the best so far."
    return Chart(
        "Best score over time",
        caption,
        data,
        {"xaxis": axis("seconds"), "yaxis": _score_axis(study, study.scores)},
    )


def _curves(study: SearchAnalysis, trials: Sequence[StoredTrial]) -> Chart:
    (best,), data = study.leaders(1), []
    for trial in sorted((t for t in trials if t.curve), key=lambda trial: trial.id == best.id):
        curve = trial.curve[:: -(-len(trial.curve) // 150)] + trial.curve[-1:]
        x, y = ([point[key] for point in curve] for key in ("number", "validation"))
        colour, name = _colour(trial, best), f"trial {trial.id}"
        data.append(line(x, y, colour, 2.5 if trial.id == best.id else 1, name=name, opacity=0.8))
        if trial.state == "stopped":
            data.append(points(x[-1:], y[-1:], "#5b6570", 5, name=name))
    values = np.array([y for each in data for y in each["y"]] or study.scores)
    layout = {"xaxis": axis("epoch"), "yaxis": _score_axis(study, values)}
    return Chart(
        "Learning curves",
        "The mean over folds. A dot marks where a trial was stopped; the best is red.",
        data,
        layout,
    )


def _folds(study: SearchAnalysis) -> Chart:
    leaders, data = study.leaders(MAX_FOLD_ROWS), []
    for row, trial in enumerate(leaders):
        scores = validation(trial)
        colour, folds = (
            RED if not row else BLUE if study.is_tied(trial) else GREY,
            scores.folds[:100],
        )
        data.append(points(folds, [row] * len(folds), colour, 5, hoverinfo="x"))
        data.append(points([scores.mean], [row], colour, 13, hoverinfo="x"))
    rows = ticks([f"trial {trial.id}" for trial in leaders], autorange="reversed")
    caption = (
        "Small dots are folds, large ones their mean. "
        "Blue trials cannot be told from the best, fold by fold."
    )
    return Chart(
        "Spread over folds, and ties",
        caption,
        data,
        {"xaxis": axis(f"validation {study.metric.name}"), "yaxis": rows},
    )


def _importance(shares: dict[str, float]) -> Chart:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(shares.values()),
        "y": list(shares),
        "marker": {"color": BLUE},
    }
    layout = {
        "xaxis": axis(tickformat=".0%", rangemode="nonnegative"),
        "yaxis": axis(autorange="reversed", dtick=1, showgrid=False),
    }
    caption = (
        "How much of the trials' ranking each setting explains alone. "
        "TPE moves settings together, so read it as a hint."
    )
    return Chart("Which settings matter", caption, [bars], layout)


def _parallel(study: SearchAnalysis) -> Chart:
    shown, last = _sample(study, MAX_LINES), len(study.axes)
    goodness = 1 - np.argsort(study.order) / max(1, len(study.order) - 1)
    data = []
    for i in shown:
        y = [
            None if np.isnan(each.positions[i]) else float(each.positions[i]) for each in study.axes
        ]
        colour, width = (
            (RED, 3) if i == study.order[0] else (BLUE, 1.5) if goodness[i] > 0.8 else (GREY, 0.6)
        )
        name = f"trial {study.scored[i].id}"
        data.append(
            line(
                list(range(last + 1)),
                [*y, float(goodness[i])],
                colour,
                width,
                name=name,
                hoverinfo="name",
                connectgaps=True,
            )
        )
    marks = [(x, *mark) for x, each in enumerate(study.axes) for mark in _marks(each)]
    marks += [(last, 1 - end, number(study.scores[study.order[-end]])) for end in (0, 1)]
    notes = [
        {
            "x": x,
            "y": y,
            "text": text,
            "showarrow": False,
            "bgcolor": "#ffffffd9",
            "font": {"size": 10},
        }
        for x, y, text in marks
    ]
    names = ticks([*(each.name for each in study.axes), study.metric.name]) | {
        "showgrid": True,
        "gridcolor": "#5b6570",
        "range": [-0.7, last + 0.5],  # room for the outer labels
        "ticklabeloverflow": "allow",
    }
    layout = {"xaxis": names, "yaxis": axis(visible=False), "annotations": notes}
    return Chart(
        "Parallel coordinates",
        "A line for each trial. The best fifth are blue, and the best is red.",
        data,
        layout,
        is_wide=True,
    )


def _marks(each: Axis) -> list[tuple[float, str]]:
    """Labels for an axis: every level of a short choice, or the two ends."""
    seen = sorted(
        {(float(p), v) for p, v in zip(each.positions, each.values, strict=True) if not np.isnan(p)}
    )
    seen = seen if each.levels and len(seen) <= 8 else seen[:1] + seen[-1:]
    return [(position, value if each.levels else number(value)) for position, value in seen]


def _sample(study: SearchAnalysis, most: int) -> list[int]:
    """Positions spread over the ranking. The best comes last, to be drawn on top."""
    return study.order[:: -(-len(study.order) // most)][::-1].tolist()


def _trial_points(study: SearchAnalysis, x: list[object], shown: list[int]) -> Json:
    trials, (best,) = [study.scored[i] for i in shown], study.leaders(1)
    colours, sizes = (
        [_colour(t, best) for t in trials],
        [11 if t.id == best.id else 6 for t in trials],
    )
    names = [f"trial {trial.id}" for trial in trials]
    return points(x, study.scores[shown].tolist(), colours, sizes, text=names, hoverinfo="text+x+y")


def _colour(trial: Trial, best: Trial) -> str:
    return RED if trial.id == best.id else GREY if trial.state == "stopped" else BLUE


def _score_axis(study: SearchAnalysis, values: np.ndarray) -> Json:
    """Without the few wild scores that would flatten the rest."""
    losses = study.metric.sign * values
    low, middle, high = np.quantile(losses, [0, 0.5, 0.9])
    high = min(losses.max(), high + (high - low), middle + 10 * (middle - low) or high)
    margin = 0.06 * (high - low) or 0.01
    ends = sorted(study.metric.sign * float(end) for end in (low - margin, high + margin))
    return axis(f"validation {study.metric.name}", range=ends)
