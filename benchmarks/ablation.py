"""What each part of the `auto` recipe is worth: `python benchmarks/ablation.py FOLDER`.

FOLDER holds CSV files, of which those named in TARGETS or by `--table NAME=TARGET` are used. The
first recipe is trained on three quarters of each, on one core, with one change at a time. A cell
is the change in error on the other quarter, in percent: log loss for classes, RMSE for numbers.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.search_spaces.auto import auto_entries, auto_folds, auto_initial_configs
from foldwise.search_spaces.parsing import parse_space
from foldwise.service.datasets.ingest import ReadOptions, ingest
from foldwise.service.datasets.load import Examples, load_examples
from foldwise.service.jobs.planning.plan import profile_of
from foldwise.service.schemas.requests import JobSpec
from foldwise.trainers.config import TrainConfig
from foldwise.trainers.data.npz import Arrays
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import MIN_ROWS_FOR_HOLDOUT, Scheme, make_splits
from foldwise.trainers.inference.network_predictor import NetworkPredictor
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.device import best_precision, prepare_device
from foldwise.trainers.training.trainer import Trainer

TARGETS = {
    "german_credit": "default",
    "concrete": "strength",
    "spambase": "spam",
    "letter": "letter",
    "california_housing": "median_house_value",
    "adult": "income",
}
# The job that the recipe is sized for.
SECONDS, SLOTS = 12, 2
CHANGES: dict[str, dict[str, Any]] = {
    "no bins": {"number_encoding": "robust"},
    "no cuts": {"cuts": 0},
    "neither (robust only)": {"number_encoding": "robust", "cuts": 0},
    "standard only": {"number_encoding": "standard", "cuts": 0},
    "no input gains": {"input_gain_rate": 0.0},
    "dropout 0.1": {"dropout": 0.1},
    "no weight decay": {"weight_decay": 0.0},
    "no averaging": {"averaging": 0.0},
    "constant rate, no averaging": {"schedule": "constant"},
    "beta2 0.999": {"beta2": 0.999},
    "relu": {"activation": "relu"},
}


@dataclass(frozen=True)
class Result:
    artifacts: Arrays
    error: float
    seconds: float


class Ablation:
    """One table, split into the rows of a job and new ones."""

    def __init__(self, examples: Examples) -> None:
        order = np.random.default_rng(0).permutation(len(examples.inputs))
        seen, new = np.split(order, [len(order) * 3 // 4])
        targets = replace(examples.targets, values=examples.targets.values[seen])
        job = replace(examples, inputs=examples.inputs.take(seen), targets=targets)
        self._schema = examples.schema
        self._new_inputs, self._truth = examples.inputs.take(new), examples.targets.values[new]

        profile = profile_of(JobSpec(dataset="", target="y"), job, SECONDS, SLOTS)
        first = auto_initial_configs(profile, parse_space(auto_entries(profile)))[0]([])
        self.recipe: dict[str, Any] = DEFAULTS | first
        scheme = Scheme(auto_folds(profile), holdout=0.1 * (len(seen) >= MIN_ROWS_FOR_HOLDOUT))
        splits = make_splits(targets, np.arange(len(seen)), scheme, seed=0)
        metric = Metric("rmse" if targets.task == "regression" else "log_loss")
        self._device = prepare_device(threads=1)
        self._problem = Problem(
            job.inputs, targets, splits, metric, 0, best_precision(self._device)
        )

    def train(self, change: dict[str, Any], start: Result | None = None) -> Result:
        problem, config = self._problem, TrainConfig(**self.recipe | change)
        began = time.process_time()
        trainer = Trainer(
            ProblemCache(problem, self._device), config, refit_from=start and start.artifacts
        )
        for _ in trainer.run():
            pass
        artifacts = trainer.result().artifacts
        seconds = time.process_time() - began + (start.seconds if start else 0)
        model = NetworkPredictor(self._schema, config, artifacts, {})
        error = problem.metric.score(self._truth, model.predict(self._new_inputs))
        return Result(artifacts, error, seconds)


def read(file: Path, target: str) -> Examples:
    with tempfile.TemporaryDirectory() as folder:
        parquet = Path(folder) / "table.parquet"
        info = ingest(file, parquet, ReadOptions())
        return load_examples(
            parquet, info, target=target, task=None, overrides={}, group=None, time=None
        )


def variants(ablations: list[Ablation], bases: list[Result]) -> Iterator[tuple[str, list[Result]]]:
    for name, change in CHANGES.items():
        yield name, [ablation.train(change) for ablation in ablations]
    decays = [{"weight_decay": 10 * ablation.recipe["weight_decay"]} for ablation in ablations]
    yield "ten times the decay", [s.train(d) for s, d in zip(ablations, decays, strict=True)]
    yield "twice the epochs", [s.train({"epochs": 2 * s.recipe["epochs"]}) for s in ablations]
    yield "a refit", [s.train({}, base) for s, base in zip(ablations, bases, strict=True)]


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", action="append", default=[], metavar="NAME=TARGET")
    arguments = parser.parse_args()
    targets = TARGETS | dict(each.split("=", 1) for each in arguments.table)
    files = {name: file for name in targets for file in arguments.folder.glob(f"{name}.csv*")}
    if not files:
        parser.error(f"{arguments.folder} has none of {', '.join(targets)}.")

    ablations = [Ablation(read(file, targets[name])) for name, file in files.items()]
    bases = [ablation.train({}) for ablation in ablations]
    print_row("Change", *files, "Mean", "Time")
    print_row("---", *["--:"] * (len(files) + 2))
    seconds = sum(base.seconds for base in bases)
    print_row("the recipe's error", *(f"{b.error:,.5g}" for b in bases), "", f"{seconds:.1f} s")
    for name, results in variants(ablations, bases):
        ratios = np.array([r.error / b.error for r, b in zip(results, bases, strict=True)])
        changes = 100 * (np.append(ratios, np.exp(np.log(ratios).mean())) - 1)
        share = sum(result.seconds for result in results) / seconds
        print_row(name, *(f"{change:+.1f}" for change in changes), f"x{share:.2f}")


if __name__ == "__main__":
    main()
