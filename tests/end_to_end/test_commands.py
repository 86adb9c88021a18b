import json
import signal
import subprocess
import sys

import pytest
import yaml
from running import FOLDWISE, environment, processes_of, until
from samples import ENDLESS, QUICK, only
from uv import find_uv_bin


@pytest.fixture
def write_spec(tmp_path):
    def write(spec):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(only("repaid") | spec))
        return tmp_path / "job.yaml"

    return write


def test_submit_watch_and_jobs(service, loans_file, write_spec):
    job = service.command("submit", loans_file, "--spec", write_spec(QUICK)).stdout.strip()

    watched = service.command("watch", job)

    assert "Expected log_loss on new rows" in watched.stdout
    assert "succeeded" in watched.stderr
    assert json.loads(service.command("watch", job, "--json").stdout)["job"] == job
    assert any(
        job in line and "succeeded" in line for line in service.command("jobs").stdout.splitlines()
    )


def test_cancel_ends_a_running_job(service, loans_file, write_spec):
    job = service.command("submit", loans_file, "--spec", write_spec(ENDLESS)).stdout.strip()

    assert service.command("cancel", job).returncode == 0

    assert service.job(job)["state"] == "cancelled"


@pytest.mark.parametrize("command", ["run", "submit"])
def test_bad_input_is_one_clear_line(service, loans_file, command):
    answer = service.command(command, loans_file, "--target", "repayed")

    assert (answer.returncode, answer.stdout) == (1, "")
    assert "repaid" in answer.stderr
    assert "Traceback" not in answer.stderr


def test_plan_runs_nothing(loans_file, tmp_path, write_spec):
    command = [FOLDWISE, "run", loans_file, "--spec", write_spec(QUICK), "--plan", "--json"]

    plan = json.loads(subprocess.check_output(command, env=environment(tmp_path / "home")))

    assert plan["trials"] == 2
    assert not (tmp_path / "home" / "jobs").exists()


def test_run_under_uv_beside_a_service_and_a_users_own_modules(
    service, loans_file, tmp_path, write_spec
):
    for name in ("trainers", "service", "search_spaces", "random"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    # Were Ray to start its workers with uv, as it does unasked, they would not find this file.
    (tmp_path / "my.env").write_text("UNUSED=1")
    command = [find_uv_bin(), "run", "--offline", "--no-project", "--env-file", "my.env"]
    command += ["--python", sys.executable, FOLDWISE, "run", loans_file, "--json"]
    command += ["--spec", write_spec(QUICK)]

    output = subprocess.check_output(command, env=service.environment, cwd=tmp_path, timeout=180)

    result = json.loads(output)
    assert "_ray_pkg_" not in (service.home / "logs" / "runner.log").read_text()
    assert result["mlflow"]["model_uri"]
    assert service.result(result["job"])["estimate"] == result["estimate"]


def test_service_finishes_the_job_of_a_killed_run(service, loans_file, write_spec):
    spec = write_spec(ENDLESS | {"search": {"time": 6}})
    with subprocess.Popen(
        [FOLDWISE, "run", loans_file, "--spec", spec],
        env=service.environment,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        job = next(line for line in process.stderr if " running: " in line).split()[1]
        process.kill()

    assert service.wait(job)["state"] == "succeeded"
    assert service.tracked_result(job)["mlflow"]["url"]


def test_ctrl_c_keeps_the_best_so_far_and_leaves_no_process(loans_file, tmp_path, write_spec):
    home = tmp_path / "home"
    spec = write_spec(ENDLESS | {"space": ENDLESS["space"] | {"l2": 0, "epochs": [2, 1_000_000]}})
    command = [FOLDWISE, "run", loans_file, "--spec", spec, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(home, FOLDWISE_CPUS="2"), **pipes) as process:
        until(lambda: list(home.glob("jobs/*/trials/*")))
        assert len(processes_of(home)) > 5

        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)

    assert process.returncode == 130
    assert json.loads(output)["best"]["epochs"] == 2
    assert processes_of(home) == []
