"""The rows that the best trial gets most wrong when it has not trained on them."""

import json
from pathlib import Path

import numpy as np

from foldwise.trainers.data.npz import Arrays, load_arrays
from foldwise.trainers.data.types import Rows
from foldwise.trainers.evaluation.magnitudes import safe_scale
from foldwise.trainers.evaluation.metrics import MIN_PROBABILITY, predicted_classes
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.trial_result import Predictions, pool_test_predictions

from ..schemas.responses import HardExample, HardExamplePage

FILE = "hard_examples.npz"


def save_hard_examples(
    folder: Path,
    problem: Problem,
    predictions: Predictions,
    threshold: float | None,
    source_rows: Rows,
    files: list[str],
) -> None:
    tested = pool_test_predictions(problem, predictions)
    rows = np.concatenate([tested.rows, problem.splits.holdout])
    predicted = np.concatenate([tested.predicted, predictions.holdout])
    truth = problem.targets.values[rows]
    if problem.targets.classes:
        chance = predicted[np.arange(len(rows)), truth].astype(np.float64)
        loss = -np.log(np.maximum(chance, MIN_PROBABILITY))
        predicted = predicted_classes(predicted, threshold)
    else:
        # The scale is 1 unless the targets are so large that their squares would overflow.
        loss = np.square((truth - predicted) / safe_scale(truth)).mean(axis=1)
    columns = {"row": source_rows[rows] + 1, "target": truth, "prediction": predicted, "loss": loss}
    if files:
        columns["path"] = np.array(files)[source_rows[rows]]
    np.savez(folder / FILE, allow_pickle=False, **columns)


def saved_labels(folder: Path) -> list[object]:
    return json.loads((folder / "model" / "model.json").read_bytes())["schema"]["labels"]


def hard_example_page(folder: Path, start: int, limit: int) -> HardExamplePage:
    saved: Arrays = load_arrays(folder / FILE)
    labels = saved_labels(folder)
    page = np.argsort(-saved["loss"], kind="stable")[start : start + limit]

    def shown(values: np.ndarray) -> object:
        return labels[values] if labels else values.squeeze().tolist()

    items = [
        HardExample(
            row=saved["row"][i],
            file=saved["path"][i] if "path" in saved else None,
            target=shown(saved["target"][i]),
            prediction=shown(saved["prediction"][i]),
            loss=saved["loss"][i],
        )
        for i in page
    ]
    end = start + limit
    return HardExamplePage(items=items, next=str(end) if end < len(saved["row"]) else None)
