"""These have a service of their own, since they kill it."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from faults import TARGETS, assert_mlflow_equals_the_store, finished, kill
from registry import EXTENSIBLE, served
from running import FOLDWISE, RunningService, processes_of, until
from samples import ENDLESS, QUICK, STEADY, loans, only

import foldwise
from foldwise.service.config import Settings
from foldwise.service.store.store import Store

STUCK = """
from torch import nn

def stuck(inputs: int, outputs: int) -> nn.Module:
    class Stuck(nn.Linear):
        def forward(self, x):
            while self.training:
                pass
            return super().forward(x)

    return Stuck(inputs, outputs)
"""


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    """In awkward surroundings: a long TMPDIR, and a working folder that shadows a library."""
    folder = tmp_path_factory.mktemp("long" * 7) / ("er" * 40)
    folder.mkdir()
    (folder / "polars.py").write_text("raise SystemExit")
    site = tmp_path_factory.mktemp("site")
    (site / "stuck.py").write_text(STUCK)
    (site / "stuck-1.dist-info").mkdir()
    (site / "stuck-1.dist-info" / "METADATA").write_text("Name: stuck\nVersion: 1")
    (site / "stuck-1.dist-info" / "entry_points.txt").write_text(
        "[foldwise.models]\nstuck = stuck:stuck"
    )
    variables = {"FOLDWISE_CPUS": "1", "TMPDIR": str(folder), "PYTHONPATH": str(site)}
    with RunningService(tmp_path_factory.mktemp("home"), cwd=folder, **variables) as running:
        yield running


@pytest.mark.slow
def test_job_survives_a_kill_of_every_part_with_the_scores_of_an_unbroken_one(fragile, loans_file):
    spec = {"dataset": fragile.upload(loans_file), **only("repaid"), **STEADY}
    spec["search"] = {"algorithm": "tpe", "trials": 40}
    job, kept = fragile.submit(**spec), {}
    waiting = ThreadPoolExecutor(1).submit(foldwise.Client(fragile.url).wait, job, progress=False)
    command = [FOLDWISE, "watch", job, "--url", fragile.url]
    watching = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    for target in TARGETS:
        until(lambda known=kept: len(finished(fragile.trials(job))) > len(known))
        kept = finished(fragile.trials(job)) | kept
        assert len(kept) < 40, "the job ended before it could be disturbed"
        kill(fragile, target)

    assert fragile.wait(job)["state"] == "succeeded"
    assert waiting.result().job == job
    assert "Best trial" in watching.communicate()[0]
    trials = finished(fragile.trials(job))
    assert kept.items() <= trials.items()
    assert [trial["state"] for trial in trials.values()] == ["completed"] * 40
    assert_mlflow_equals_the_store(fragile, job)
    last = fragile.search(**spec | {"space": trials[40]["config"]})
    assert fragile.result(last)["best"]["test"] == trials[40]["test"]
    assert len(fragile.predict(last, loans(3).to_dicts())["predictions"]) == 3


def test_long_trial_yields_to_a_short_job_and_goes_on_from_its_checkpoint(fragile, loans_file):
    dataset = fragile.upload(loans_file)
    long = fragile.submit(dataset=dataset, **only("repaid"), **ENDLESS)
    until(lambda: list(fragile.home.glob(f"jobs/{long}/checkpoints/*")))

    fragile.search(dataset=dataset, **only("amount"), **QUICK)

    paused_at = fragile.trials(long)[0]["epochs"]
    assert until(lambda: (e := fragile.trials(long)[0]["epochs"]) != paused_at and e) > paused_at
    assert len(list(fragile.home.glob(f"jobs/{long}/checkpoints/*[0-9]"))) == 1
    fragile.call("POST", f"/v1/jobs/{long}/cancel")
    fragile.wait(long)
    assert not list(fragile.home.glob("jobs/*/checkpoints"))


def test_stuck_trial_is_killed_at_its_deadline_and_a_waiting_job_keeps_its_time(
    fragile, loans_file
):
    spec = {"dataset": fragile.upload(loans_file), **only("repaid")}
    stuck = fragile.submit(**spec, **QUICK | {"space": {"model": "stuck"}}, search={"time": 3})
    until(lambda: any(stuck in title for title in fragile.worker_titles()))

    waited = fragile.submit(**spec, **QUICK, search={"time": 600})
    submitted = time.time()
    until(lambda: fragile.trials(waited))
    wait = time.time() - submitted

    assert "did not stop at its deadline" in fragile.wait(stuck)["error"]
    counted = fragile.wait(waited)["progress"]["seconds"]
    assert counted < time.time() - submitted - wait / 2


def test_stuck_trial_is_killed_on_cancel_and_its_code_goes_with_its_jobs(fragile, loans_file):
    spec = {"dataset": fragile.upload(loans_file), **only("repaid")}
    job = fragile.submit(**spec, **QUICK | {"space": {"model": "stuck"}})
    until(lambda: any(job in title for title in fragile.worker_titles()))

    fragile.call("POST", f"/v1/jobs/{job}/cancel")

    assert fragile.wait(job)["state"] == "cancelled"
    assert not any(job in title for title in fragile.worker_titles())
    for each in fragile.call("GET", "/v1/jobs")["items"]:
        if each["spec"]["models"]:
            assert list(fragile.home.glob("code/*"))
            fragile.call("DELETE", f"/v1/jobs/{each['id']}")
    assert not list(fragile.home.glob("code/*"))


def test_delivery_that_finds_the_disk_full_leaves_the_last_model_and_estimate(fragile, loans_file):
    job = fragile.search(dataset=fragile.upload(loans_file), **EXTENSIBLE)
    result, expected = fragile.tracked_result(job), served(fragile, job)
    # Written after the model. Every write to this device fails as it does on a full disk.
    evidence = fragile.home / "jobs" / job / "v2" / "evidence.npz"
    evidence.parent.mkdir()
    evidence.symlink_to("/dev/full")

    fragile.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})

    until(lambda: "disk is full" in fragile.http.get("/health").text)
    assert fragile.result(job) == result
    np.testing.assert_array_equal(served(fragile, job), expected)
    evidence.unlink()
    assert fragile.wait(job)["state"] == "succeeded"
    assert fragile.result(job)["estimate"]["value"] < result["estimate"]["value"]


def test_last_model_answers_after_a_kill_during_an_extension(fragile, loans_file):
    space = ENDLESS["space"] | {"l2": 0, "epochs": [2, 1_000_000]}
    spec = ENDLESS | {"space": space, "search": {"algorithm": "grid", "trials": 1}}
    job = fragile.search(dataset=fragile.upload(loans_file), **only("repaid"), **spec)
    estimate, expected = fragile.result(job)["estimate"], served(fragile, job)
    fragile.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})
    until(lambda: fragile.job(job)["progress"]["running"])

    fragile.restart()

    assert fragile.result(job)["estimate"] == estimate
    np.testing.assert_array_equal(served(fragile, job), expected)
    fragile.call("POST", f"/v1/jobs/{job}/cancel")
    fragile.wait(job)


def test_kill_during_an_upload_and_a_delete_leaves_nothing(fragile):
    dataset = fragile.upload(loans(seed=5).write_csv().encode())
    job = fragile.search(dataset=dataset, **only("repaid"), **QUICK)
    run = fragile.tracked_result(job)["mlflow"]["run_id"]
    large = {"file": loans(400_000).write_csv()}
    ThreadPoolExecutor(1).submit(fragile.http.post, "/v1/datasets", files=large)
    until(lambda: list(fragile.home.glob("scratch/*/*/text")), pause=0.005)

    fragile.stop(signal.SIGKILL)
    # As a delete stands once its row is gone.
    store = Store(Settings(fragile.home))
    assert store.delete_job(job)
    store.close()
    fragile.start()
    fragile.call("DELETE", f"/v1/datasets/{dataset}")

    until(lambda: not list(fragile.home.rglob(run)))
    assert not [path for name in (job, f"{dataset}*") for path in fragile.home.rglob(name)]
    assert not [
        path for path in fragile.home.glob("scratch/**/*") if path.name in ("upload", "text")
    ]


def test_trial_out_of_memory_fails_clearly_and_the_others_go_on(fragile, loans_file):
    (worker,) = until(
        lambda: [p for p in processes_of(fragile.home) if "ray::foldwise" in p.cmdline()[0]]
    )
    usual = worker.rlimit(psutil.RLIMIT_AS)
    worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + 2**28, usual[1]))
    space = {"units": [6000, 8], "layers": 2, "epochs": 2}

    job = fragile.search(
        dataset=fragile.upload(loans_file), **only("repaid"), **QUICK | {"space": space}
    )

    worker.rlimit(psutil.RLIMIT_AS, usual)
    large, small = sorted(fragile.trials(job), key=lambda trial: -trial["config"]["units"])
    assert "out of memory" in large["error"]
    assert small["state"] == "completed"


def test_job_that_keeps_killing_the_runner_fails_and_can_be_extended(fragile, loans_file):
    spec = QUICK | {"search": {"trials": 1}}
    job = fragile.search(dataset=fragile.upload(loans_file), **only("repaid"), **spec)
    (fragile.home / "jobs" / job / "loading.attempts").write_bytes(b"....")

    for state in ("failed", "succeeded"):
        fragile.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})
        ended = fragile.wait(job)
        assert ended["state"] == state
        assert ("died 4 times while loading" in str(ended["error"])) == (state == "failed")
        # The last model still answers, and must not pass for the extension's.
        watched = fragile.command("watch", job)
        report = fragile.http.get(f"/v1/jobs/{job}/report").text
        assert watched.returncode == (state == "failed")
        assert {"died 4 times" in text for text in (watched.stderr, report)} == {state == "failed"}


def test_second_service_on_one_home_is_refused(fragile):
    answer = fragile.command("serve", "--port", "0")
    assert (answer.returncode, "Another `foldwise serve`" in answer.stderr) == (1, True)


def test_killed_service_leaves_no_process(fragile):
    fragile.process.send_signal(signal.SIGKILL)
    until(lambda: not processes_of(fragile.home), seconds=30)
    assert fragile.process.wait() == -signal.SIGKILL
