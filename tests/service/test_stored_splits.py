"""Jobs of 0.2.0, whose specs have no `split` and whose estimates have no `of`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import store_sales

from foldwise.service.config import LOCAL_USER, Settings
from foldwise.service.datasets.ingest import Table, ingest
from foldwise.service.datasets.readers.options import ReadOptions
from foldwise.service.jobs.planning.plan import job_examples
from foldwise.service.runner.stored_folds import FOLDS_FILE, load_folds
from foldwise.service.schemas.requests import JobSpec
from foldwise.service.store.rows import StoredJob
from foldwise.service.store.store import Store


@pytest.mark.parametrize(
    ("field", "of"), [("time", "later_rows"), ("group", "new_groups"), ("folds", "new_rows")]
)
def test_stored_estimate_says_what_it_describes(field, of, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "home-0.1.0.zip", tmp_path)
    store = Store(Settings(tmp_path))
    row = store.job(store.job_page(LOCAL_USER, None, 1).items[0].id).model_dump()
    del row["result"]["estimate"]["of"]
    row["spec"]["validation"][field] = 5

    assert StoredJob(**row).result["estimate"]["of"] == of


def test_stored_split_by_time_keeps_its_equal_blocks_and_sets_undated_rows_aside(tmp_path):
    frame = store_sales(weeks=51)
    frame = frame.with_columns(frame["date"].scatter(range(50, 1020, 51), None))
    frame.write_csv(tmp_path / "t.csv")
    table = Table(tmp_path / "t", ingest(tmp_path / "t.csv", tmp_path / "t", ReadOptions()))
    spec = JobSpec(dataset="d", target="y", validation={"time": "date", "folds": 3, "holdout": 0})
    blocks = [np.flatnonzero(np.arange(1000) % 50 // 10 == block) for block in range(5)]
    parts = {f"validation/{i}": blocks[i + 1] for i in range(3)}
    parts |= {f"test/{i}": blocks[i + 2] for i in range(3)}
    rows = np.flatnonzero(frame["date"].is_not_null())
    np.savez(tmp_path / FOLDS_FILE, rows=rows, holdout=rows[:0], **parts)

    splits = load_folds(tmp_path, job_examples(spec, table, keeps_undated=False), spec.validation)

    assert [len(fold.train) for fold in splits.folds] == [200, 400, 600]
