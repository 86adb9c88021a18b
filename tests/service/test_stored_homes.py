"""What each release stored must open in every later one. Add a home whenever a format changes."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise.service.cli.home_commands import predict, report
from foldwise.service.config import LOCAL_USER, Settings
from foldwise.service.datasets.service import Datasets
from foldwise.service.jobs.planning.plan import job_examples, job_splits
from foldwise.service.jobs.service import _request_digest
from foldwise.service.schemas.requests import JobSpec
from foldwise.service.store.store import Store
from foldwise.trainers.data.npz import load_arrays
from foldwise.trainers.inference.saved_model import SavedModel

HOMES = sorted(Path(__file__).with_name("stored").glob("home-*.zip"))


@pytest.mark.parametrize("archive", HOMES, ids=lambda archive: archive.stem)
def test_home_of_an_earlier_release_opens_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    settings = Settings(tmp_path)
    store = Store(settings)
    job = store.job(store.job_page(LOCAL_USER, None, 10).items[0].id)

    predictions = b"".join(predict(settings, job.id, tmp_path / "rows.csv", {}))

    assert_frame_equal(
        pl.read_csv(predictions), pl.read_csv(tmp_path / "predictions.csv"), abs_tol=1e-5
    )
    assert b"On new rows" in report(settings, job.id)
    # An extension deals the folds again, and its new trials must meet the old on the same rows.
    table = Datasets(settings, store, LOCAL_USER).table(job.dataset)
    spec = JobSpec.model_validate(job.spec)
    examples = job_examples(spec, table)
    splits = job_splits(spec, examples)
    assert examples.schema == SavedModel.load(settings.model_folder(job.id)).schema
    assert (
        splits.folds[0].test.tolist()
        == load_arrays(settings.job_folder(job.id) / "folds.npz")["test/0"].tolist()
    )


def test_a_request_keeps_the_digest_that_0_2_0_stored_with_its_idempotency_key():
    spec = JobSpec(dataset="d", target="y", search={"time": 6})

    assert _request_digest(spec).startswith("0794d17d3ea4792cfb25fe84ba5a886c")
