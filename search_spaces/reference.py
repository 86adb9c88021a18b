"""The manual's page of settings, written from their one definition."""

import json

from .hyperparameters import GROUPS, Hyperparameter

_INTRODUCTION = """\
# Hyperparameters

Each setting is an entry of a [job's](jobs.md#spaces) `space`, so each can be fixed or searched.
The defaults are the `plain` preset. A setting is drawn only where it applies; one that never
applies is ignored, with a warning. [Techniques](techniques.md) says more about what they do, and
`GET /v1/hyperparameters` gives the same list.

This page is written by `python -m foldwise.search_spaces.reference > docs/hyperparameters.md`.
"""
_HEADER = "| Setting | Default | Values | Meaning | Applies when |\n|---|---|---|---|---|\n"


def page() -> str:
    tables = (
        f"\n## {title}\n\n{_HEADER}{''.join(map(_row, settings))}"
        for title, settings in GROUPS.items()
    )
    return _INTRODUCTION + "".join(tables)


def _row(setting: Hyperparameter) -> str:
    default = json.dumps(setting.default).strip('"')
    meaning = f"{setting.meaning} {setting.reason}".strip()
    condition = setting.need.text if setting.need else ""
    return f"| `{setting.name}` | `{default}` | {setting.allowed} | {meaning} | {condition} |\n"


if __name__ == "__main__":
    print(page(), end="")
