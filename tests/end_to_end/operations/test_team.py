"""A shared deployment: tokens, PostgreSQL, an outside MLflow and a Ray cluster that we join."""

import contextlib
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from faults import assert_mlflow_equals_the_store, finished
from mlflow.entities import ViewType
from registry import mlflow_at, register_extend_and_delete, runs_of
from running import FOLDWISE, RunningService, environment, problem_detail, until
from samples import QUICK, STEADY, loans, only

from foldwise.service.processes.ports import free_port

ANN, BOB, RAY_TOKEN = "ann-secret-3141", "bob-secret-2718", "ray-secret-1618"
AS_BOB = {"Authorization": f"Bearer {BOB}"}


@contextlib.contextmanager
def background(command, home, **variables):
    home.mkdir()
    with subprocess.Popen(command, env=environment(home, **variables), cwd=home) as process:
        try:
            yield process
        finally:
            family = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            psutil.wait_procs(family, timeout=10)


@pytest.fixture(scope="module")
def ray_variables(tmp_path_factory):
    variables = {
        # Still loopback; Ray would take 127.0.0.1 to mean the machine's outward address.
        "FOLDWISE_RAY_ADDRESS": f"127.0.0.2:{free_port(0)}",
        "RAY_AUTH_TOKEN": RAY_TOKEN,
    }
    command = [FOLDWISE, "worker", "--head", "--cpus", "1"]
    with background(command, tmp_path_factory.mktemp("ray") / "head", **variables):
        yield variables


@pytest.fixture(scope="module")
def mlflow_port():
    return free_port(0)


@pytest.fixture(scope="module")
def team(tmp_path_factory, ray_variables, postgres, mlflow_port):
    variables = ray_variables | {
        "FOLDWISE_TOKENS": f"ann:{ANN},bob:{BOB}",
        "FOLDWISE_DATABASE_URL": postgres.new_database(),
        "FOLDWISE_MLFLOW_URI": f"http://someone:mlflow-secret@127.0.0.1:{mlflow_port}",
    }
    with RunningService(
        tmp_path_factory.mktemp("team") / "home", token=ANN, **variables
    ) as running:
        yield running


@pytest.fixture(scope="module")
def job(team, loans_file):
    return team.search(dataset=team.upload(loans_file), **only("repaid"), **QUICK)


def test_open_address_needs_tokens(tmp_path):
    command = [FOLDWISE, "serve", "--host", "0.0.0.0"]
    answer = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert (answer.returncode, "FOLDWISE_TOKENS" in answer.stderr) == (1, True)


@pytest.mark.parametrize("header", ["", "Bearer wrong", f"Basic {ANN}"])
def test_calls_need_a_valid_token(team, header):
    for path in ("/v1/jobs", "/metrics"):
        assert team.http.get(path, headers={"Authorization": header}).status_code == 401


def test_browser_is_asked_for_the_token_as_a_password(team, job):
    page = httpx.get(team.url, headers={"Accept": "text/html"}, trust_env=False)
    assert (page.status_code, page.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
    assert job in httpx.get(team.url, auth=("", ANN), trust_env=False).text
    assert job not in httpx.get(team.url, auth=("", BOB), trust_env=False).text


def test_users_see_only_their_own(team, job, loans_file):
    dataset = team.job(job)["spec"]["dataset"]

    assert team.call("GET", "/v1/jobs", headers=AS_BOB)["items"] == []
    assert team.call("GET", "/v1/datasets", headers=AS_BOB) == []
    paths = team.call("GET", "/openapi.json")["paths"]
    for path, methods in ((path, methods) for path, methods in paths.items() if "{id}" in path):
        address = path.format(id=dataset if "datasets" in path else job, other=job, trial=1)
        valid = {"extend": {"trials": 1}, "deliver": {"trial": 1}, "tell": {"error": "none"}}
        body = {"json": valid.get(path.rpartition("/")[2], {})}
        body = {"files": {"file": b"a\n1"}} if "file" in path else body
        for method in methods:
            assert team.http.request(method, address, headers=AS_BOB, **body).status_code == 404, (
                path
            )
    stolen = team.http.post(
        "/v1/jobs", json={"dataset": dataset, "target": "repaid"}, headers=AS_BOB
    )
    assert "does not exist" in stolen.json()["detail"]
    own = team.call("POST", "/v1/datasets", files={"file": loans_file.read_bytes()}, headers=AS_BOB)
    assert own["id"] != dataset


@pytest.fixture(scope="module")
def outside_mlflow(team, job, mlflow_port, tmp_path_factory):
    """Started only after `job` has run without it."""
    assert team.result(job)["mlflow"] is None
    assert team.predict(job, loans(2).to_dicts())["predictions"]
    assert "Connection" in until(lambda: team.call("GET", "/health").get("mlflow_error"))
    folder, url = tmp_path_factory.mktemp("outside") / "mlflow", f"http://127.0.0.1:{mlflow_port}"
    command = [
        Path(sys.executable).with_name("mlflow"),
        "server",
        "--workers=1",
        f"--port={mlflow_port}",
    ]
    with background(command, folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        team.tracked_result(job)
        yield url, folder


def test_search_runs_while_mlflow_is_down_and_it_catches_up(team, job, outside_mlflow):
    url, folder = outside_mlflow

    assert_mlflow_equals_the_store(team, job, url)

    links = team.result(job)["mlflow"]
    assert links["model_uri"] == f"runs:/{links['run_id']}/model"
    assert list(folder.rglob("MLmodel"))


def test_model_in_an_outside_registry_outlives_an_extension_and_its_job(team, job, outside_mlflow):
    with mlflow_at(outside_mlflow[0]) as client:
        register_extend_and_delete(team, team.job(job)["spec"]["dataset"], client, "outside")


@pytest.mark.skipif(bool(importlib.util.find_spec("boto3")), reason="needs boto3 to be missing")
def test_artifacts_in_s3_say_what_to_install_and_hold_up_no_other_job(
    team, job, outside_mlflow, loans_file
):
    with mlflow_at(outside_mlflow[0]) as client:
        # Ann's next runs go to an experiment like her own, but for where its artifacts lie.
        usual = client.get_experiment_by_name("foldwise/ann")
        client.delete_experiment_tag(usual.experiment_id, "foldwise.owner_key")
        in_s3 = client.create_experiment("in S3", "s3://bucket/runs", usual.tags)
        stuck = team.search(**team.job(job)["spec"])

        until(lambda: "pip install boto3" in str(team.result(stuck)["warnings"]))
        assert "pip install boto3" in team.call("GET", "/health")["mlflow_error"]

        client.delete_experiment_tag(in_s3, "foldwise.owner_key")
        other = team.search(**team.job(job)["spec"])
        run = team.tracked_result(other)["mlflow"]["run_id"]
        for each in (stuck, other):
            team.call("DELETE", f"/v1/jobs/{each}")
        until(lambda: not list(outside_mlflow[1].glob(f"**/{run}/artifacts/*")))
        assert not runs_of(client, stuck, ViewType.ACTIVE_ONLY)


def test_jobs_wait_out_a_restart_of_postgres(team, job, postgres):
    spec = {"dataset": team.job(job)["spec"]["dataset"], **only("repaid"), **STEADY}
    jobs = [team.submit(**spec, search={"trials": 8, "seed": seed}) for seed in (1, 2)]
    kept = until(lambda: finished(team.trials(jobs[0])))
    ended = team.log.read_text().count("runner process ended")

    postgres.stop()
    try:
        assert "database" in problem_detail(team.http.get("/health"), 503)
        assert "database" in problem_detail(team.http.get("/v1/jobs"), 503)
        assert "foldwise_database_up 0" in team.http.get("/metrics").text
        until(lambda: "is interrupted" in (team.home / "logs" / "runner.log").read_text())
    finally:
        postgres.start()

    for each in jobs:
        assert team.wait(each)["state"] == "succeeded"
        assert [trial["state"] for trial in team.trials(each)] == ["completed"] * 8
    assert kept.items() <= finished(team.trials(jobs[0])).items()
    assert team.log.read_text().count("runner process ended") == ended


def test_second_service_on_the_database_is_refused(team, tmp_path):
    def serve():
        variables = team.environment | {"FOLDWISE_HOME": str(tmp_path)}
        command = [FOLDWISE, "serve", "--port", "0"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)

    assert "belongs to another home" in serve().stderr
    shutil.copy(team.home / "id", tmp_path)
    assert "Another `foldwise serve` is using the database" in serve().stderr


def test_slots_follow_nodes(team, job, ray_variables, tmp_path):
    def has_slots(count):
        return f"foldwise_slots {count}.0" in team.http.get("/metrics").text

    assert has_slots(1)
    with background([FOLDWISE, "worker", "--cpus", "1"], tmp_path / "worker", **ray_variables):
        until(lambda: has_slots(2))
    assert team.search(**team.job(job)["spec"])
    until(lambda: has_slots(1))


def test_ray_dashboard_needs_its_token(team):
    url = f"{team.call('GET', '/health')['ray_dashboard']}/api/jobs/"
    assert httpx.get(url, trust_env=False).status_code == 401
    assert httpx.get(
        url, headers={"Authorization": f"Bearer {RAY_TOKEN}"}, trust_env=False
    ).is_success


def test_home_is_private_and_holds_no_secret(team, job):
    assert team.home.stat().st_mode & 0o077 == 0
    written = b"".join(file.read_bytes() for file in team.home.rglob("*") if file.is_file())
    written += team.announcement.encode() + team.http.get("/health").content
    assert b'"route": "submit_job"' in written
    for secret in (ANN, BOB, RAY_TOKEN, "mlflow-secret"):
        assert secret.encode() not in written
