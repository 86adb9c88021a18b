"""Pictures of the delivered model, on the rows of its estimate."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldwise.trainers.evaluation.metrics import predicted_classes

from ..evaluation.estimate import HeldOutPredictions
from .charts import BLUE, Chart, axis, diagonal, label, line, points, ticks

MAX_CLASSES, MAX_POINTS, MAX_TARGETS = 30, 1_500, 4
CALIBRATION_BINS, ROWS_PER_BIN = 10, 20


def of_classes(evidence: HeldOutPredictions, labels: Sequence[object]) -> Iterator[Chart]:
    called = predicted_classes(evidence.predicted, evidence.thresholds)
    yield _confusion(evidence.truth, called, labels)
    yield _calibration(evidence, labels)


def of_numbers(evidence: HeldOutPredictions, targets: Sequence[str]) -> Iterator[Chart]:
    rows = np.random.default_rng(0).permutation(len(evidence.truth))[:MAX_POINTS]
    for column, target in enumerate(targets[:MAX_TARGETS]):
        truth, predicted = evidence.truth[rows, column], evidence.predicted[rows, column]
        ends, across = (
            [float(predicted.min()), float(predicted.max())],
            axis(f"predicted {label(target)}"),
        )
        yield Chart(
            "Actual against predicted",
            "Rows on the dotted line are predicted exactly.",
            [points(predicted.tolist(), truth.tolist(), size=4), diagonal(*ends)],
            {"xaxis": across, "yaxis": axis("actual")},
        )
        yield Chart(
            "Residuals",
            "A slope or a curve here is a pattern that the model has missed.",
            [points(predicted.tolist(), (truth - predicted).tolist(), size=4)],
            {"xaxis": across, "yaxis": axis("actual less predicted", zeroline=True)},
        )


def _confusion(truth: np.ndarray, called: np.ndarray, labels: Sequence[object]) -> Chart:
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (truth, called), 1)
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


def _calibration(evidence: HeldOutPredictions, labels: Sequence[object]) -> Chart:
    predicted, truth = evidence.predicted, evidence.truth
    if len(labels) == 2:
        chance, happened, subject = (
            predicted[:, 1],
            truth == 1,
            f"probability of {label(labels[1])}",
        )
    else:
        chance, happened = predicted.max(axis=1), predicted.argmax(axis=1) == truth
        subject = "probability of the predicted class"
    bins = np.array_split(
        np.argsort(chance), max(1, min(CALIBRATION_BINS, len(truth) // ROWS_PER_BIN))
    )
    x, y = ([float(values[rows].mean()) for rows in bins] for values in (chance, happened))
    layout = {
        "xaxis": axis(subject, range=[-0.02, 1.02]),
        "yaxis": axis("share of rows where it was so", range=[-0.02, 1.02]),
    }
    caption = "On the dotted line, the probabilities mean what they say."
    return Chart("Calibration", caption, [diagonal(0, 1), line(x, y, mode="lines+markers")], layout)
