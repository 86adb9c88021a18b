"""Epochs and seconds to one training loss, for each full-batch method at its best setting."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlflow
from common import RunningService

# The mean squared error of the standardised target, over five 8-8-1 networks.
LOSS = 0.12
NETWORK = {"layers": 1, "units": 8, "activation": "tanh", "batch_size": "full", "patience": None}
RATES = [0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5]
DAMPINGS = [0.01, 0.1, 1]
METHODS: dict[str, dict[str, Any]] = {
    "Plain descent": {"optimizer": "sgd", "learning_rate": RATES, "epochs": 1000},
    "Momentum 0.9": {"optimizer": "sgd", "momentum": 0.9, "learning_rate": RATES, "epochs": 300},
    "Delta-bar-delta": {
        "optimizer": "delta_bar_delta",
        "learning_rate": [0.1, 0.2],
        "dbd_kappa": [0.01, 0.03, 0.1],
        "epochs": 300,
    },
    "Newton": {"optimizer": "newton", "damping": DAMPINGS, "epochs": 25},
    "Levenberg-Marquardt": {"optimizer": "levenberg_marquardt", "damping": DAMPINGS, "epochs": 25},
    "L-BFGS": {"optimizer": "lbfgs", "epochs": 100},
}
TIMINGS = 3


def race_optimizers(service: RunningService, data: Path, plots: Path) -> Iterator[list[str]]:
    dataset = service.upload(data / "tables" / "concrete.csv")

    def search(space: dict[str, Any]) -> str:
        return service.search(
            dataset=dataset,
            target="strength",
            space=NETWORK | space,
            search={"algorithm": "grid"},
            validation={"folds": 5},
            scheduler="none",
            baselines=False,
        )

    yield ["Method", "Best setting", "Epochs", "Seconds"]
    for name, space in METHODS.items():
        job = search(space)
        epochs = _epochs_to_loss(service, job)
        winner = min(epochs, key=epochs.__getitem__)
        config = next(trial["config"] for trial in service.trials(job) if trial["id"] == winner)
        best = {setting: config[setting] for setting in space if isinstance(space[setting], list)}
        exact = space | best | {"epochs": epochs[winner]}
        runs = [service.tracked_result(search(exact))["best"]["seconds"] for _ in range(TIMINGS)]
        shown = ", ".join(f"{setting} {value}" for setting, value in best.items())
        yield [name, shown, str(epochs[winner]), f"{min(runs):.2f}"]


def _epochs_to_loss(service: RunningService, job: str) -> dict[int, int]:
    """By trial, for those that reach it, read from their curves in MLflow."""
    client = mlflow.MlflowClient(service.call("GET", "/health")["mlflow"])
    parent = client.get_run(service.tracked_result(job)["mlflow"]["run_id"]).info
    epochs = {}
    for run in client.search_runs(
        [parent.experiment_id], f"tags.mlflow.parentRunId = '{parent.run_id}'"
    ):
        curve = client.get_metric_history(run.info.run_id, "curve/train_loss")
        if reached := [point.step for point in curve if point.value <= LOSS]:
            # An epoch's training loss is measured before its one step.
            epochs[int(run.data.tags["foldwise.trial"])] = min(reached) - 1
    return epochs
