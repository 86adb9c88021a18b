import pytest

from foldwise.service.datasets.ingest import ingest
from foldwise.service.datasets.readers.options import ReadOptions
from foldwise.service.jobs.planning.plan import Table, job_examples, job_splits, make_plan
from foldwise.service.resources.cluster import Cluster, ResourceSpec
from foldwise.service.schemas.requests import JobSpec


@pytest.fixture
def plan(tmp_path):
    """The plan for a frame or a file's bytes, with the splits that its job would use."""

    def make(frame, **fields):
        content = frame if isinstance(frame, bytes) else frame.write_csv().encode()
        (tmp_path / "t.csv").write_bytes(content)
        table = Table(
            tmp_path / "t.parquet",
            ingest(tmp_path / "t.csv", tmp_path / "t.parquet", ReadOptions()),
        )
        spec = JobSpec.model_validate({"dataset": "d", "preset": "plain"} | fields)
        made = make_plan(spec, table, Cluster((ResourceSpec(2, 0, 2**36),)))
        resolved = JobSpec.model_validate(made.spec)
        return made, job_splits(resolved, job_examples(resolved, table))

    return make
