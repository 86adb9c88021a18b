"""Charts of the trade-off between a job's objectives."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..schemas.responses import Trial
from .charts import GREY, RED, Chart, Json, axis, drawable, line, outlier_limit, points, spread
from .objectives import Objective

MAX_POINTS, MAX_PAIRS = 1_000, 10
# Positive values that span more than this factor get a logarithmic axis.
LOG_RATIO = 50


def front_charts(
    objectives: Sequence[Objective], front: Sequence[Trial], trials: Sequence[Trial]
) -> Iterator[Chart]:
    """One for each pair of objectives, starting with the pairs that have the first."""
    on_front = {trial.id for trial in front}
    scored = [t for t in trials if all(each.score(t) is not None for each in objectives)]
    first = objectives[0]
    losses = first.sign * drawable([first.score(trial) for trial in scored])
    # Up to the front's worst, an outlier costs no room.
    limit = max(outlier_limit(losses), first.sign * drawable([first.score(front[-1])])[0])
    usual = itertools.compress(scored, losses <= limit)
    others = spread([trial for trial in usual if trial.id not in on_front], MAX_POINTS)
    front = spread(front, MAX_POINTS)
    for y, x in itertools.islice(itertools.combinations(objectives, 2), MAX_PAIRS):
        data = [_dots(x, y, others, GREY, 5), best := _dots(x, y, front, RED, 8)]
        caption = "Red trials are on the front. Grey ones are beaten by one of them."
        if any(trial.state == "stopped" for trial in front):
            caption += " A cross was stopped early, and might do better if it were trained in full."
            best["marker"]["symbol"] = ["x" if t.state == "stopped" else "circle" for t in front]
        if len(objectives) == 2:
            # Each step runs along the edge of the region that the front dominates.
            data.insert(1, line(best["x"], best["y"], RED, line={"shape": "vh"}, hoverinfo="skip"))
        else:
            caption += " A red trial that looks beaten here wins on another objective."
        layout = {"xaxis": _axis(x, [*front, *others]), "yaxis": _axis(y, [*front, *others])}
        yield Chart(f"{y.name} against {x.name}", caption, data, layout)


def _dots(x: Objective, y: Objective, trials: Sequence[Trial], colour: str, size: int) -> Json:
    xs, ys = (drawable([each.score(trial) for trial in trials]).tolist() for each in (x, y))
    names = [f"trial {trial.id}" for trial in trials]
    return points(xs, ys, colour, size, text=names, hoverinfo="text+x+y")


def _axis(objective: Objective, trials: Sequence[Trial]) -> Json:
    scores = drawable([objective.score(trial) for trial in trials])
    title = f"{objective.axis_title}<br>{'lower' if objective.sign > 0 else 'higher'} is better"
    is_log = 0 < scores.min() < scores.max() / LOG_RATIO
    return axis(title, type="log", dtick=_decades_per_tick(scores)) if is_log else axis(title)


def _decades_per_tick(scores: np.ndarray) -> int:
    return 1 + int(np.ptp(np.log10(scores))) // 6
