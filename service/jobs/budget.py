"""A job's budget: how many trials it will run, and what an extension adds."""

from itertools import islice

from foldwise.search_spaces.space import MAX_GRID_POINTS, Space

from ..errors import Conflict, Invalid
from ..schemas.requests import Extension, Search
from ..schemas.responses import Progress
from ..schemas.validation import parse


def planned_trials(search: Search, space: Space) -> int | None:
    """None if only the time limits them."""
    if space.continuous:
        return search.trials
    # Counting no further than needed, since listing a large space takes a while.
    count = sum(1 for _ in islice(space.grid(), search.trials or MAX_GRID_POINTS + 1))
    return count if count <= MAX_GRID_POINTS else None


def extended(search: Search, progress: Progress, extension: Extension) -> Search:
    if extension.trials is None and extension.time is None:
        raise Invalid("trials or time is required: how many more trials, or seconds.")
    budget = {
        "trials": extension.trials and progress.finished + extension.trials,
        "time": extension.time and progress.seconds + extension.time,
    }
    return parse(Search, search.model_dump() | budget)


def require_untried(job: str, space: Space, progress: Progress) -> None:
    if space.size() == progress.finished:
        raise Conflict(
            f"Job {job} has tried all {progress.finished} configuration(s) of its space. Submit a "
            "wider one."
        )
