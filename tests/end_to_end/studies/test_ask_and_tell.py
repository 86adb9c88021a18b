"""Studies on a service: over REST, through `Study(url=...)`, and with agents."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from running import FOLDWISE, RunningService, problem_detail, until
from samples import only

from foldwise import Client, Study

STUDY = {"objectives": {"loss": "minimize"}, "space": {"x": {"uniform": [0, 1]}}}


def post(service, job, tail, **body):
    return service.http.post(f"/v1/jobs/{job}/{tail}", json=body or None)


def test_ask_report_and_tell(service):
    two = {"objectives": {"loss": "minimize", "size": "minimize"}, "search": {"trials": 3}}
    job = service.submit(**STUDY | two)
    trials = [post(service, job, "ask").json() for _ in range(3)]
    assert post(service, job, "ask").status_code == 204
    assert "No trial has finished" in problem_detail(
        service.http.get(f"/v1/jobs/{job}/result"), 409
    )

    assert post(service, job, "trials/1/report", step=0, values={"loss": 3}).json() == {
        "stop": False
    }
    assert "'size'" in problem_detail(post(service, job, "trials/1/tell", values={"loss": 1}), 422)
    for _ in range(2):
        told = post(service, job, "trials/1/tell", values={"loss": 1, "size": 9}).json()
    post(service, job, "trials/2/tell", values={"loss": 2, "size": 3})
    nan = {"content": '{"values": {"loss": NaN, "size": 1}}'}
    service.call(
        "POST", f"/v1/jobs/{job}/trials/3/tell", **nan, headers={"Content-Type": "application/json"}
    )

    assert (told["state"], told["config"]) == ("completed", trials[0]["config"])
    assert [trial["state"] for trial in service.trials(job)] == ["completed", "completed", "failed"]
    result = service.result(job)
    assert (result["best"], [trial["id"] for trial in result["pareto"]]) == (told, [1, 2])
    assert service.wait(job)["state"] == "succeeded"
    assert "no trial 4" in problem_detail(post(service, job, "trials/4/tell", error="x"), 404)
    assert "no model" in problem_detail(service.http.get(f"/v1/jobs/{job}/model"), 409)


def test_trial_whose_lease_runs_out_is_handed_out_again(service):
    job = service.submit(**STUDY, search={"trials": 1}, lease=1)
    first = post(service, job, "ask", key="mine").json()
    assert post(service, job, "ask", key="mine").json() == first

    second = until(lambda: post(service, job, "ask").content, pause=0.2)

    assert json.loads(second) == first | {"attempt": 2}
    assert post(service, job, "trials/1/report", attempt=1).json() == {"stop": True}
    problem_detail(post(service, job, "trials/1/tell", attempt=1, values={"loss": 0}), 410)
    post(service, job, "trials/1/tell", attempt=2, values={"loss": 5})
    assert service.result(job)["best"]["values"] == {"loss": 5}


def test_client_keeps_its_lease_while_it_trains_and_releases_it_on_closing(service):
    with Study(**STUDY, trials=1, lease=2, url=service.url) as study:
        trial = study.ask()
        time.sleep(3)
        assert post(service, study.id, "ask").status_code == 204

    assert post(service, study.id, "ask").json()["config"] == trial.config


def test_study_is_named_listed_cancelled_extended_and_deleted(service):
    name, client = "größe? 50% #1", Client(service.url)
    study = Study(**STUDY, trials=5, name=name, tags={"team": "risk", "n": 3}, url=service.url)
    study.tell(study.ask(), loss=1)
    late, interrupted = study.ask(), study.ask()
    assert "is taken" in problem_detail(
        service.http.post("/v1/jobs", json=STUDY | {"name": name}), 409
    )

    assert client.cancel(name).state == "cancelled"

    assert late.report(0, loss=0.5)
    assert study.tell(late).values == study.best.values == {"loss": 0.5}
    assert study.ask() is None
    for only_some in ({"name": name}, {"tag": ["team:risk", "n=3"], "state": "cancelled"}):
        assert [job.id for job in client.jobs(**only_some)] == [study.id]
    assert client.jobs(tag="team:other") == []
    assert "größe" in service.command("jobs", "--tag", "team").stdout
    client.extend(name, trials=1)
    ran = [study.tell(trial, loss=2).id for trial in iter(study.ask, None)]
    assert ran == [interrupted.id, 4]
    assert client.wait(name, progress=False).best.id == late.id
    client.delete(name)
    assert not (service.home / "jobs" / study.id).exists()
    assert service.http.get(f"/v1/jobs/{study.id}").status_code == 404


def test_job_on_a_dataset_has_a_name_and_a_warm_start_but_hands_out_no_trials(service, dataset):
    space = {"units": 4, "layers": 1, "epochs": 2, "learning_rate": {"log_uniform": [1e-4, 0.1]}}
    spec = {"dataset": dataset, **only("repaid"), "space": space, "baselines": False}
    spec |= {"validation": {"folds": 3}}
    service.search(**spec, search={"trials": 4}, name="january")

    job = service.search(**spec, search={"trials": 2}, warm_start="january")

    assert service.job(job)["spec"]["warm_start"] == service.job("january")["id"]
    assert len(service.trials(job)) == 2
    assert service.predict("january", [{"income": 1, "age": 30, "region": None}])["predictions"]
    assert "runs its own trials" in problem_detail(post(service, job, "ask"), 409)


@pytest.mark.slow
def test_32_holders_lose_and_double_nothing_through_a_kill(tmp_path):
    runs, halfway, connected = [], threading.Event(), threading.Barrier(32)

    def work(_):
        study = Study(name="many", url=service.url)
        connected.wait(120)
        while trial := study.ask():
            runs.append((trial.id, trial.config["x"]))
            trial.report(0, loss=1)
            if len(runs) > 100:
                halfway.set()
            study.tell(trial, loss=trial.config["x"])

    with RunningService(tmp_path) as service:
        job = service.submit(**STUDY, name="many", search={"trials": 200, "algorithm": "random"})
        with ThreadPoolExecutor(32) as threads:
            done = threads.map(work, range(32))
            halfway.wait(120)
            service.restart()
            list(done)
        stored = [(trial["id"], trial["values"]["loss"]) for trial in service.trials(job)]

        assert sorted(runs) == stored
        assert len({x for _, x in stored}) == 200
        assert service.job(job)["state"] == "succeeded"


def test_agents_run_a_command_until_the_job_ends(service, tmp_path):
    (spec := tmp_path / "job.yaml").write_text(
        "objectives: {loss: minimize}\nspace: {x: [1e-3, 1, 2, 3], word: 'a b;$(c)'}\n"
    )
    job = service.command("submit", "--spec", spec).stdout.strip()
    code = (
        "import sys; assert sys.argv[2] == 'a b;$(c)'; print('loss=', 1 / (float(sys.argv[1]) - 3))"
    )
    command = [FOLDWISE, "agent", job, "--url", service.url, "--", sys.executable, "-c", code]

    agents = [subprocess.Popen([*command, "{x}", "{word}"]) for _ in range(2)]

    assert [agent.wait(120) for agent in agents] == [0, 0]
    (failed,) = [trial for trial in service.trials(job) if trial["state"] == "failed"]
    assert "ZeroDivisionError" in failed["error"]
    assert 0.001 in service.job(job)["spec"]["space"]["x"]
    assert "with loss=-1\n  x=2\n" in service.command("watch", job).stdout


def test_killed_agent_leaves_no_process_and_its_trial_is_run_again(service, tmp_path):
    job = service.submit(**STUDY, search={"trials": 1}, lease=1)
    command = [FOLDWISE, "agent", job, "--url", service.url, "--", "sh", "-c"]
    first = subprocess.Popen([*command, "touch began; sleep 600", "{x}"], cwd=tmp_path)
    until((tmp_path / "began").exists)

    first.kill()
    first.wait()

    until(lambda: all(p.info["cwd"] != str(tmp_path) for p in psutil.process_iter(["cwd"])), 20)
    subprocess.run([*command, "echo loss=2", "{x}"], check=True, timeout=120)
    assert [(t["id"], t["values"]) for t in service.trials(job)] == [(1, {"loss": 2})]


DEEP = "[" * 900 + "]" * 900
ODD_VALUES = (DEEP, r'"\u0000"', r'"\ud800"', "NaN", "1e308", "9" * 400, "-1", "true", "null", "{}")
ODD_BODIES = {
    "/v1/jobs": [
        '{"objectives": {"loss": "minimize"}, "space": {"x": [1, 2]}, ' + field + "}"
        for field in ('"name": @', '"tags": {"a": @}', '"tags": @', '"warm_start": @', '"lease": @')
    ]
    + ['{"objectives": {"loss": "minimize"}, "space": ' + s + "}" for s in ('{"x": @}', "{@: 1}")]
    + ['{"objectives": ' + each + ', "space": {"x": 1}}' for each in ("@", '{@: "minimize"}')],
    "ask": ['{"key": @}', '{"lease": @}', "@"],
    "report": ['{"step": @, "values": {"loss": 1}}', '{"values": {"loss": @}}', '{"attempt": @}'],
    "tell": ['{"values": {"loss": @}}', '{"values": {"loss": 1, @: 2}}', '{"error": @}'],
}


def test_users_are_kept_apart_odd_input_is_no_server_error_and_leases_outlast_an_outage(
    tmp_path, postgres
):
    variables = {"FOLDWISE_TOKENS": "ann:a,bob:b", "FOLDWISE_DATABASE_URL": postgres.new_database()}
    with RunningService(tmp_path, token="a", **variables) as service:
        job = service.submit(**STUDY, name="ours", tags={"team": "a"}, search={"trials": 500})
        check_odd_input(service, job)
        check_other_user(service, job)
        check_outage(service, postgres)


def check_odd_input(service, job):
    headers, errors = {"Content-Type": "application/json"}, []
    for route, bodies in ODD_BODIES.items():
        for body in (body.replace("@", value) for body in bodies for value in ODD_VALUES):
            path = f"/v1/jobs/{job}/ask" if route == "ask" else route
            if route in ("report", "tell"):
                path = f"/v1/jobs/{job}/trials/{post(service, job, 'ask').json()['id']}/{route}"
            response = service.http.post(path, content=body, headers=headers)
            errors += [(route, body[:100])] * response.is_server_error
    for path, methods in service.call("GET", "/openapi.json")["paths"].items():
        for method in methods.keys() - {"delete"} if "{id}" in path else ():
            for each in ("ours", "%00") if not path.endswith(("cancel", "events")) else ("%00",):
                url = path.format(id=each, trial=10**30, other=each)
                errors += [url] * service.http.request(method, url, json={}).is_server_error
    assert errors == []


def check_other_user(service, job):
    bob = {"headers": {"Authorization": "Bearer b"}}
    for reference in (job, "ours"):
        for tail in ("ask", "trials/1/report", "trials/1/release", "cancel"):
            problem_detail(service.http.post(f"/v1/jobs/{reference}/{tail}", json={}, **bob), 404)
        warm = service.http.post("/v1/jobs", json=STUDY | {"warm_start": reference}, **bob)
        assert "There is no job" in problem_detail(warm, 422)
    assert service.call("GET", "/v1/jobs?tag=team:a", **bob)["items"] == []
    assert Study(**STUDY, name="ours", url=service.url, token="b").id != job


def check_outage(service, postgres):
    job = service.submit(**STUDY, search={"trials": 1}, lease=4)
    post(service, job, "ask")
    postgres.stop()
    time.sleep(4)
    refused = post(service, job, "trials/1/report", attempt=1)
    postgres.start()

    assert (refused.status_code, post(service, job, "ask").status_code) == (503, 204)
