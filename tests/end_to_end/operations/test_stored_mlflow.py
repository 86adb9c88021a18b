"""Homes of earlier releases with their MLflow, away from where they were made.

Each was made at /srv/foldwise, with one job and one registered model for each user. The first had
MLflow 3.17, whose schema is older. The second had tokens. Reports and pictures are cut short.
"""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from mlflow.exceptions import MlflowException
from playwright.sync_api import expect
from registry import extend, loaded, mlflow_at, register_extend_and_delete, runs_of, served
from running import RunningService, processes_of, until

TOKENS = {"ann": "ann-secret-3141", "bob": "bob-secret-2718"}


def unpack(version, home):
    shutil.unpack_archive(Path(__file__).with_name("stored") / f"home-{version}.tar.xz", home)
    return json.loads((home / "expected.json").read_bytes())


def assert_whole(service, client, user, stored):
    job, rows = stored["job"], stored["rows"]
    links, expected = service.result(job)["mlflow"], pd.DataFrame(stored["answer"]["probabilities"])
    assert links["run_id"] == stored["run_id"]
    assert len(runs_of(client, job)) == 1 + len(service.trials(job))
    assert mlflow.artifacts.load_dict(f"runs:/{stored['run_id']}/result.json")["job"] == job
    for model in (f"models:/{user}-loans/1", f"runs:/{stored['run_id']}/model"):
        np.testing.assert_allclose(loaded(model, rows), expected, atol=1e-5)
    np.testing.assert_allclose(served(service, job, 1, rows), expected, atol=1e-5)
    np.testing.assert_allclose(
        loaded(links["model_uri"], rows), served(service, job, rows=rows), 0, 1e-5
    )


def contents(home):
    return {file: file.read_bytes() for file in home.rglob("*") if file.is_file()}


def test_home_opens_after_a_move_and_its_copy_leaves_it_alone(tmp_path):
    home, copy = tmp_path / "moved home", tmp_path / "copy"
    stored = unpack("0.1.0", home)["local"]
    job = stored["job"]
    with (
        RunningService(home, FOLDWISE_CPUS="1") as service,
        mlflow_at(service.call("GET", "/health")["mlflow"]) as client,
    ):
        assert extend(service, job)["mlflow"]["model_uri"].startswith(home.as_uri())
        assert_whole(service, client, "local", stored)
    # What a user had noted down, had the home stayed where it was.
    assert len(loaded(stored["model_uri"].replace("file:///srv/foldwise", home.as_uri())))
    subprocess.run(["cp", "-a", home, copy], check=True)
    before = contents(home)

    with (
        RunningService(copy, FOLDWISE_CPUS="1") as service,
        mlflow_at(service.call("GET", "/health")["mlflow"]) as client,
    ):
        assert_whole(service, client, "local", stored)
        assert client.get_model_version("local-loans", "1").source.startswith(copy.as_uri())
        client.delete_registered_model("local-loans")
        service.call("DELETE", f"/v1/jobs/{job}")
        until(lambda: not runs_of(client, job))

    assert contents(home) == before
    assert not list(copy.rglob(stored["run_id"]))


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    home = tmp_path_factory.mktemp("team")
    stored, tokens = unpack("0.2.0", home), ",".join(map(":".join, TOKENS.items()))
    variables = {"FOLDWISE_TOKENS": tokens, "FOLDWISE_CPUS": "1"}
    with RunningService(home, token=TOKENS["ann"], **variables) as service:
        service.stored, service.mlflow = stored, service.call("GET", "/health")["mlflow"]
        yield service


def test_with_tokens_a_users_stored_runs_and_models_are_behind_the_services_login(team):
    assert team.mlflow == f"{team.url}/mlflow"
    with mlflow_at(team.mlflow, TOKENS["ann"]) as client:
        assert_whole(team, client, "ann", team.stored["ann"])


def test_with_tokens_a_registered_model_outlives_an_extension_and_its_job(team, loans_file):
    with mlflow_at(team.mlflow, TOKENS["ann"]) as client:
        register_extend_and_delete(team, team.upload(loans_file), client, "anns")


def test_another_users_runs_and_models_can_be_neither_read_nor_changed(team):
    run = team.stored["ann"]["run_id"]
    with mlflow_at(team.mlflow, TOKENS["ann"]) as client:
        info = client.get_run(run).info

    with mlflow_at(team.mlflow, TOKENS["bob"]) as client:
        assert [each.name for each in client.search_experiments()] == ["foldwise/bob"]
        assert [each.name for each in client.search_registered_models()] == ["bob-loans"]
        assert [each.name for each in client.search_model_versions()] == ["bob-loans"]
        assert client.search_runs([info.experiment_id]) == []
        for call in (
            lambda: client.get_run(run),
            lambda: client.delete_run(run),
            lambda: client.create_run(info.experiment_id),
            lambda: client.delete_experiment(info.experiment_id),
            lambda: client.delete_registered_model("ann-loans"),
            lambda: client.get_model_version_download_uri("ann-loans", "1"),
            lambda: client.create_model_version("bob-loans", f"{info.artifact_uri}/model", run),
        ):
            with pytest.raises(MlflowException, match="403"):
                call()
        with pytest.raises(MlflowException, match="chooses where artifacts lie"):
            client.create_experiment("elsewhere", artifact_location=team.home.as_uri())

    files = f"{team.mlflow}/api/2.0/mlflow-artifacts/artifacts"
    for path in (f"{info.experiment_id}/{run}/artifacts/job.json", f"{run}/artifacts/job.json"):
        for method in ("GET", "PUT", "DELETE"):
            as_bob = {"Authorization": f"Bearer {TOKENS['bob']}", "X-Foldwise-User": "ann"}
            assert team.http.request(method, f"{files}/{path}", headers=as_bob).status_code == 403
    assert httpx.get(f"{team.mlflow}/", trust_env=False).status_code == 401


def test_the_calls_of_mlflows_ui_show_a_run_to_its_owner_only(team):
    run = team.stored["ann"]["run_id"]
    calls = {
        "get-artifact": {"run_uuid": run, "path": "job.json"},
        "model-versions/get-artifact": {"name": "ann-loans", "version": 1, "path": "MLmodel"},
        "ajax-api/2.0/mlflow/artifacts/list": {"run_uuid": run},
        "ajax-api/2.0/mlflow/metrics/get-history-bulk": {"run_id": run, "metric_key": "estimate"},
        "ajax-api/2.0/mlflow/experiments/get-by-name": {"experiment_name": "foldwise/ann"},
    }
    query = {
        "query": f'{{ mlflowGetRun(input: {{runId: "{run}"}}) {{ run {{ info {{ runName }} }} }} }}'
    }

    for user, status in (("ann", 200), ("bob", 403)):
        login = {"Authorization": f"Bearer {TOKENS[user]}"}
        for path, params in calls.items():
            answer = team.http.get(f"/mlflow/{path}", params=params, headers=login)
            assert answer.status_code == status, path
        answer = team.http.post("/mlflow/graphql", json=query, headers=login)
        assert (team.stored["ann"]["job"] in answer.text) == (user == "ann")


def test_another_users_model_cannot_be_registered_under_ones_own_name(team):
    run, own = team.stored["ann"]["run_id"], team.stored["bob"]["run_id"]
    with mlflow_at(team.mlflow, TOKENS["ann"]) as client:
        info = client.get_run(run).info
    folder = team.home / "mlflow" / "artifacts" / info.experiment_id / run / "artifacts" / "model"
    sources = (f"{info.artifact_uri}/model", f"runs:/{run}/model", "models:/ann-loans/1")

    with mlflow_at(team.mlflow, TOKENS["bob"]) as client:
        for source in (*sources, folder.as_uri(), str(folder)):
            for run_id in (None, own):
                with pytest.raises(MlflowException):
                    client.create_model_version("bob-loans", source, run_id)
        assert len(client.search_model_versions()) == 1


def test_with_tokens_mlflow_has_no_port(team):
    team.http.get("/mlflow/health").raise_for_status()
    (tracker,) = [p for p in processes_of(team.home) if "tracking.main" in " ".join(p.cmdline())]

    family = [tracker, *tracker.children(recursive=True)]

    assert any("uvicorn" in process.cmdline() for process in family)
    assert [c for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN] == []


def test_path_that_leaves_the_artifacts_is_not_passed_on_to_mlflow(team):
    path = "/mlflow/api/2.0/mlflow-artifacts/artifacts/%2E%2E/%2E%2E/mlflow/experiments/search"
    assert team.http.post(path, json={"max_results": 1}).status_code == 422


def test_one_login_opens_mlflows_pages(team, page):
    login = {"username": "", "password": TOKENS["ann"]}
    with page.context.browser.new_context(http_credentials=login) as context:
        tab = context.new_page()
        tab.goto(team.url)
        tab.get_by_role("link", name="MLflow").click()
        expect(tab.get_by_text("foldwise/ann").first).to_be_visible()

        tab.goto(team.result(team.stored["ann"]["job"])["mlflow"]["url"])

        expect(tab.get_by_role("link", name="trial 2")).to_be_visible()
