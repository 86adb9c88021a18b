"""Killing the parts of a running service, and checking what it kept."""

import contextlib
import subprocess

import mlflow
import psutil
from running import processes_of, until

# What each target's command line contains.
TARGETS = {
    "worker": ("ray::foldwise", "ray::Worker"),
    "runner": ("runner.main",),
    "ray": ("gcs/gcs_server", "raylet/raylet"),
    "mlflow": ("tracking.main",),
    "service": (),
}


def kill(service, target, pick=lambda found: found[0]):
    """SIGKILL one process of that kind. A killed service is started again."""
    if target == "service":
        service.restart()
        return

    def find():
        found = []
        for process in processes_of(service.home):
            with contextlib.suppress(psutil.Error):
                if any(mark in word for word in process.cmdline()[:5] for mark in TARGETS[target]):
                    found.append(process)
        return found

    with contextlib.suppress(psutil.NoSuchProcess):
        pick(until(find)).kill()


@contextlib.contextmanager
def small_disk(folder, megabytes=100):
    """`folder` as a file system of its own, or None where nothing may be mounted."""
    if subprocess.call(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]):
        yield None
        return
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def full_disk(folder):
    """For a `small_disk`. Yields a function that takes whatever room has appeared since."""
    assert folder.is_mount()

    def fill():
        with contextlib.suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))

    fill()
    try:
        yield fill
    finally:
        (folder / "filler").unlink()


def finished(trials):
    return {trial["id"]: trial for trial in trials if trial["state"] != "running"}


def assert_mlflow_equals_the_store(service, job, uri=None):
    parent = service.tracked_result(job, seconds=600)["mlflow"]["run_id"]
    client = mlflow.MlflowClient(uri or f"sqlite:///{service.home}/mlflow/mlflow.db")
    experiment = client.get_run(parent).info.experiment_id
    runs = client.search_runs([experiment], f"tags.`foldwise.job` = '{job}'", max_results=10_000)
    assert "RUNNING" not in {run.info.status for run in runs}
    children = [run for run in runs if run.info.run_id != parent]
    tracked = [
        (int(r.data.tags["foldwise.trial"]), r.data.metrics.get("validation_mean"))
        for r in children
    ]
    stored = [(t["id"], t["validation"] and t["validation"]["mean"]) for t in service.trials(job)]
    assert sorted(tracked) == stored
