"""Iterating over MLflow's paginated searches."""

from collections.abc import Callable, Iterator
from typing import Any


def all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    page = search(*arguments, **options)
    yield from page
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        yield from page
