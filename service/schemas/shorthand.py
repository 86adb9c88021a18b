"""The shorthand `time=60` for `search={"time": 60}`."""

from typing import Any

SEARCH_FIELDS = ("algorithm", "time", "trials", "seed")


def with_search(fields: dict[str, Any]) -> dict[str, Any]:
    """Move `SEARCH_FIELDS` into `search`, overriding its values. None means not given."""
    job = {name: value for name, value in fields.items() if name not in SEARCH_FIELDS}
    given = {name: fields[name] for name in SEARCH_FIELDS if fields.get(name) is not None}
    search = job.get("search") or {}
    # Anything but a mapping is left for `JobSpec` to reject.
    return job | {"search": search | given} if isinstance(search, dict) else job
