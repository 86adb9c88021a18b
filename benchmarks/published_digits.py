"""Two results on MNIST, which goes in as a table of pixels.

Optimal Brain Damage (LeCun, Denker and Solla, 1989), and random search against a grid (Bergstra
and Bengio, 2012).
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import RunningService, upload_frame
from matplotlib.figure import Figure

Trial = dict[str, Any]

NETWORK = {
    "number_encoding": "robust",
    "layers": 1,
    "units": 64,
    "learning_rate": 0.003,
    "schedule": "cosine",
    "l2": 0.001,
    "batch_size": 128,
    "epochs": 20,
    "patience": None,
}
PRUNED = {"prune_share": 0.3, "prune_epochs": 5}
REMOVED = [0.6, 0.8, 0.9, 0.95, 0.98]
# The epochs that a network has had once five rounds have removed 80% of it.
EPOCHS_WITH_RETRAINING = 45

FIXED = {
    "number_encoding": "robust",
    "layers": 1,
    "optimizer": "sgd",
    "batch_size": 100,
    "patience": 5,
    "activation": ["sigmoid", "tanh"],
}
GRID = {
    "learning_rate": [0.001, 0.01, 0.1, 1, 10],
    "units": [18, 35, 68, 132, 256],
    "l2": [3.1e-7, 3.1e-5],
}
RANGES = {
    "learning_rate": {"log_uniform": [0.001, 10]},
    "units": {"log_int": [18, 256]},
    "l2": {"log_uniform": [3.1e-7, 3.1e-5]},
}
TRIALS = {"grid": 100, "random": 48, "tpe": 48}
SEEDS_OF_EPOCHS = {4: 5, 40: 3}
COUNTS, NEAR = (8, 16, 32, 48, 100), 1


def compare_pruning(service: RunningService, data: Path, plots: Path) -> Iterator[list[str]]:
    """Test accuracy over five folds, so that every digit is tested once."""

    def search(space: dict[str, Any]) -> str:
        validation = {"folds": 5, "holdout": 0}
        return _search(service, data, NETWORK | space, validation, {"algorithm": "grid"})

    whole, longer = service.trials(search({"epochs": [NETWORK["epochs"], EPOCHS_WITH_RETRAINING]}))
    curves = {"pruning": ["obd", "magnitude"], "prune_epochs": [5, 0], "prune_limit": REMOVED}
    trials = service.trials(search(PRUNED | curves | {"prune_tolerance": 1e6}))
    accuracy = {tuple(t["config"][name] for name in curves): t["test"]["mean"] for t in trials}
    figure = _figure(width=6.4)
    axes = figure.add_subplot(xlabel="weights removed", ylabel="test accuracy, %")
    left = [1, *(1 - share for share in REMOVED)]
    yield ["Weights removed", *(f"{1 - share:.0%}" for share in left)]
    for epochs, line, label in ((5, "-", "retrained"), (0, "--", "not retrained")):
        for method, colour in (("obd", "C0"), ("magnitude", "C1")):
            scores = [whole["test"]["mean"], *(accuracy[method, epochs, s] for s in REMOVED)]
            axes.plot(left, 100 * np.array(scores), f"o{line}{colour}", label=f"{method}, {label}")
            yield [f"{method}, {label}", *(f"{score:.2%}" for score in scores)]
    axes.set(xscale="log", xlim=(1.1, 0.018), ylim=(80, 96))
    axes.set_xticks(left, [f"{1 - share:.0%}" for share in left])
    _save(figure, plots / "pruning.png")
    yield [f"Unpruned, {EPOCHS_WITH_RETRAINING} epochs", f"{longer['test']['mean']:.2%}"]
    result = service.result(search(PRUNED | {"pruning": "obd"}))
    weights = "{remaining:,} of {total:,} weights".format(**result["weights"])
    yield ["obd until the default tolerance", f"{result['best']['test']['mean']:.2%}", weights]


def compare_searches(service: RunningService, data: Path, plots: Path) -> Iterator[list[str]]:
    """The test accuracy of the trial that validation chooses, as mean and deviation over seeds."""
    figure = _figure(width=9)
    yield ["Trials", *map(str, COUNTS)]
    for axes, (epochs, seeds) in zip(figure.subplots(1, 2), SEEDS_OF_EPOCHS.items(), strict=True):
        runs = {
            name: [_run(service, data, name, epochs, s) for s in range(seeds)] for name in TRIALS
        }
        for algorithm, trials in TRIALS.items():
            steps = range(1, trials + 1)
            best = np.array([[_chosen(run[:n]) for n in steps] for run in runs[algorithm]])
            mean, spread = best.mean(axis=0), best.std(axis=0, ddof=1)  # (trials,)
            axes.plot(steps, mean, label=algorithm)
            axes.fill_between(steps, mean - spread, mean + spread, alpha=0.15)
            cells = [f"{mean[n - 1]:.2f} ± {spread[n - 1]:.2f}" for n in COUNTS if n <= trials]
            yield [f"{epochs} epochs, {algorithm}", *cells]
            if algorithm == "grid":
                axes.axhline(mean[-1], color="C0", linestyle=":", label="the whole grid")
        axes.set(title=f"Up to {epochs} epochs, {seeds} seeds", xscale="log", ylim=(88, 96))
        axes.set(xlabel="trials", ylabel="test accuracy of the best on validation, %")
        axes.set_xticks([1, 2, 4, *COUNTS], [1, 2, 4, *COUNTS])
        yield from _against_the_grid(runs["random"], runs["grid"])
    _save(figure, plots / "searches.png")


def _run(
    service: RunningService, data: Path, algorithm: str, epochs: int, seed: int
) -> list[Trial]:
    space = FIXED | (GRID if algorithm == "grid" else RANGES) | {"epochs": epochs}
    search = {"algorithm": algorithm, "trials": TRIALS[algorithm], "seed": seed}
    return service.trials(_search(service, data, space, {"fixed": 0.2, "holdout": 0}, search))


def _against_the_grid(runs: list[list[Trial]], grids: list[list[Trial]]) -> Iterator[list[str]]:
    """Random trials are independent, so each run holds several shorter searches."""
    pairs = [(run, _chosen(grid)) for run, grid in zip(runs, grids, strict=True)]
    near = np.mean([_chosen([trial]) >= best - NEAR for run, best in pairs for trial in run])
    yield [f"Random trials within {NEAR} point of the whole grid", f"{near:.0%}"]
    for size in COUNTS[:2]:
        gaps = [
            _chosen(run[start : start + size]) - best
            for run, best in pairs
            for start in range(0, len(run), size)
        ]
        yield [
            f"{len(gaps)} searches of {size} random trials, less the whole grid",
            f"mean {np.mean(gaps):+.2f}, median {np.median(gaps):+.2f}",
            f"{sum(gap >= 0 for gap in gaps)} as good or better",
        ]


def _chosen(trials: list[Trial]) -> float:
    """In per cent; chance, if every trial has diverged."""
    scored = [trial for trial in trials if trial["validation"]]
    best = max(scored, key=lambda trial: trial["validation"]["mean"], default=None)
    return 100 * best["test"]["mean"] if best else 10.0


def _search(
    service: RunningService,
    data: Path,
    space: dict[str, Any],
    validation: dict[str, Any],
    search: dict[str, Any],
) -> str:
    return service.search(
        dataset=_digits(service, data),
        target="digit",
        task="multiclass",
        metric="accuracy",
        space=space,
        validation=validation,
        search=search,
        scheduler="none",
        baselines=False,
    )


@functools.cache
def _digits(service: RunningService, data: Path) -> str:
    with np.load(data / "images" / "mnist_10k.npz") as digits:
        pixels = pd.DataFrame(digits["x"].reshape(len(digits["x"]), -1)).add_prefix("pixel")
        return upload_frame(service, pixels.assign(digit=digits["y"]))


def _figure(width: float) -> Figure:
    return Figure(figsize=(width, 4), dpi=90, layout="constrained")


def _save(figure: Figure, file: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.minorticks_off()
    figure.axes[-1].legend(frameon=False)
    figure.savefig(file)
