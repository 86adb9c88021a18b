"""These have a service of their own, since they kill it."""

import signal

import psutil
import pytest
from faults import TARGETS, assert_mlflow_equals_the_store, finished, kill
from running import RunningService, processes_of, until
from samples import ENDLESS, QUICK, loans, only

STEADY = {
    "space": {
        "units": 16,
        "layers": 1,
        "epochs": 120,
        "patience": None,
        "l2": {"log_uniform": [1e-6, 0.1]},
    },
    "validation": {"folds": 3},
    "scheduler": "none",
    "baselines": False,
}


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    """In awkward surroundings: a long TMPDIR, and a working folder that shadows a library."""
    folder = tmp_path_factory.mktemp("long" * 7) / ("er" * 40)
    folder.mkdir()
    (folder / "polars.py").write_text("raise SystemExit")
    variables = {"FOLDWISE_CPUS": "1", "TMPDIR": str(folder)}
    with RunningService(tmp_path_factory.mktemp("home"), cwd=folder, **variables) as running:
        yield running


def test_job_survives_a_kill_of_every_part_with_the_scores_of_an_unbroken_one(fragile, loans_file):
    spec = {"dataset": fragile.upload(loans_file), **only("repaid"), **STEADY}
    spec["search"] = {"algorithm": "tpe", "trials": 40}
    job, kept = fragile.submit(**spec), {}

    for target in TARGETS:
        until(lambda known=kept: len(finished(fragile.trials(job))) > len(known))
        kept = finished(fragile.trials(job)) | kept
        assert len(kept) < 40, "the job ended before it could be disturbed"
        kill(fragile, target)

    assert fragile.wait(job)["state"] == "succeeded"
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


def test_full_disk_fails_one_job_clearly_and_spares_the_next(fragile, loans_file):
    spec = {"dataset": fragile.upload(loans_file), **only("repaid")}
    job = fragile.submit(**spec, **ENDLESS)
    folder = until(lambda: next(fragile.home.glob(f"jobs/{job}/checkpoints/*[0-9]"), None))

    # Every write to this device fails as it does on a full disk.
    folder.with_suffix(".draft").symlink_to("/dev/full")

    assert "disk is full" in fragile.wait(job)["error"]
    assert fragile.search(**spec, **QUICK)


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


def test_second_service_on_one_home_is_refused(fragile):
    answer = fragile.command("serve", "--port", "0")
    assert (answer.returncode, "Another `foldwise serve`" in answer.stderr) == (1, True)


def test_killed_service_leaves_no_process(fragile):
    fragile.process.send_signal(signal.SIGKILL)
    until(lambda: not processes_of(fragile.home), seconds=30)
    assert fragile.process.wait() == -signal.SIGKILL
