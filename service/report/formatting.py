"""Wording and number formats shared by the command line and the HTML pages."""

import json
from typing import Any, Literal

from ..datasets.columns.name_hints import entity_noun

FILE_FORMATS = "CSV, TSV, gzip, Parquet, xlsx, JSON Lines, .npz, or a zip of images."
PARQUET = "application/vnd.apache.parquet"
METHODS = {
    "holdout": "on rows held out from the whole search",
    "nested": "on each fold's test rows, with the choice made inside the fold",
    "fixed_test": "on the test rows",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value:.4g}"


def metric_name(spec: dict[str, Any]) -> str:
    """Or the first objective, in a job without a dataset."""
    if "metric" not in spec:
        return next(iter(spec["objectives"]))
    return spec["metric"] if isinstance(spec["metric"], str) else next(iter(spec["metric"]))


def target_name(spec: dict[str, Any]) -> str:
    """Or the objectives, in a job without a dataset."""
    if "target" not in spec:
        return ", ".join(spec["objectives"])
    return spec["target"] if isinstance(spec["target"], str) else ", ".join(spec["target"])


def population(spec: dict[str, Any]) -> Literal["new_rows", "later_rows", "new_groups"]:
    """What a resolved job's estimate describes."""
    time, group = (spec["validation"].get(field) for field in ("time", "group"))
    return "later_rows" if time else "new_groups" if group else "new_rows"


def population_text(spec: dict[str, Any]) -> str:
    """The population in words, as in "the expected error on new rows" of a headline."""
    if group := spec["validation"]["group"]:
        return f"new {entity_noun(group) or 'group'}s"
    return "later dates" if spec["validation"]["time"] else "new rows"


def split_text(spec: dict[str, Any]) -> str:
    """How the rows were split, and the job field that changes it."""
    validation, field = spec["validation"], "use validation: {split: random}"
    if time := validation["time"]:
        return f"Rows were split in order of {time!r}. For more rows of the same period, {field}."
    if group := validation["group"]:
        return f"Rows were split by {group!r}. For more rows of the same ones, {field}."
    has_test_folder = validation["holdout"] == "test_folder"
    how = "The test folder was held out" if has_test_folder else "Rows were split at random"
    return f"{how}. For later dates or new groups, set validation.time or validation.group."


def ensemble_text(ensemble: list[dict[str, Any]]) -> str:
    """Names each trial's family only if they differ."""
    is_mixed = len({each.get("model") for each in ensemble}) > 1
    trials = (f"{e['trial']} ({e['model']})" if is_mixed else str(e["trial"]) for e in ensemble)
    return f"The model is an ensemble of trials {', '.join(trials)}"


def value_text(value: Any) -> str:
    return number(value) if isinstance(value, float) else "null" if value is None else str(value)


def exact_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def error_gist(error: str) -> str:
    """Its first line, which gives the cause, and its last, which is a traceback's exception."""
    first, *rest = error.strip().splitlines() or [""]
    return " ".join([first, *rest[-1:]])


def values_text(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in values.items())
