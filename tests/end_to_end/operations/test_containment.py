"""No file, job or call harms the others."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from running import problem_detail, until
from samples import QUICK, loans, only


def repeated_strings():
    cells = pa.DictionaryArray.from_arrays(np.arange(20_000) % 3, [c * 50_000 for c in "abc"])
    return pa.table({"a": cells, "b": cells, "y": np.arange(20_000) % 2})


def many_small_numbers():
    return pa.table(dict.fromkeys(map(str, range(25)), pa.array(np.zeros(20_000_000, np.int8))))


@pytest.mark.parametrize("make", [repeated_strings, many_small_numbers])
def test_small_file_that_unpacks_to_gigabytes_is_read_in_bounded_memory(service, make):
    file, api = io.BytesIO(), psutil.Process(service.process.pid)
    pq.write_table(make(), file, compression="zstd", store_schema=False)
    usual, peaks = api.memory_info().rss, {}

    with ThreadPoolExecutor(1) as thread:
        upload = thread.submit(service.http.post, "/v1/datasets", files={"file": file.getvalue()})
        while not upload.done():
            for process in (api, *api.children(recursive=True)):
                try:
                    peaks[process] = max(peaks.get(process, 0), process.memory_info().rss)
                except psutil.NoSuchProcess:
                    continue

    assert peaks[api] < usual + 2**27
    assert max(peaks.values()) < 2.5 * 2**30
    if not upload.result().is_success:
        assert f"{file.tell():,} bytes" in problem_detail(upload.result(), 413)
    assert service.upload(loans(seed=file.tell()).write_csv().encode())
    until(lambda: not list(service.home.glob("scratch/*/upload")))


def test_answer_too_large_for_memory_is_refused_with_both_figures(service):
    table = pl.DataFrame({"x": np.arange(2997) % 999, "y": [f"c{i % 999}" for i in range(2997)]})
    spec = QUICK | {"space": {"units": 4, "layers": 1, "epochs": 1}, "validation": {"folds": 3}}
    job = service.search(dataset=service.upload(table.write_csv().encode()), target="y", **spec)

    answer = service.http.post(f"/v1/jobs/{job}/predict", json={"rows": [{"x": 1}] * 10**6})

    assert "would take 27.9 GiB, and this machine allows" in problem_detail(answer, 413)


def test_delete_that_races_calls_on_the_model_gives_only_problems(service, dataset):
    job, statuses = service.search(dataset=dataset, **only("repaid"), **QUICK), []

    def download():
        while (answer := service.http.get(f"/v1/jobs/{job}/model")).is_success:
            statuses.append(200)
        statuses.append(answer.json()["status"])

    threads = [threading.Thread(target=download) for _ in range(2)]
    for thread in threads:
        thread.start()
    until(lambda: statuses)
    service.call("DELETE", f"/v1/jobs/{job}")
    for thread in threads:
        thread.join()

    assert sorted(statuses)[-3:] == [200, 404, 404]


def test_missing_files_are_problems_and_a_500_is_logged_and_counted(service):
    table = loans(seed=11).write_csv().encode()
    spec = {"dataset": service.upload(table), **only("repaid"), **QUICK}
    job = service.search(**spec)
    service.tracked_result(job)
    (service.home / "datasets" / f"{spec['dataset']}.parquet").unlink()
    (service.home / "jobs" / job / "hard_examples.npz").unlink()

    assert "Upload it again" in problem_detail(service.http.post("/v1/jobs", json=spec), 409)
    assert service.upload(table) == spec["dataset"]
    assert service.call("POST", "/v1/plans", json=spec)
    assert "log" in problem_detail(service.http.get(f"/v1/jobs/{job}/hard-examples"), 500)
    counted = 'foldwise_request_seconds_count{route="list_hard_examples",status="500"} 1'
    assert counted in service.http.get("/metrics").text
    assert "hard_examples.npz" in service.log.read_text()


@pytest.mark.parametrize(
    "change",
    [
        {"columns": {"region": {"order": ["north", "\ud800"]}}},
        {"columns": {"\ud800": {"drop": True}}},
        {"space": {"activation": ["\udfff"]}},
        {"target": "\ud800"},
    ],
)
def test_half_a_surrogate_pair_is_refused(service, dataset, change):
    body = json.dumps({"dataset": dataset, "target": "repaid"} | change)
    for path in ("/v1/jobs", "/v1/plans"):
        answer = service.http.post(path, content=body, headers={"Content-Type": "application/json"})
        assert next(iter(change)) in problem_detail(answer, 422)


def test_browser_stops_following_a_job_that_has_ended(service, dataset, page):
    job = service.submit(dataset=dataset, **only("repaid"), **QUICK)
    page.goto(f"{service.url}/health")

    page.evaluate("url => { window.events = new EventSource(url) }", f"/v1/jobs/{job}/events")

    page.wait_for_function("events.readyState === EventSource.CLOSED", timeout=120_000)
    assert service.job(job)["state"] == "succeeded"


def test_upload_form_of_the_api_docs_sends_only_the_file(service, loans_file, dataset, page):
    page.goto(f"{service.url}/docs")
    page.get_by_text("Upload Dataset").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("input[type=file]").set_input_files(loans_file)

    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text(dataset)
