"""Learning curves as pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..store.rows import StoredTrial

COLOURS = {"completed": "#4c78a8", "stopped": "#b0b0b0", "best": "#e45756"}


def draw_best_curve(best: StoredTrial, file: Path) -> None:
    figure, axes = _canvas(f"Trial {best.id}, the best", "loss, mean over folds")
    for key in ("train_loss", "validation_loss"):
        axes.plot(*_line(best, key), label=key.removesuffix("_loss"))
    axes.legend()
    figure.savefig(file)


def draw_trial_curves(
    trials: list[StoredTrial], best: StoredTrial, metric: str, file: Path
) -> None:
    figure, axes = _canvas(
        "Trials, with a dot where each ended", f"validation {metric}, mean over folds"
    )
    drawn = [(trial, trial.state) for trial in trials if trial.curve and trial.state in COLOURS]
    lines = {}
    for trial, kind in [*drawn, (best, "best")]:
        style = {"color": COLOURS[kind], "linewidth": 2 if kind == "best" else 1}
        (lines[kind],) = axes.plot(
            *_line(trial, "validation"), "-o", markevery=[-1], markersize=3, **style
        )
    # A few wild trials would flatten all the others.
    values = [point["validation"] for trial, _ in drawn for point in trial.curve]
    shown = [*_line(best, "validation")[1], *(np.quantile(values, [0.02, 0.95]) if values else ())]
    margin = 0.05 * (max(shown) - min(shown)) or 0.01
    axes.set_ylim(min(shown) - margin, max(shown) + margin)
    axes.legend(lines.values(), lines.keys())
    figure.savefig(file)


def _canvas(title: str, label: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, 4.5), dpi=110)
    axes = figure.add_subplot(title=title, xlabel="epoch", ylabel=label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _line(trial: StoredTrial, key: str) -> tuple[list[float], list[float]]:
    return [point["number"] for point in trial.curve], [point[key] for point in trial.curve]
