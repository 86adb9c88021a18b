"""A shared deployment: tokens, PostgreSQL, an outside MLflow and a Ray cluster that we join."""

import contextlib
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from faults import assert_mlflow_equals_the_store
from running import FOLDWISE, RunningService, environment, until
from samples import QUICK, loans, only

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
def team(tmp_path_factory, ray_variables, new_postgres_database, mlflow_port):
    variables = ray_variables | {
        "FOLDWISE_TOKENS": f"ann:{ANN},bob:{BOB}",
        "FOLDWISE_DATABASE_URL": new_postgres_database(),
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
        address = path.format(id=dataset if "datasets" in path else job, other=job)
        body = {"files": {"file": b"a\n1"}} if "file" in path else {"json": {"trials": 1}}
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


def test_search_runs_while_mlflow_is_down_and_it_catches_up(team, job, mlflow_port, tmp_path):
    assert team.result(job)["mlflow"] is None
    assert team.predict(job, loans(2).to_dicts())["predictions"]
    command = [
        Path(sys.executable).with_name("mlflow"),
        "server",
        "--workers=1",
        f"--port={mlflow_port}",
    ]

    with background(command, tmp_path / "mlflow", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        assert_mlflow_equals_the_store(team, job, f"http://127.0.0.1:{mlflow_port}")

    links = team.result(job)["mlflow"]
    assert links["model_uri"] == f"runs:/{links['run_id']}/model"
    assert list((tmp_path / "mlflow").rglob("MLmodel"))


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
