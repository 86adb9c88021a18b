"""Charts of the search."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..schemas.responses import Trial
from ..store.rows import StoredTrial
from .analysis import Axis, SearchAnalysis, validation
from .charts import BLUE, GREY, RED, Chart, Json, axis, line, points, ticks
from .formatting import number

# More would slow the browser down and show nothing new.
MAX_POINTS, MAX_LINES, MAX_CURVE_POINTS, MAX_FOLD_ROWS = 600, 120, 150, 12


def overview(
    analysis: SearchAnalysis, trials: Sequence[StoredTrial], curves: Sequence[StoredTrial]
) -> Iterator[Chart]:
    yield _progress(analysis, trials)
    yield _curves(analysis, curves)
    yield from (
        _loss_curves(t) for t in curves if t.curve and t.id == analysis.best_trials(1)[0].id
    )
    yield _folds(analysis)
    if importance := analysis.importance():
        yield _importance(importance)
    if len(analysis.axes) > 1:
        yield _parallel(analysis)


def by_hyperparameter(analysis: SearchAnalysis) -> Iterator[Chart]:
    shown = _sample(analysis, MAX_POINTS)
    for each in analysis.axes:
        kind: Json = {}
        if each.levels:
            tried = [level for level in each.levels if level in each.values]
            kind = {"type": "category", "categoryarray": tried}
        elif each.is_log:
            used = [value for value in each.values if value]
            marks = {float(f"{mark:.2g}") for mark in np.geomspace(min(used), max(used), 4)}
            marks = {round(mark, 0) for mark in marks} if isinstance(used[0], int) else marks
            values = sorted(marks)
            kind = {"type": "log", "tickvals": values, "ticktext": list(map(number, values))}
        dots = _trial_points(analysis, [each.values[i] for i in shown], shown)
        layout = {"xaxis": axis(**kind), "yaxis": _score_axis(analysis, analysis.scores)}
        yield Chart(each.name, "", [dots], layout)


def _progress(analysis: SearchAnalysis, trials: Sequence[StoredTrial]) -> Chart:
    began = min(trial.started_at for trial in trials)
    ended = np.array([t.started_at + t.seconds - began for t in trials if t.validation])
    in_time, sign, shown = np.argsort(ended), analysis.metric.sign, _sample(analysis, MAX_POINTS)
    best = sign * np.minimum.accumulate(sign * analysis.scores[in_time])
    steps = np.append(np.unique(best, return_index=True)[1], len(best) - 1)
    steps.sort()
    data = [
        _trial_points(analysis, ended[shown].tolist(), shown),
        line(ended[in_time][steps].tolist(), best[steps].tolist(), RED, 2, line={"shape": "hv"}),
    ]
    caption = "Each dot is a trial; grey ones were stopped early. The line is the best so far."
    layout = {"xaxis": axis("seconds"), "yaxis": _score_axis(analysis, analysis.scores)}
    return Chart("Best score over time", caption, data, layout)


def _curves(analysis: SearchAnalysis, trials: Sequence[StoredTrial]) -> Chart:
    (best,), data = analysis.best_trials(1), []
    for trial in sorted((t for t in trials if t.curve), key=lambda trial: trial.id == best.id):
        x, y = _curve(trial, "validation")
        colour, name = _colour(trial, best), f"trial {trial.id}"
        data.append(line(x, y, colour, 2.5 if trial.id == best.id else 1, name=name, opacity=0.8))
        if trial.state == "stopped":
            data.append(points(x[-1:], y[-1:], "#5b6570", 5, name=name))
    values = np.array([y for each in data for y in each["y"]] or analysis.scores)
    layout = {"xaxis": axis("epoch"), "yaxis": _score_axis(analysis, values)}
    caption = "The mean over folds. A dot marks where a trial was stopped; the best is red."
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
    epochs = trial.curve[:: -(-len(trial.curve) // MAX_CURVE_POINTS)] + trial.curve[-1:]
    return [epoch["number"] for epoch in epochs], [epoch[key] for epoch in epochs]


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
    layout = {"xaxis": axis(f"validation {analysis.metric.name}"), "yaxis": rows}
    return Chart("Spread over folds, and ties", caption, data, layout)


def _importance(shares: dict[str, float]) -> Chart:
    bars: Json = {"type": "bar", "orientation": "h", "marker": {"color": BLUE}}
    bars |= {"x": list(shares.values()), "y": list(shares)}
    layout = {
        "xaxis": axis(tickformat=".0%", rangemode="nonnegative"),
        "yaxis": axis(autorange="reversed", dtick=1, showgrid=False),
    }
    caption = (
        "How much of the trials' ranking each hyperparameter explains alone. "
        "TPE varies them together, so read it as a hint."
    )
    return Chart("Hyperparameter importance", caption, [bars], layout)


def _parallel(analysis: SearchAnalysis) -> Chart:
    shown, last = _sample(analysis, MAX_LINES), len(analysis.axes)
    percentile = 1 - np.argsort(analysis.order) / max(1, len(analysis.order) - 1)
    data = []
    for i in shown:
        y = [
            None if np.isnan(each.positions[i]) else float(each.positions[i])
            for each in analysis.axes
        ]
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
    marks = [(x, *mark) for x, each in enumerate(analysis.axes) for mark in _marks(each)]
    marks += [(last, 1 - end, number(analysis.scores[analysis.order[-end]])) for end in (0, 1)]
    note_style = {"showarrow": False, "bgcolor": "#ffffffd9", "font": {"size": 10}}
    notes = [{"x": x, "y": y, "text": text} | note_style for x, y, text in marks]
    names = ticks([*(each.name for each in analysis.axes), analysis.metric.name]) | {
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
    seen = sorted(
        {(float(p), v) for p, v in zip(each.positions, each.values, strict=True) if not np.isnan(p)}
    )
    seen = seen if each.levels and len(seen) <= 8 else seen[:1] + seen[-1:]
    return [(position, value if each.levels else number(value)) for position, value in seen]


def _sample(analysis: SearchAnalysis, count: int) -> list[int]:
    """Positions spread over the ranking. The best comes last, to be drawn on top."""
    return analysis.order[:: -(-len(analysis.order) // count)][::-1].tolist()


def _trial_points(analysis: SearchAnalysis, x: list[object], shown: list[int]) -> Json:
    trials, (best,) = [analysis.scored[i] for i in shown], analysis.best_trials(1)
    colours = [_colour(trial, best) for trial in trials]
    sizes = [11 if trial.id == best.id else 6 for trial in trials]
    names = [f"trial {trial.id}" for trial in trials]
    return points(
        x, analysis.scores[shown].tolist(), colours, sizes, text=names, hoverinfo="text+x+y"
    )


def _colour(trial: Trial, best: Trial) -> str:
    return RED if trial.id == best.id else GREY if trial.state == "stopped" else BLUE


def _score_axis(analysis: SearchAnalysis, values: np.ndarray) -> Json:
    """An axis whose range leaves out the outliers that would flatten the other scores."""
    losses = analysis.metric.sign * values
    low, middle, high = np.quantile(losses, [0, 0.5, 0.9])
    high = min(losses.max(), high + (high - low), middle + 10 * (middle - low) or high)
    margin = 0.06 * (high - low) or 0.01
    ends = sorted(analysis.metric.sign * float(end) for end in (low - margin, high + margin))
    return axis(f"validation {analysis.metric.name}", range=ends)
