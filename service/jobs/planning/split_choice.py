"""`validation.split: auto`: a split by time or group, where a random one is too optimistic."""

from collections.abc import Iterator
from dataclasses import replace

from foldwise.trainers.data.types import Rows

from ...datasets.ingest import Table
from ...datasets.load import Examples
from ...datasets.split_columns import find_split_columns, is_panel
from ...schemas.requests import JobSpec, Validation
from .split_evidence import SplitEvidence

# In fewer rows, no difference between two splits can be told from chance.
MIN_ROWS = 30
MAX_TIME_COLUMNS, MAX_ENTITY_COLUMNS = 2, 3


def stricter_splits(
    spec: JobSpec, table: Table, examples: Examples, copies: Rows
) -> Iterator[Validation]:
    """The splits that are clearly harder than a random one, best first and tested lazily."""
    asked = spec.validation
    if asked.split == "random" or asked.time or asked.group or len(examples.inputs) < MIN_ROWS:
        return
    times, entities = find_split_columns(table, examples, spec.columns)
    times, evidence = times[:MAX_TIME_COLUMNS], SplitEvidence(examples, copies)
    for time in times:
        if evidence.later_rows_are_harder(time):
            yield asked.model_copy(update={"time": time.name})
    for entity in entities[:MAX_ENTITY_COLUMNS]:
        # In a panel the same stores come back week after week, so new rows differ in their week.
        panel_times = [time for time in times if is_panel(time, entity, one_row_each=False)]
        is_key = any(is_panel(time, entity) for time in panel_times)
        if evidence.new_groups_are_harder(replace(entity, looks_like="id") if is_key else entity):
            for time in panel_times:
                yield asked.model_copy(update={"time": time.name})
            yield asked.model_copy(update={"group": entity.name})
