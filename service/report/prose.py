"""A result in plain words, and what to do about it."""

from collections.abc import Iterator

from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Result
from .analysis import SearchAnalysis
from .formatting import METHODS, number, split_text

MEANINGS = {
    "log_loss": "Log loss measures the probability given to the truth; lower is better.",
    "accuracy": "Accuracy is the share of rows predicted rightly.",
    "auroc": "AUROC is the chance that a positive row ranks above a negative one; 0.5 is guessing.",
    "tpr_at_ppv": "This is the share of positive rows found at the precision that you asked for.",
    "rmse": "RMSE is a typical error in the target's units, with large ones counting more.",
    "mae": "MAE is the mean size of an error, in the target's units.",
    "r2": "R2 is the share of the target's variance that the model explains.",
}
BASELINES = {"constant": "a constant guess", "linear": "a linear model", "trees": "boosted trees"}
REMEDIES = {
    "leak": "If {column} is not known when you need a prediction, drop it and search again.",
    "precision_missed": "Ask for a higher precision than you need, or gather more rows.",
    "rare_class": "Gather more rows of the rare classes, or merge them.",
    "edge_of_range": "Widen the ranges whose best value lies at an end.",
}
FEW_ROWS_MARGIN = 0.1


def verdicts(result: Result, spec: JobSpec) -> dict[str, str]:
    """How the model stands to each baseline, given its interval."""
    estimate, sign = result.estimate, metric_of(spec.metric).sign
    return {
        name: "about the same as"
        if estimate.low <= baseline.value <= estimate.high
        else "better than"
        if sign * estimate.value < sign * baseline.value
        else "worse than"
        for name, baseline in (result.baselines or {}).items()
    }


def answer(result: Result, spec: JobSpec) -> Iterator[str]:
    estimate = result.estimate
    yield (
        f"With 95% confidence it lies between {number(estimate.low)} and {number(estimate.high)}. "
        f"It was measured {METHODS[estimate.method]}."
    )
    yield split_text(spec.model_dump(include={"validation"}))
    yield MEANINGS[result.metric]
    if baselines := result.baselines:
        *others, last = (
            f"{verdict} {BASELINES[name]} ({number(baselines[name].value)})"
            for name, verdict in verdicts(result, spec).items()
        )
        yield f"The model is {', '.join(others)}, and {last}."
    if (threshold := result.threshold) and threshold.ppv is not None:
        yield (
            f"It predicts {threshold.label} from a probability of {number(threshold.value)}, "
            f"which gave a precision of {number(threshold.ppv)}."
        )


def advice(result: Result, spec: JobSpec, study: SearchAnalysis) -> Iterator[str]:
    warned = (
        REMEDIES[w.code].format(column=w.column) for w in result.warnings if w.code in REMEDIES
    )
    yield from dict.fromkeys(warned)
    standing, estimate = verdicts(result, spec), result.estimate
    if standing.get("constant", "better than") != "better than":
        yield "The columns say little about the target. New ones will help more than tuning."
    elif rivals := [BASELINES[name] for name in standing if standing[name] != "better than"]:
        yield f"Consider {' or '.join(rivals)} instead: the network is not clearly better."
    if result.best.id > 0.75 * max(trial.id for trial in study.scored):
        yield "The best trial came late, so extending the search may still pay."
    elif spec.preset == "auto":
        yield "The best trial came early. A job with much more time would try larger networks."
    if spec.preset != "auto":
        yield "Try the auto preset, which usually does better in the same time."
    if estimate.of == "later_rows":
        yield "The error grows with the distance from the last date, so train again as rows arrive."
    elif estimate.high - estimate.low > 2 * FEW_ROWS_MARGIN * abs(estimate.value):
        more = "groups" if estimate.of == "new_groups" else "rows"
        yield f"The interval is wide. Four times the {more} would halve it."
    yield "Check the hard examples for wrong labels."
