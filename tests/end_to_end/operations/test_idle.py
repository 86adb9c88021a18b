"""What a service does when it has been idle for long."""

import psutil
import pytest
from running import RunningService, processes_of, until
from samples import QUICK, only

SOONER = """
import sys

if "foldwise.service.runner.main" in sys.orig_argv:
    from foldwise.service.runner import slot_scheduler

    slot_scheduler.MAX_IDLE_SECONDS = 1
"""


@pytest.mark.slow
def test_used_workers_are_replaced_and_the_next_job_scores_the_same(tmp_path, loans_file):
    (tmp_path / "sitecustomize.py").write_text(SOONER)
    with RunningService(tmp_path / "home", FOLDWISE_CPUS="1", PYTHONPATH=str(tmp_path)) as service:

        def named(mark):
            return [p for p in processes_of(service.home) if mark in " ".join(p.cmdline())]

        (runner,), (worker,) = named("runner.main"), until(lambda: named("ray::foldwise"))
        spec = {"dataset": service.upload(loans_file), **only("repaid"), **QUICK}
        first = service.result(service.search(**spec))

        assert psutil.wait_procs([worker], timeout=60) == ([worker], [])

        assert service.result(service.search(**spec))["estimate"] == first["estimate"]
        assert runner.is_running()
