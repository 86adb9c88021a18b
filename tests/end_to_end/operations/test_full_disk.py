"""A service whose whole home is on a small file system of its own."""

import numpy as np
import pytest
from faults import assert_mlflow_equals_the_store, full_disk, small_disk
from registry import served
from running import RunningService, problem_detail, until
from samples import ENDLESS, QUICK, STEADY, loans, only


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("disk")) as home:
        if not home:
            pytest.skip("needs the right to mount a tmpfs")
        with RunningService(home, FOLDWISE_CPUS="1") as service:
            yield service


def test_job_waits_for_room_and_loses_nothing(cramped, loans_file):
    spec = {"dataset": cramped.upload(loans_file), **only("repaid"), **STEADY}
    job = cramped.submit(**spec, search={"trials": 12})
    until(lambda: cramped.job(job)["progress"]["completed"])

    with full_disk(cramped.home):
        assert "disk is full" in problem_detail(cramped.http.get("/health"), 503)
        upload = cramped.http.post("/v1/datasets", files={"file": loans(seed=1).write_csv()})
        assert "Delete" in problem_detail(upload, 507)
        until(lambda: not any("trial" in title for title in cramped.worker_titles()))
        assert cramped.job(job)["state"] == "running"

    assert cramped.wait(job)["state"] == "succeeded"
    assert [trial["state"] for trial in cramped.trials(job)] == ["completed"] * 12
    assert_mlflow_equals_the_store(cramped, job)


def test_cancel_restart_and_delete_work(cramped, loans_file):
    spec = {"dataset": cramped.upload(loans_file), **only("amount")}
    spare, unused = (
        cramped.search(**spec, **QUICK),
        cramped.upload(loans(seed=2).write_csv().encode()),
    )
    kept = cramped.search(**spec | only("repaid"), **QUICK)
    run, expected = cramped.tracked_result(spare)["mlflow"]["run_id"], served(cramped, kept)
    endless = cramped.submit(**spec, **ENDLESS)
    until(lambda: cramped.job(endless)["progress"]["running"])

    with full_disk(cramped.home) as fill:
        cramped.call("POST", f"/v1/jobs/{endless}/cancel")
        assert cramped.wait(endless)["state"] == "cancelled"
        cramped.stop()
        fill()
        cramped.start(is_healthy=False)
        np.testing.assert_array_equal(served(cramped, kept), expected)
        for path in (f"/v1/datasets/{unused}", f"/v1/jobs/{endless}", f"/v1/jobs/{spare}"):
            fill()
            cramped.call("DELETE", path)
        until(lambda: not list(cramped.home.rglob(run)))

    until(lambda: cramped.http.get("/health").is_success)
    assert cramped.search(**spec, **QUICK)
