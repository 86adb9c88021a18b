"""Ray's and MLflow's pages, in a real browser."""

import json
import re

import mlflow
from playwright.sync_api import expect
from samples import ENDLESS, QUICK, only


def test_ray_dashboard_shows_a_jobs_work_by_its_id(service, dataset, page):
    assert "foldwise dashboard-token" in service.announcement
    job = service.submit(dataset=dataset, **only("repaid"), **ENDLESS)
    try:
        url = service.call("GET", "/health")["ray_dashboard"]
        page.goto(url)
        page.get_by_role("dialog").locator("input").first.fill(
            service.command("dashboard-token").stdout.strip()
        )
        page.get_by_role("button", name="Submit").click()
        expect(page.get_by_role("dialog")).to_be_hidden()

        page.goto(f"{url}/#/cluster")

        expect(page.get_by_text(re.compile(f"job {job} trial")).first).to_be_visible()
        tasks = page.request.get(
            f"{url}/api/v0/tasks?filter_keys=name&filter_predicates==&filter_values=job {job}"
        )
        assert tasks.json()["data"]["result"]["result"]
    finally:
        service.call("POST", f"/v1/jobs/{job}/cancel")


def test_mlflow_compares_a_jobs_trials(service, dataset, page):
    links = service.tracked_result(service.search(dataset=dataset, **only("repaid"), **QUICK))[
        "mlflow"
    ]
    url = service.call("GET", "/health")["mlflow"]
    client = mlflow.MlflowClient(url)
    experiment = client.get_run(links["run_id"]).info.experiment_id
    runs = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{links['run_id']}'")

    page.goto(links["url"])
    expect(page.get_by_role("link", name="trial 2")).to_be_visible()
    ids = json.dumps([run.info.run_id for run in runs])
    page.goto(f'{url}/#/compare-runs?runs={ids}&experiments=["{experiment}"]')

    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    expect(page.locator("svg").get_by_text("best_validation_log_loss").first).to_be_visible()


def test_api_docs_work_offline(service, page):
    page.goto(f"{service.url}/docs")
    expect(page.get_by_text("Submit Job")).to_be_visible()
