"""The MONK's problems by backprop with weight decay (Thrun et al., 1991)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from common import RunningService

# The published number of hidden units, and a decay that suits each problem.
NETWORKS = {
    1: {"units": 3, "weight_decay": 0.001},
    2: {"units": 2, "weight_decay": 0.001},
    3: {"units": 2, "weight_decay": 0.03},
}
BACKPROP = {
    "layers": 1,
    "activation": "sigmoid",
    "loss": "squared_error",
    "init": "uniform",
    "init_scale": 0.5,
    "optimizer": "sgd",
    "learning_rate": 3,
    "momentum": 0.9,
    "batch_size": "full",
    "epochs": 600,
    "patience": None,
    "restarts": 4,
}
# To just under half of the weights, biases included, whatever that costs.
HALVED = {"prune_limit": 0.56, "prune_share": 0.05, "prune_tolerance": 1e6, "prune_epochs": 150}
SEARCHED = {"units": {"int": [2, 6]}, "weight_decay": {"log_uniform": [0.0001, 0.1]}, "restarts": 1}


def solve_monks(service: RunningService, data: Path, plots: Path) -> Iterator[list[str]]:
    """Test accuracy, with the weights of the largest fold's network."""
    jobs: dict[str, list[dict[str, Any]]] = {
        "Backprop with decay": [{"space": BACKPROP | own} for own in NETWORKS.values()],
        **{
            f"Pruned by {method}": [
                {"space": BACKPROP | own | HALVED | {"pruning": method}}
                for own in NETWORKS.values()
            ]
            for method in ("obd", "ablation")
        },
        "Search of backprop": [{"space": BACKPROP | SEARCHED, "search": {"trials": 20}}] * 3,
        "Search by auto": [{"search": {"trials": 8}}] * 3,
    }
    yield ["", *(f"MONK's {problem}" for problem in NETWORKS)]
    for name, specs in jobs.items():
        yield [name, *(_solve(service, data, n, spec) for n, spec in enumerate(specs, 1))]


def _solve(service: RunningService, data: Path, problem: int, spec: dict[str, Any]) -> str:
    test = pd.read_csv(data / "monks" / f"monks-{problem}-test.csv")
    truth = test.pop("class")
    job = service.search(
        dataset=service.upload(data / "monks" / f"monks-{problem}-train.csv"),
        target="class",
        columns={name: {"kind": "category"} for name in test.columns},
        validation={"folds": 10},
        scheduler="none",
        baselines=False,
        **spec,
    )
    predicted = service.predict(job, test.to_dict("records"))["predictions"]
    return f"{(truth == predicted).mean():.1%}, {service.result(job)['weights']['remaining']:,}"
