"""Words and figures that the terminal and the pages share."""

from typing import Any

FILE_FORMATS = "CSV, TSV, gzip, Parquet, xlsx, JSON Lines, .npz, or a zip of images."
PARQUET = "application/vnd.apache.parquet"
METHODS = {
    "holdout": "on rows held out from the whole search",
    "nested": "on each fold's test rows, with the choice made inside the fold",
    "fixed_test": "on the test rows",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4g}"


def metric_name(spec: dict[str, Any]) -> str:
    return spec["metric"] if isinstance(spec["metric"], str) else next(iter(spec["metric"]))


def target_name(spec: dict[str, Any]) -> str:
    return spec["target"] if isinstance(spec["target"], str) else ", ".join(spec["target"])


def setting_text(value: Any) -> str:
    return number(value) if isinstance(value, float) else "null" if value is None else str(value)
