import json
import subprocess
import sys

import pytest
from running import problem_detail as detail
from samples import QUICK, loans, only


@pytest.fixture(scope="module")
def job(service, dataset):
    return service.search(dataset=dataset, **only("repaid"), **QUICK)


def test_upload_describes_the_columns_and_is_parsed_once(service, dataset, loans_file):
    response = service.http.post("/v1/datasets", files={"file": loans_file.read_bytes()})

    assert response.status_code == 201
    assert (response.json()["id"], response.json()["rows"]) == (dataset, 400)
    assert response.json()["columns"][1:3] == [
        {"name": "age", "kind": "number", "missing": 24},
        {"name": "region", "kind": "category", "missing": 18},
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sheduler": "asha"}, ["sheduler", "'scheduler'"]),
        ({"search": {"trails": 3}}, ["search.trails", "'trials'"]),
        ({"columns": {"age": {"dorp": True}}}, ["columns.age.dorp", "'drop'"]),
        ({"space": {"learning_rat": 0.1}}, ["space.learning_rat", "'learning_rate'"]),
        ({"target": "repayed"}, ["target", "repayed", "repaid"]),
        ({"target": None}, ["target"]),
        ({"dataset": "abc"}, ["dataset", "abc", "Upload"]),
        ({"space": {"units": {"int": [64, 8]}}}, ["space.units", "empty", "[8, 64]"]),
        ({"space": {"units": []}}, ["space.units", "[]"]),
        ({"validation": {"folds": 401}}, ["validation.folds", "401"]),
        ({"validation": {"folds": 2}}, ["validation.folds=2", "3"]),
        ({"metric": "rmse"}, ["metric=rmse", "binary", "log_loss"]),
        ({"search": {"time": -1}}, ["search.time=-1", "greater than 0"]),
        ({"resources": {"cpus": 3}}, ["resources.cpus=3", "2 CPU"]),
        ({"space": {"units": 16_000, "layers": 8}}, ["space.units=16000", "limit"]),
        (
            {"space": {"l2": {"uniform": [0, 1]}}, "search": {"algorithm": "grid"}},
            ["space.l2", "list"],
        ),
    ],
)
def test_bad_job_is_refused_with_the_field_and_the_fix(service, dataset, change, words):
    before = service.call("GET", "/v1/jobs")["items"]
    body = {"dataset": dataset, **only("repaid")} | change

    for path in ("/v1/jobs", "/v1/plans"):
        message = detail(service.http.post(path, json=body), 422)
        assert all(word in message for word in words), message
    assert len(service.call("GET", "/v1/jobs")["items"]) == len(before)


def test_plan_resolves_the_job_and_names_a_leak(service, loans_file, tmp_path):
    table = loans().select("income", "age", "repaid", verdict="repaid")
    table.write_csv(tmp_path / "leaky.csv")
    body = {"dataset": service.upload(tmp_path / "leaky.csv"), "target": "repaid", **QUICK}

    plan = service.call("POST", "/v1/plans", json=body)

    assert (plan["trials"], plan["spec"]["preset"]) == (2, "plain")
    assert plan["split"]["test"] == [100] * 4
    leak = {"code": "leak", "column": "verdict"}
    for warnings in (plan["warnings"], service.result(service.search(**body))["warnings"]):
        assert any(leak.items() <= warning.items() for warning in warnings)


def test_idempotency_key_returns_the_first_job_and_refuses_another(service, dataset):
    body, key = {"dataset": dataset, **only("repaid"), **QUICK}, {"Idempotency-Key": "once"}

    first, second = (service.http.post("/v1/jobs", json=body, headers=key) for _ in range(2))

    assert (first.status_code, second.status_code) == (202, 202)
    assert first.json()["id"] == second.json()["id"]
    other = service.http.post("/v1/jobs", json=body | {"scheduler": "none"}, headers=key)
    assert "Idempotency-Key" in detail(other, 422)


def test_events_follow_a_job_to_its_end(service, dataset):
    job = service.submit(dataset=dataset, **only("repaid"), **QUICK)

    response = service.http.get(f"/v1/jobs/{job}/events")

    assert response.headers["content-type"].startswith("text/event-stream")
    events = [
        json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")
    ]
    assert (events[-1]["state"], events[-1]["progress"]["running"]) == ("succeeded", 0)


def test_trials_come_in_pages(service, job):
    first = service.call("GET", f"/v1/jobs/{job}/trials?limit=1")
    second = service.call("GET", f"/v1/jobs/{job}/trials?limit=1&cursor={first['next']}")

    assert first["items"] + second["items"] == service.trials(job)
    assert second["next"] is None
    assert "limit" in detail(service.http.get(f"/v1/jobs/{job}/trials?limit=1001"), 422)


def test_prediction_takes_any_order_extras_blanks_and_unseen_values(service, job):
    row = {"income": 52_000, "age": 30, "region": None}
    rows = [row, {"note": "x", "region": "atlantis", "age": "30", "income": 52_000.0}]

    answer = service.predict(job, rows)

    assert answer["predictions"] == ["yes", "yes"]
    assert sum(answer["probabilities"][0].values()) == pytest.approx(1)
    assert service.predict(job, []) == {"predictions": [], "probabilities": []}
    missing = service.http.post(f"/v1/jobs/{job}/predict", json={"rows": [{"income": 1, "age": 2}]})
    assert "region" in detail(missing, 422)


def test_ten_thousand_rows_are_predicted_in_order(service, job):
    rows = loans(10_000, seed=2).to_dicts()

    answer = service.predict(job, rows)

    assert answer["probabilities"][-1] == pytest.approx(
        service.predict(job, rows[-1:])["probabilities"][0], abs=1e-5
    )


def test_deleting_frees_the_disk(service, tmp_path):
    loans(seed=3).write_csv(tmp_path / "other.csv")
    dataset = service.upload(tmp_path / "other.csv")
    job = service.search(dataset=dataset, **only("repaid"), **QUICK)
    assert job in detail(service.http.delete(f"/v1/datasets/{dataset}"), 409)

    assert service.http.delete(f"/v1/jobs/{job}").status_code == 204
    assert service.http.delete(f"/v1/datasets/{dataset}").status_code == 204

    assert job in detail(service.http.get(f"/v1/jobs/{job}"), 404)
    assert not [*service.home.rglob(f"{job}*"), *service.home.rglob(f"{dataset}*")]


@pytest.mark.parametrize("body", [b"{", b"[" * 100_000, b"\xff", b'{"rows": 3}', b""])
def test_malformed_bodies_are_problems_too(service, job, body):
    for path in ("/v1/jobs", f"/v1/jobs/{job}/predict"):
        response = service.http.post(
            path, content=body, headers={"Content-Type": "application/json"}
        )
        assert detail(response, 400 if response.status_code == 400 else 422)


def test_oversized_body_is_refused(service):
    assert "limit" in detail(service.http.post("/v1/jobs", content=b" " * 3 * 2**20), 413)


def test_foreign_host_and_origin_are_refused(service):
    assert "Host" in detail(service.http.get("/v1/jobs", headers={"Host": "example.org"}), 400)
    assert "Origin" in detail(
        service.http.get("/v1/jobs", headers={"Origin": "http://example.org"}), 403
    )
    assert service.http.get("/v1/jobs", headers={"Origin": service.url}).is_success


def test_every_call_is_documented(service):
    paths = service.call("GET", "/openapi.json")["paths"]

    assert {"/v1/datasets", "/v1/jobs", "/v1/jobs/{id}/predict", "/health"} <= paths.keys()
    for operations in paths.values():
        for operation in operations.values():
            assert operation["description"]
            assert "application/problem+json" in operation["responses"]["422"]["content"]


@pytest.mark.parametrize("module", ["api.server", "cli.main", "sdk.client", "cli.home_commands"])
def test_interfaces_load_neither_torch_nor_ray(module):
    heavy = {"torch", "ray", "lightgbm"}
    code = f"import sys, foldwise.service.{module}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
