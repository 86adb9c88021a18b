"""Charts of the model's held-out predictions."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldwise.trainers.evaluation.metrics import predicted_classes

from ..evaluation.estimate import HeldOutPredictions
from .charts import BLUE, Chart, axis, diagonal, label, line, points, ticks

MAX_CLASSES, MAX_POINTS, MAX_TARGETS = 30, 1_500, 4
CALIBRATION_BINS, ROWS_PER_BIN = 10, 20


def classification_charts(
    held_out: HeldOutPredictions, labels: Sequence[object]
) -> Iterator[Chart]:
    classes = predicted_classes(held_out.predicted, held_out.thresholds)
    yield _confusion(held_out.truth, classes, labels)
    yield _calibration(held_out, labels)


def regression_charts(held_out: HeldOutPredictions, targets: Sequence[str]) -> Iterator[Chart]:
    rows = np.random.default_rng(0).permutation(len(held_out.truth))[:MAX_POINTS]
    for column, target in enumerate(targets[:MAX_TARGETS]):
        truth, predicted = held_out.truth[rows, column], held_out.predicted[rows, column]
        ends = [float(predicted.min()), float(predicted.max())]
        x_axis = axis(f"predicted {label(target)}")
        yield Chart(
            "Actual against predicted",
            "Rows on the dotted line are predicted exactly.",
            [points(predicted.tolist(), truth.tolist(), size=4), diagonal(*ends)],
            {"xaxis": x_axis, "yaxis": axis("actual")},
        )
        yield Chart(
            "Residuals",
            "A slope or a curve here is a pattern that the model has missed.",
            [points(predicted.tolist(), (truth - predicted).tolist(), size=4)],
            {"xaxis": x_axis, "yaxis": axis("actual minus predicted", zeroline=True)},
        )


def _confusion(truth: np.ndarray, classes: np.ndarray, labels: Sequence[object]) -> Chart:
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (truth, classes), 1)
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CLASSES])
    shown, names = counts[np.ix_(kept, kept)], [label(labels[position]) for position in kept]
    cells = {
        "type": "heatmap",
        "z": (shown / np.maximum(1, counts.sum(axis=1))[kept, None]).tolist(),
        "text": shown.tolist(),
        "texttemplate": "%{text}" if len(kept) <= 12 else "",
        "hovertemplate": "%{text} rows<extra></extra>",
        "colorscale": [[0, "#ffffff"], [0.05, "#dbe6f2"], [1, BLUE]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
    }
    layout = {
        "xaxis": ticks(names, title="predicted"),
        "yaxis": ticks(names, title="actual", autorange="reversed"),
    }
    part = f", for the {len(kept)} commonest classes" if len(kept) < len(labels) else ""
    return Chart("Confusion matrix", f"Rows by actual and predicted class{part}.", [cells], layout)


def _calibration(held_out: HeldOutPredictions, labels: Sequence[object]) -> Chart:
    predicted, truth = held_out.predicted, held_out.truth
    if len(labels) == 2:
        probability, observed = predicted[:, 1], truth == 1
        subject = f"probability of {label(labels[1])}"
    else:
        probability, observed = predicted.max(axis=1), predicted.argmax(axis=1) == truth
        subject = "probability of the predicted class"
    bins = np.array_split(
        np.argsort(probability), max(1, min(CALIBRATION_BINS, len(truth) // ROWS_PER_BIN))
    )
    x, y = ([float(values[rows].mean()) for rows in bins] for values in (probability, observed))
    layout = {
        "xaxis": axis(subject, range=[-0.02, 1.02]),
        "yaxis": axis("observed frequency", range=[-0.02, 1.02]),
    }
    caption = "On the dotted line, the probabilities match the observed frequencies."
    return Chart("Calibration", caption, [diagonal(0, 1), line(x, y, mode="lines+markers")], layout)
