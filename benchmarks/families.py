"""The delivered model's error with each choice of model families, against networks alone.

The error is log loss or RMSE, on a quarter of the table that the job never has. With --direct, it
compares one trial of LightGBM with `lightgbm.train` on the same folds instead.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from common import TABLES, error_on, hardware, split, upload_frame, warm_service

from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.inference.predictor import EnsemblePredictor
from foldwise.trainers.learners.registry import learner_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder that holds them")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--models", nargs="*", default=["mlp", "lightgbm", "mlp,lightgbm,linear"])
    parser.add_argument("--only", nargs="*", default=list(TABLES), choices=TABLES)
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--direct", action="store_true")
    options = parser.parse_args()
    print(hardware())
    if not options.direct:
        compare_families(options)
        return
    for name in options.only:
        problem = problem_of(options.tables, name)
        for label, run in (("foldwise", one_trial), ("direct", direct)):
            began = time.process_time()
            print(f"{name:19} {label:9} {run(problem):9.5g} {time.process_time() - began:6.2f} s")


def compare_families(options: argparse.Namespace) -> None:
    errors: dict[str, list[float]] = {models: [] for models in options.models}
    with warm_service() as service:
        for name in options.only:
            file, target, _ = TABLES[name]
            given, new = split(options.tables / file, options.seed)
            spec = {"dataset": upload_frame(service, given), "target": target, "preset": "auto"}
            for models, found in errors.items():
                began, search = time.perf_counter(), {"time": options.seconds}
                job = service.search(**spec, space={"model": models.split(",")}, search=search)
                took = time.perf_counter() - began
                found.append(error_on(service, job, new, target))
                # MLflow finishes before anything else is timed.
                result = service.tracked_result(job)
                latency = row_seconds(service.home / "jobs" / job / "model", new)
                shares = " ".join(f"{e['model']} {e['weight']:.2f}" for e in result["ensemble"])
                print(
                    f"{name:19} {models:20} {found[-1]:9.5g}  estimate "
                    f"{result['estimate']['value']:.5g}, {took:.1f} s, {len(service.trials(job))} "
                    f"trials, {1000 * latency:.1f} ms a row: {shares}",
                    flush=True,
                )
    first = errors[options.models[0]]
    for models, found in errors.items():
        ratio = statistics.geometric_mean(a / b for a, b in zip(found, first, strict=True))
        print(f"{models} against {options.models[0]}: {ratio:.3f}")


def row_seconds(folder: Path, rows: pd.DataFrame) -> float:
    """The median time from one raw row to its prediction."""
    model, times = EnsemblePredictor(folder), []
    for row in json.loads(rows[:21].to_json(orient="records")):
        began = time.perf_counter()
        model.predict(model.schema.inputs_from_rows([row]))
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def problem_of(tables: Path, name: str) -> Problem:
    file, target, task = TABLES[name]
    table = pd.read_csv(tables / file, na_values="?")
    column, numbers = table.pop(target), table.select_dtypes("number")
    codes = [pd.factorize(table[each])[0] for each in table if each not in numbers]
    categories = np.array(codes, np.int32).reshape(-1, len(table)).T
    inputs = Inputs(numbers.to_numpy(np.float32), categories, (False,) * len(codes))
    if task == "regression":
        targets, metric = Targets(task, column.to_numpy(float)[:, None], 0), "rmse"
    else:
        targets, metric = Targets(task, pd.factorize(column)[0], column.nunique()), "log_loss"
    splits = make_splits(targets, np.arange(len(table)), Scheme(folds=3), 0)
    return Problem(inputs, targets, splits, Metric(metric), seed=0)


def one_trial(problem: Problem) -> float:
    config = {"model": "lightgbm"}
    fit = learner_for(config).prepare(problem, 1)(config, np.inf, None, None)
    list(fit.run())
    return fit.result().test.mean


def direct(problem: Problem) -> float:
    inputs, targets, scores = problem.inputs, problem.targets, []
    x = np.c_[inputs.numbers, np.where(inputs.categories < 0, np.nan, inputs.categories)]
    y, categorical = targets.values.ravel(), list(range(inputs.numbers.shape[1], x.shape[1]))
    params = {"objective": targets.task, "num_class": targets.outputs, "verbosity": -1}
    for fold in problem.splits.folds:
        train = lightgbm.Dataset(x[fold.train], y[fold.train], categorical_feature=categorical)
        validation = train.create_valid(x[fold.validation], y[fold.validation])
        stop = [lightgbm.early_stopping(50, verbose=False)]
        booster = lightgbm.train(
            params | {"num_threads": 1}, train, 1000, [validation], callbacks=stop
        )
        predicted = booster.predict(x[fold.test], num_threads=1).reshape(len(fold.test), -1)
        if targets.task == "binary":
            predicted = np.c_[1 - predicted, predicted]
        scores.append(problem.metric.score(targets.values[fold.test], predicted))
    return statistics.fmean(scores)


if __name__ == "__main__":
    main()
