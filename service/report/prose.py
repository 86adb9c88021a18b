"""A result in plain words, and what to do about it."""

from collections.abc import Iterator

from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Result
from .analysis import SearchAnalysis
from .baselines import compare_with_baselines
from .formatting import METHODS, ensemble_text, number, split_text

METRIC_DESCRIPTIONS = {
    "log_loss": "Log loss measures the probability given to the truth; lower is better.",
    "accuracy": "Accuracy is the share of rows predicted correctly.",
    "auroc": "AUROC is the chance that a positive row ranks above a negative one; 0.5 is guessing.",
    "tpr_at_ppv": "This is the share of positive rows found at the precision that you asked for.",
    "rmse": "RMSE is a typical error in the target's units, with large ones counting more.",
    "mae": "MAE is the mean size of an error, in the target's units.",
    "r2": "R2 is the share of the target's variance that the model explains.",
}
REMEDIES = {
    "leak": "If {column} is not known when you need a prediction, drop it and search again.",
    "precision_missed": "Ask for a higher precision than you need, or gather more rows.",
    "rare_class": "Gather more rows of the rare classes, or merge them.",
    "pretrained_model": "Use a pretrained model for the photos in {column}, as the warning says.",
    "edge_of_range": "Widen the ranges whose best value lies at an end.",
}
WIDE_INTERVAL = 0.2  # as a fraction of the estimate


def summary(result: Result, spec: JobSpec) -> Iterator[str]:
    estimate = result.estimate
    yield (
        f"With 95% confidence it lies between {number(estimate.low)} and {number(estimate.high)}. "
        f"It was measured {METHODS[estimate.method]}."
    )
    yield split_text(spec.model_dump(include={"validation"}))
    yield METRIC_DESCRIPTIONS[result.metric]
    if baselines := compare_with_baselines(estimate, result.baselines, metric_of(spec.metric).sign):
        *others, last = (f"{b.verdict} {b.name} ({number(b.score)})" for b in baselines.values())
        yield f"The model is {', '.join(others)}, and {last}."
    if len(result.ensemble) > 1:
        yield f"{ensemble_text([each.model_dump() for each in result.ensemble])}."
    if (threshold := result.threshold) and threshold.ppv is not None:
        yield (
            f"It predicts {threshold.label} from a probability of {number(threshold.value)}, "
            f"which gave a precision of {number(threshold.ppv)}."
        )


def advice(result: Result, spec: JobSpec, analysis: SearchAnalysis) -> Iterator[str]:
    warned = (
        REMEDIES[w.code].format(column=w.column) for w in result.warnings if w.code in REMEDIES
    )
    yield from dict.fromkeys(warned)
    estimate = result.estimate
    baselines = compare_with_baselines(estimate, result.baselines, analysis.objective.sign)
    unbeaten = {key: b.name for key, b in baselines.items() if b.verdict != "better than"}
    if "constant" in unbeaten:
        yield "The columns say little about the target. New ones will help more than tuning."
    elif unbeaten:
        yield f"Consider {' or '.join(unbeaten.values())} instead: the model is not clearly better."
    if analysis.best.id > 0.75 * max(trial.id for trial in analysis.scored):
        yield "The best trial came late, so extending the search may still pay."
    elif spec.preset == "auto":
        yield "The best trial came early. A job with much more time would try larger models."
    if spec.preset != "auto":
        yield "Try the auto preset, which usually does better in the same time."
    if estimate.of == "later_rows":
        yield "The error grows with the distance from the last date, so train again as rows arrive."
    elif estimate.high - estimate.low > WIDE_INTERVAL * abs(estimate.value):
        more = "groups" if estimate.of == "new_groups" else "rows"
        yield f"The interval is wide. Four times the {more} would halve it."
    yield "Check the hard examples for wrong labels."
