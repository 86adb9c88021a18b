import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import mlflow
import numpy as np
import polars as pl
import psutil
import pytest
from mlflow.entities import ViewType
from playwright.sync_api import expect
from running import until
from samples import QUICK, loans, only

from foldwise.service.processes.ports import free_port

# Loads a model where Foldwise and Ray cannot be imported, as on a machine without them.
ELSEWHERE = """
import json, sys
sys.modules.update(foldwise=None, ray=None)
import mlflow.pyfunc, pandas
model, rows = mlflow.pyfunc.load_model(sys.argv[1]), pandas.read_csv(sys.argv[2])
chances = model.predict(rows, params={"probabilities": True})
print(json.dumps([model.predict(rows).tolist(), pandas.DataFrame(chances).to_numpy().tolist()]))
"""


@pytest.fixture(scope="module")
def client(service):
    return mlflow.MlflowClient(service.call("GET", "/health")["mlflow"])


@pytest.fixture(scope="module")
def result(service, dataset):
    space = QUICK["space"] | {"learning_rate": [0.03, 0.01, 1e30], "patience": None}
    spec = QUICK | {"space": space, "scheduler": "none", "task": "multiclass"}
    return service.tracked_result(service.search(dataset=dataset, **only("grade"), **spec))


def children(client, parent):
    experiment = client.get_run(parent).info.experiment_id
    runs = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent}'")
    return sorted(runs, key=lambda run: int(run.data.tags["foldwise.trial"]))


def test_each_trial_is_a_child_run_with_its_scores_and_curve(service, client, result):
    parent = client.get_run(result["mlflow"]["run_id"])
    assert parent.info.status == "FINISHED"
    assert parent.data.metrics["estimate"] == result["estimate"]["value"]

    for trial, run in zip(
        service.trials(result["job"]), children(client, parent.info.run_id), strict=True
    ):
        assert float(run.data.params["learning_rate"]) == trial["config"]["learning_rate"]
        if trial["state"] == "failed":
            assert run.info.status == "FAILED"
            continue
        for part in ("train", "validation", "test"):
            assert run.data.metrics[f"{part}_mean"] == trial[part]["mean"]
            assert run.data.metrics[f"{part}_std"] == trial[part]["std"]
            assert [run.data.metrics[f"{part}_fold_{i}"] for i in range(4)] == trial[part]["folds"]
        curve = client.get_metric_history(run.info.run_id, "curve/validation_log_loss")
        assert sorted(point.step for point in curve) == list(range(1, 16))


def test_parent_run_holds_the_artifacts(service, client, result, tmp_path):
    folder = Path(client.download_artifacts(result["mlflow"]["run_id"], "", str(tmp_path)))

    assert json.loads((folder / "job.json").read_text()) == service.job(result["job"])["spec"]
    assert pl.read_csv(folder / "trials.csv")["trial"].to_list() == [1, 2, 3]
    folds = pl.read_csv(folder / "folds.csv")
    assert folds["row"].to_list() == list(range(1, 401))
    assert ((folds["validation_in_rotation"] + 1) % 4 == folds["test_in_rotation"]).all()
    assert "On new rows" in (folder / "report.html").read_text(encoding="utf-8")
    assert "foldwise" not in (folder / "model" / "requirements.txt").read_text()
    assert not list(folder.rglob("*.pkl"))


def test_mlflows_ui_shows_the_learning_curves(result, page):
    page.goto(f"{result['mlflow']['url']}/artifacts/report.html")

    report = page.frame_locator("iframe")

    for title in ("Learning curves", "Loss of the best trial"):
        expect(report.locator("figure", has_text=title).locator(".js-line").first).to_be_attached()


def test_export_rest_and_command_line_agree_without_foldwise(service, result, tmp_path):
    rows = loans(50, seed=4).drop("grade")
    rows.write_csv(tmp_path / "new.csv")
    archive = service.http.get(f"/v1/jobs/{result['job']}/model").content
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path / "unzipped")
    expected = service.predict(result["job"], rows.to_dicts())
    chances = np.array([list(row.values()) for row in expected["probabilities"]])

    for model in (result["mlflow"]["model_uri"], tmp_path / "unzipped"):
        command = [sys.executable, "-c", ELSEWHERE, model, tmp_path / "new.csv"]
        labels, probabilities = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert labels == expected["predictions"]
        np.testing.assert_allclose(probabilities, chances, atol=1e-6)

    local = service.command("predict", result["job"], tmp_path / "new.csv").stdout
    files = {"file": (tmp_path / "new.csv").read_bytes()}
    for text in (
        local,
        service.http.post(f"/v1/jobs/{result['job']}/predict-file", files=files).text,
    ):
        table = pl.read_csv(text.encode())
        assert table["grade"].to_list() == expected["predictions"]
        np.testing.assert_allclose(table.drop("grade").to_numpy(), chances, atol=1e-5)


def test_model_is_registered_and_served_by_mlflow(service, client, result):
    client.create_registered_model("grades")
    version = client.create_model_version(
        "grades", result["mlflow"]["model_uri"], result["mlflow"]["run_id"]
    )
    port, rows, scripts = free_port(0), loans(5, seed=5).to_dicts(), Path(sys.executable).parent
    command = [
        scripts / "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/grades/{version.version}",
        "--env-manager=local",
        f"--port={port}",
    ]
    variables = {
        "MLFLOW_TRACKING_URI": client.tracking_uri,
        "PATH": f"{scripts}:{os.environ['PATH']}",
    }

    with subprocess.Popen(command, env=os.environ | variables, process_group=0) as server:
        try:
            until(
                lambda: (
                    port in [c.laddr.port for c in psutil.net_connections() if c.status == "LISTEN"]
                ),
                pause=0.5,
            )
            url = f"http://127.0.0.1:{port}/invocations"
            forms = [{form: rows} for form in ("dataframe_records", "inputs", "instances")]
            *answers, first = (
                httpx.post(url, json=body, trust_env=False, timeout=120).json()["predictions"]
                for body in [*forms, {"inputs": rows[0]}]
            )
        finally:
            os.killpg(server.pid, signal.SIGKILL)

    assert answers == [service.predict(result["job"], rows)["predictions"]] * 3
    assert first == answers[0][:1]


def test_deleting_a_job_removes_its_runs_and_artifacts(service, client, dataset):
    job = service.search(dataset=dataset, **only("repaid"), **QUICK)
    links = service.tracked_result(job)["mlflow"]

    experiment = client.get_run(links["run_id"]).info.experiment_id

    service.call("DELETE", f"/v1/jobs/{job}")

    until(
        lambda: not client.search_runs([experiment], f"tags.`foldwise.job` = '{job}'", ViewType.ALL)
    )
    assert not Path(links["model_uri"].removeprefix("file://")).exists()
