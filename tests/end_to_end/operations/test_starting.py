"""Starts that go wrong at first."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from running import RunningService, until
from samples import QUICK, loans, only

import foldwise
from foldwise.service.processes import group
from foldwise.service.processes.ports import DASHBOARD_PORT, free_port

# Has the runner's start fail, as Ray's does when it is slow, for as long as a file exists.
FAILING = """
import pathlib, sys

is_busy = pathlib.Path(__file__).with_name("busy").exists()
if is_busy and "foldwise.service.runner.main" in sys.orig_argv:
    import importlib.abc

    class Busy(importlib.abc.MetaPathFinder):
        def find_spec(self, name, *_):
            if name == "ray":
                raise TimeoutError("The node timed out during startup")

    sys.meta_path.insert(0, Busy())
"""


@pytest.fixture
def busy(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAILING)
    (tmp_path / "busy").touch()
    return tmp_path / "busy"


def test_service_starts_late_and_says_why_meanwhile(tmp_path, busy, loans_file):
    port = free_port(0)
    variables = {"FOLDWISE_CPUS": "1", "PYTHONPATH": str(tmp_path)}
    service = RunningService(tmp_path / "home", "--port", str(port), **variables)
    with contextlib.ExitStack() as stack:
        starting = stack.enter_context(ThreadPoolExecutor(1)).submit(service.start)
        until(lambda: service.log.exists() and service.log.read_text().count("process ended") >= 2)
        stack.callback(service.stop)
        health = httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, timeout=60)
        with contextlib.suppress(OSError):  # as good if another Ray has it
            stack.enter_context(socket.create_server(("127.0.0.1", DASHBOARD_PORT)))

        busy.unlink()
        starting.result()

        assert (health.status_code, "timed out during startup" in health.text) == (503, True)
        assert not service.call("GET", "/health")["ray_dashboard"].endswith(f":{DASHBOARD_PORT}")
        assert service.search(dataset=service.upload(loans_file), **only("repaid"), **QUICK)


def test_estimator_whose_ray_never_starts_quotes_the_log(tmp_path, busy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(group, "MAX_FAILED_STARTS", 2)
    table = loans().to_pandas()

    with pytest.raises(foldwise.FoldwiseError, match=r"(?s)Its log ends:.*timed out during"):
        foldwise.Regressor(**QUICK).fit(table[["income"]], table["amount"])
