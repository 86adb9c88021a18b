"""Charts of the search."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..schemas.responses import Trial
from ..store.rows import StoredTrial
from .analysis import Axis, SearchAnalysis, validation
from .charts import (
    BLUE,
    GREY,
    RED,
    Chart,
    Json,
    axis,
    drawable,
    label,
    line,
    outlier_limit,
    points,
    spread,
    ticks,
)
from .formatting import number

# More would slow the browser down and show nothing new.
MAX_POINTS, MAX_LINES, MAX_CURVE_POINTS, MAX_FOLD_ROWS = 600, 120, 150, 12
MAX_AXES, MAX_TICKS = 24, 12


def overview(analyses: Sequence[SearchAnalysis], curves: Sequence[StoredTrial]) -> Iterator[Chart]:
    """There is an analysis for each objective. `curves` are some trials, with their curves."""
    first = analyses[0]
    yield _progress(first)
    if curves := [trial for trial in curves if trial.curve]:
        yield _curves(first, curves)
    if first.objective.is_validation:
        yield from (_loss_curves(trial) for trial in curves if trial.id == first.best.id)
        yield _folds(first)
    for each in analyses:
        if each.importance:
            yield _importance(each, f" for {each.objective.name}" if len(analyses) > 1 else "")
    if len(first.axes) > 1:
        yield _parallel(first)


def by_hyperparameter(analysis: SearchAnalysis, count: int) -> Iterator[Chart]:
    shown = _sample(analysis, MAX_POINTS)
    for each in analysis.main_axes(count):
        x, x_axis = [each.values[i] for i in shown], axis()
        if each.levels:
            places = {position: place for place, position in enumerate(each.levels)}
            x = [places.get(each.positions[i]) for i in shown]
            marks = spread(list(enumerate(map(label, each.levels.values()))), MAX_TICKS)
            x_axis = _marked_axis(dict(marks), range=[-0.5, len(places) - 0.5])
        elif each.is_log:
            used = [value for value in each.values if value]
            values = [float(f"{mark:.2g}") for mark in np.geomspace(min(used), max(used), 4)]
            values = [round(mark, 0) for mark in values] if isinstance(used[0], int) else values
            x_axis = _marked_axis({value: number(value) for value in values}, type="log")
        data = [_trial_points(analysis, x, shown)]
        yield Chart(each.name, "", data, _score_layout(analysis, x_axis, data))


def _marked_axis(marks: dict[float, str], **options: Any) -> Json:
    return axis(tickvals=list(marks), ticktext=list(marks.values()), **options)


def _progress(analysis: SearchAnalysis) -> Chart:
    trials = analysis.scored
    if analysis.objective.is_validation:
        began = min(trial.started_at for trial in trials)
        title, unit = "Best score over time", "seconds"
        x = np.array([trial.started_at + trial.seconds - began for trial in trials])
    else:
        # A study may rest for days between its trials.
        title, unit, x = "Best score by trial", "trial", np.array([trial.id for trial in trials])
    in_order, sign, shown = np.argsort(x), analysis.objective.sign, _sample(analysis, MAX_POINTS)
    best = sign * np.minimum.accumulate(sign * analysis.scores[in_order])
    steps = np.append(np.unique(best, return_index=True)[1], len(best) - 1)
    steps.sort()
    data = [
        _trial_points(analysis, x[shown].tolist(), shown),
        line(x[in_order][steps].tolist(), best[steps].tolist(), RED, 2, line={"shape": "hv"}),
    ]
    caption = "Each dot is a trial; grey ones were stopped early. The line is the best so far."
    return Chart(title, caption, data, _score_layout(analysis, axis(unit), data))


def _curves(analysis: SearchAnalysis, trials: Sequence[StoredTrial]) -> Chart:
    best, objective, data = analysis.best, analysis.objective, []
    for trial in sorted(trials, key=lambda trial: trial.id == best.id):
        x, y = _curve(trial, objective.curve_key)
        colour, name = _colour(trial, best), f"trial {trial.id}"
        data.append(line(x, y, colour, 2.5 if trial.id == best.id else 1, name=name, opacity=0.8))
        if trial.state == "stopped":
            data.append(points(x[-1:], y[-1:], "#5b6570", 5, name=name))
    layout = _score_layout(analysis, axis(objective.step_name), data)
    caption = "The mean over folds. " if objective.is_validation else ""
    caption += "A dot marks where a trial was stopped; the best is red."
    return Chart("Learning curves", caption, data, layout)


def _loss_curves(best: StoredTrial) -> Chart:
    parts = {"train": GREY, "validation": RED}
    data = [
        line(*_curve(best, f"{part}_loss"), colour, name=part) for part, colour in parts.items()
    ]
    caption = "Training loss in grey and validation loss in red, each the mean over folds."
    return Chart(
        "Loss of the best trial", caption, data, {"xaxis": axis("epoch"), "yaxis": axis("loss")}
    )


def _curve(trial: StoredTrial, key: str) -> tuple[list[float], list[float]]:
    shown = spread(trial.curve, MAX_CURVE_POINTS)
    return [point["number"] for point in shown], drawable([point[key] for point in shown]).tolist()


def _folds(analysis: SearchAnalysis) -> Chart:
    best_trials, data = analysis.best_trials(MAX_FOLD_ROWS), []
    for row, trial in enumerate(best_trials):
        scores = validation(trial)
        colour = RED if not row else BLUE if analysis.is_tied(trial) else GREY
        folds = scores.folds[:100]
        data.append(points(folds, [row] * len(folds), colour, 5, hoverinfo="x"))
        data.append(points([scores.mean], [row], colour, 13, hoverinfo="x"))
    rows = ticks([f"trial {trial.id}" for trial in best_trials], autorange="reversed")
    caption = (
        "Small dots are folds, large ones their mean. "
        "Blue trials do not differ significantly from the best, in a paired t-test."
    )
    layout = {"xaxis": axis(analysis.objective.axis_title), "yaxis": rows}
    return Chart("Spread over folds, and ties", caption, data, layout)


def _importance(analysis: SearchAnalysis, suffix: str) -> Chart:
    names = list(analysis.importance)[:MAX_TICKS]
    bars: Json = {"type": "bar", "orientation": "h", "marker": {"color": BLUE}}
    bars |= {"x": [analysis.importance[name] for name in names], "y": list(range(len(names)))}
    layout = {
        "xaxis": axis(tickformat=".0%", rangemode="nonnegative"),
        "yaxis": ticks(list(map(label, names)), autorange="reversed"),
    }
    caption = (
        "How much of the trials' ranking each hyperparameter explains alone. "
        "The sampler varies them together, so read it as a hint."
    )
    return Chart(f"Hyperparameter importance{suffix}", caption, [bars], layout)


def _parallel(analysis: SearchAnalysis) -> Chart:
    shown, axes = _sample(analysis, MAX_LINES), analysis.main_axes(MAX_AXES)
    last = len(axes)
    percentile = 1 - np.argsort(analysis.order) / max(1, len(analysis.order) - 1)
    data = []
    for i in shown:
        y = [None if np.isnan(each.positions[i]) else float(each.positions[i]) for each in axes]
        colour, width = (
            (RED, 3)
            if i == analysis.order[0]
            else (BLUE, 1.5)
            if percentile[i] > 0.8
            else (GREY, 0.6)
        )
        style: Json = {
            "name": f"trial {analysis.scored[i].id}",
            "hoverinfo": "name",
            "connectgaps": True,
        }
        data.append(line(list(range(last + 1)), [*y, float(percentile[i])], colour, width, **style))
    marks = [(x, *mark) for x, each in enumerate(axes) for mark in _marks(each)]
    marks += [(last, 1 - end, number(analysis.scores[analysis.order[-end]])) for end in (0, 1)]
    note_style = {"showarrow": False, "bgcolor": "#ffffffd9", "font": {"size": 10}}
    notes = [{"x": x, "y": y, "text": text} | note_style for x, y, text in marks]
    names = ticks([*(label(each.name) for each in axes), label(analysis.objective.name)]) | {
        "showgrid": True,
        "gridcolor": "#5b6570",
        "range": [-0.7, last + 0.5],  # room for the outer labels
        "ticklabeloverflow": "allow",
    }
    layout = {"xaxis": names, "yaxis": axis(visible=False), "annotations": notes}
    caption = "A line for each trial. The best fifth are blue, and the best is red."
    return Chart("Parallel coordinates", caption, data, layout, is_wide=True)


def _marks(each: Axis) -> list[tuple[float, str]]:
    """Labels for an axis: every level of a short choice, or the two ends."""
    if each.levels:
        levels = [(position, label(text)) for position, text in each.levels.items()]
        return levels if len(levels) <= 8 else spread(levels, 2)
    ends = np.nanargmin(each.positions), np.nanargmax(each.positions)
    return [(float(each.positions[end]), number(each.values[end])) for end in ends]


def _sample(analysis: SearchAnalysis, count: int) -> list[int]:
    """Positions spread over the ranking. The best comes last, to be drawn on top."""
    return spread(analysis.order.tolist(), count)[::-1]


def _trial_points(analysis: SearchAnalysis, x: Sequence[object], shown: list[int]) -> Json:
    trials, best = [analysis.scored[i] for i in shown], analysis.best
    colours = [_colour(trial, best) for trial in trials]
    sizes = [11 if trial.id == best.id else 6 for trial in trials]
    names = [f"trial {trial.id}" for trial in trials]
    return points(
        x, analysis.scores[shown].tolist(), colours, sizes, text=names, hoverinfo="text+x+y"
    )


def _colour(trial: Trial, best: Trial) -> str:
    return RED if trial.id == best.id else GREY if trial.state == "stopped" else BLUE


def _score_layout(analysis: SearchAnalysis, x_axis: Json, data: list[Json]) -> Json:
    """The range leaves out outliers, and those in `data` are moved to just beyond it."""
    sign = analysis.objective.sign
    losses = sign * np.array([y for each in data for y in each["y"]])
    low, high = losses.min(), outlier_limit(losses)
    margin = 0.06 * (high - low) or 0.01 * (abs(low) or 1)
    bottom, top = sorted(sign * float(end) for end in (low - margin, high + margin))
    # A browser cannot place a point that lies astronomically far outside its chart.
    far = 100 * (top - bottom)
    for each in data:
        each["y"] = np.clip(each["y"], bottom - far, top + far).tolist()
    return {"xaxis": x_axis, "yaxis": axis(analysis.objective.axis_title, range=[bottom, top])}
