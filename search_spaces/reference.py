"""Writes docs/hyperparameters.md from the learners' declarations."""

import json

from foldwise.trainers.hyperparameter import Hyperparameter
from foldwise.trainers.learners.registry import GROUPS, MODEL

_INTRODUCTION = """\
# Hyperparameters

Any of these can be fixed or searched in a [job's](jobs.md#spaces) `space`, as in
`space: {layers: 3, learning_rate: {log_uniform: [0.0001, 0.01]}}`. Those that you leave out take
the defaults below, which make up the `plain` preset. A hyperparameter is sampled only in trials to
which it applies; one that never applies is ignored, with a warning. A *fold model* is the model
that a trial trains on one cross-validation fold. [Techniques](techniques.md) explains the methods,
and `GET /v1/hyperparameters` gives the same list.

The last two sections are for [LightGBM](#lightgbm) and [the linear model](#the-linear-model), and
all the others for neural networks. [Models](models.md#names-that-families-share) says how to set a
name that several of them have.

This page is written by `python -m foldwise.search_spaces.reference > docs/hyperparameters.md`.
"""
_HEADER = "| Name | Default | Values | Meaning | Applies when |\n|---|---|---|---|---|\n"


def page() -> str:
    tables = (
        f"\n## {title}\n\n{_HEADER}{''.join(map(_row, group))}" for title, group in GROUPS.items()
    )
    return _INTRODUCTION + "".join(tables)


def _row(parameter: Hyperparameter) -> str:
    parameter = MODEL if parameter.name == MODEL.name else parameter
    default = json.dumps(parameter.default).strip('"')
    meaning = f"{parameter.meaning} {parameter.reason}".strip()
    condition = parameter.condition.text if parameter.condition else ""
    return f"| `{parameter.name}` | `{default}` | {parameter.allowed} | {meaning} | {condition} |\n"


if __name__ == "__main__":
    print(page(), end="")
