"""Our own pages, in a real browser."""

import pytest
from playwright.sync_api import expect
from running import until
from samples import ENDLESS, QUICK, loans, only

import foldwise

TARGET = "<img src=x onerror=alert(1)>'"
LABELS = {"yes": "<b>yes</b>", "no": "</script>&lt;"}
SPACE = QUICK["space"] | {"units": [8, 16], "l2": {"log_uniform": [1e-6, 0.1]}}


@pytest.fixture
def visit(page):
    """Opens a page, and fails the test on any console error or request to elsewhere."""
    tab, trouble = page.context.browser.new_page(), []
    tab.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    tab.on("pageerror", lambda error: trouble.append(str(error)))
    tab.on("dialog", lambda dialog: trouble.append(dialog.message))
    tab.on("requestfailed", lambda request: trouble.append(request.url))

    def go(url):
        tab.goto(url)
        expect(tab.locator(".plot:not(.js-plotly-plot)")).to_have_count(0)
        return tab

    yield go
    tab.close()
    assert trouble == []


@pytest.fixture(scope="module")
def marked_up_job(service, tmp_path_factory):
    table, file = loans(), tmp_path_factory.mktemp("html") / "<i>loans.csv"
    columns = {TARGET: table["repaid"].replace(LABELS), "<u>same</u>": 1}
    table.select("income", "age", **columns).write_csv(file)
    spec = QUICK | {"space": SPACE, "baselines": True, "search": {"trials": 12}}
    return service.search(dataset=service.upload(file), target=TARGET, **spec)


def test_report_works_from_a_file_and_shows_markup_as_text(service, marked_up_job, visit, tmp_path):
    assert service.command("report", marked_up_job, "-o", tmp_path / "r.html").returncode == 0

    tab = visit((tmp_path / "r.html").as_uri())

    expect(tab.locator("h1")).to_contain_text("On new rows, expect log_loss of about")
    for text in (TARGET, "<i>loans.csv", "<u>same</u>", "better than a constant guess"):
        expect(tab.locator("section")).to_contain_text(text)
    titles = {
        "Best score over time",
        "Parallel coordinates",
        "Hyperparameter importance",
        "Calibration",
    }
    assert titles | {"Learning curves", "Loss of the best trial", "l2"} <= set(
        tab.locator("h3").all_inner_texts()
    )
    names = tab.locator("figure", has_text="Parallel coordinates").locator(".xtick text")
    assert [name.is_visible() for name in names.all()] == [True] * 4
    matrix = tab.locator("figure", has_text="Confusion matrix")
    assert set(matrix.locator(".xtick text").all_text_contents()) == set(LABELS.values())
    assert tab.locator("main img, main i, main u").count() == 0
    tab.set_viewport_size({"width": 380, "height": 800})
    until(lambda: tab.locator("html").evaluate("page => page.scrollWidth") <= 380, seconds=20)


def test_job_list_links_to_reports_and_dashboards(service, marked_up_job, visit):
    tab = visit(service.url)

    expect(tab.locator("tr", has_text=marked_up_job)).to_contain_text(TARGET)
    links = {tab.get_by_role("link", name=name).get_attribute("href") for name in ("MLflow", "Ray")}
    assert links == set(service.call("GET", "/health").values())
    tab.get_by_role("link", name=marked_up_job).click()
    expect(tab.locator("h1")).to_contain_text("On new rows")


def test_report_works_while_the_job_runs_and_for_numbers(service, dataset, visit):
    space = ENDLESS["space"] | {"l2": 0, "epochs": [3, 1_000_000]}
    job = service.submit(dataset=dataset, **only("amount"), **ENDLESS | {"space": space})
    url = f"{service.url}/v1/jobs/{job}/report"
    try:
        until(lambda: service.job(job)["progress"]["completed"])
        expect(visit(url).locator("section")).to_contain_text("best validation rmse so far")
    finally:
        service.call("POST", f"/v1/jobs/{job}/cancel")
    service.wait(job)

    expect(visit(url).get_by_role("heading", name="Residuals")).to_be_visible()


def test_report_of_a_job_on_a_dataset_shows_its_pareto_front(service, dataset, visit):
    spec = QUICK | only("repaid") | {"objectives": {"metric": "minimize", "size": "minimize"}}
    spec |= {"space": QUICK["space"] | {"units": [1, 16]}, "name": "small", "tags": {"a": "b"}}
    front = service.result(service.search(dataset=dataset, **spec))["pareto"]

    tab = visit(f"{service.url}/v1/jobs/small/report")

    assert tab.locator("#front td:first-child").all_inner_texts() == [str(t["id"]) for t in front]
    expect(tab.locator("figure", has_text="log_loss against size")).to_contain_text("(parameters)")
    expect(tab.locator("#front")).to_contain_text(f"The model is trial {front[0]['id']}.")
    expect(tab.locator("section")).to_contain_text("a: b")


def test_report_follows_a_study_and_shows_its_names_as_text(service, visit):
    loss, size, choice = "<b>loss</b>", "<a href='x'>size", "<i>kind</i>"
    space = {choice: list(LABELS.values()), TARGET: {"log_uniform": [0.01, 1]}}
    objectives = {loss: "minimize", size: "maximize"}
    fields = {"name": "<u>mine & more", "tags": {"team": "<u>risk"}, "algorithm": "random"}
    study = foldwise.Study(space, objectives, url=service.url, trials=12, **fields)
    tab = visit(service.url)
    expect(tab.locator("tr", has_text=study.id)).to_contain_text("team: <u>risk")
    tab.get_by_role("link", name=fields["name"]).click()
    expect(tab.locator("h1")).to_contain_text("waiting for its first trial")

    study.tell(study.ask(), error=f"It broke.\n{TARGET}\nValueError: <u>bad")
    expect(visit(tab.url).locator("h1")).to_have_text("No trial has a result yet")
    expect(tab.locator("#failed summary")).to_have_text("Trial 1: It broke. ValueError: <u>bad")
    for _ in range(10):
        trial = study.ask()
        trial.report(0, {loss: 13 - trial.id})
        study.tell(trial, {size: 5 if trial.id == 4 else 1})
    expect(visit(tab.url).locator("h1")).to_have_text(f"The best {loss} so far is 2, from trial 11")
    study.tell(study.ask(), {loss: 1e308, size: 1})

    expect(visit(tab.url).locator("h1")).to_have_text(f"The best {loss} is 2, from trial 11")
    assert tab.locator("#front td:first-child").all_inner_texts() == ["11", "4"]
    assert tab.locator("#config dd").all_inner_texts() == list(map(str, study.best.config.values()))
    drawn = set(tab.locator(".plot svg text").all_text_contents())
    assert {loss, choice, f"{size}higher is better", *LABELS.values()} <= drawn
    importance = tab.locator("figure", has_text=f"importance for {loss}")
    assert choice in importance.locator(".ytick text").all_text_contents()
    assert tab.locator("main img, main i, main u, .plot a").count() == 0
    tab.set_viewport_size({"width": 380, "height": 800})
    until(lambda: tab.locator("html").evaluate("page => page.scrollWidth") <= 380, seconds=20)
