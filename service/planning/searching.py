"""Settling a job's `space` and `search` blocks."""

from typing import Any

from foldwise.search_spaces.auto import Situation
from foldwise.search_spaces.distributions import Choice
from foldwise.search_spaces.parsing import parse_space, shown
from foldwise.search_spaces.presets import Preset, preset_entries
from foldwise.search_spaces.settings import SETTINGS
from foldwise.search_spaces.space import MOST_GRID_POINTS, Space

from ..errors import Invalid
from ..notices import Notice
from ..spec import Search

# With neither trials nor time, a space up to this size is searched whole.
MOST_CONFIGS_UNASKED = 100
GRID_POSITIONS = (1 / 6, 1 / 2, 5 / 6)
# What happens where these settings are ignored. Asking for just that deserves no warning.
_IN_EFFECT = {"batch_size": "full", "loss": "squared_error"}


def usual_seconds(rows: int) -> float:
    """A minute for a small table, rising to ten from 500,000 rows."""
    return float(min(600, max(60, round(rows * 0.0012))))


def resolve_space(
    preset: Preset, given: dict[str, Any], situation: Situation, search: Search
) -> Space:
    entries = preset_entries(preset, situation) | given
    if of_another_task := _of_another_task(given, situation):
        parse_space(entries)  # an entry that is ignored must still make sense
        entries = {name: entries[name] for name in entries if name not in of_another_task}
    space = parse_space(entries)
    if search.algorithm != "grid":
        return space
    for name, distribution in space.searched.items():
        if name in given and name in space.continuous:
            raise Invalid(
                f"space.{name}={shown(given[name])} is continuous, so a grid cannot list it. "
                "Give a list of values, or set search.algorithm to random or tpe."
            )
        if name not in given and not isinstance(distribution, Choice):
            # The preset's ranges are ours, so we choose their points.
            entries[name] = [distribution.at(position) for position in GRID_POSITIONS]
    return parse_space(entries)


def resolve_budget(search: Search, size: int | None, is_auto: bool, rows: int) -> Search:
    is_unlimited = search.trials is None and search.time is None
    if search.algorithm == "grid" and size is None and not is_auto:
        raise Invalid(
            f"space has more than {MOST_GRID_POINTS:,} configurations, the limit for a grid. "
            "List fewer values, or set search.algorithm to random or tpe."
        )
    is_listed = size is not None and (search.algorithm == "grid" or size <= MOST_CONFIGS_UNASKED)
    if is_unlimited and (is_auto or not is_listed):
        return search.model_copy(update={"time": usual_seconds(rows)})
    return search


def planned_trials(search: Search, size: int | None) -> int | None:
    return min(filter(None, (search.trials, size)), default=None)


def space_notices(
    space: Space, given: dict[str, Any], situation: Situation, search: Search, size: int | None
) -> list[Notice]:
    ignored = {
        name: need.text
        for name in given
        if (need := SETTINGS[name].need) and not space.is_ever_used(name)
    } | _of_another_task(given, situation)
    notices = [
        Notice(
            code="ignored_setting",
            message=f"space.{name} is ignored: it has an effect only when {condition}.",
        )
        for name, condition in ignored.items()
        if given[name] not in (SETTINGS[name].default, _IN_EFFECT.get(name, ...))
    ]
    if search.algorithm == "grid" and search.trials and size and search.trials < size:
        message = (
            f"search.trials={search.trials} covers only the start of a grid of {size:,}. "
            "Random search spreads the same trials over all of it."
        )
        notices.append(Notice(code="partial_grid", message=message))
    return notices


def _of_another_task(given: dict[str, Any], situation: Situation) -> dict[str, str]:
    """The given settings that this task has no use for, each with when it would have."""
    if situation.is_regression:
        names, condition = ["loss"], "the target is a class"
    else:
        names, condition = ["target_encoding", "target_bins"], "the task is regression"
    return {name: condition for name in names if name in given}
