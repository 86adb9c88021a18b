import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import typer
import yaml
from samples import bars, npz, reviews

from foldwise.service.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def follow(service, tmp_path):
    """Runs a page's shell blocks as one script, and its Python blocks as another."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples" / "churn.csv", tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = service.environment | {"FOLDWISE_URL": service.url, "PATH": path}

    def follow(page, *languages, edit=str):
        printed = ""
        for language in languages:
            script = "\n".join(blocks(ROOT / "docs" / page, language))
            # The service here is on another port, and has the example installed already.
            script = script.replace("http://127.0.0.1:8000", service.url).replace(
                "pip install", ":"
            )
            program = (
                ["python", "-c"] if language == "python" else ["bash", "-eo", "pipefail", "-c"]
            )
            printed = subprocess.check_output(
                [*program, edit(script)], cwd=tmp_path, env=variables, text=True
            )
        return printed

    return follow


def test_tutorial_works_word_for_word(follow, tmp_path):
    assert "probability_yes" in follow("tutorial.md", "sh", "python")
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 901
    assert "On new rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_images_page_works_word_for_word(follow):
    *_, header, row = follow("images.md", "python", "sh").splitlines()

    assert (header[:15], row[:2]) == ("y,probability_0", "3,")


def test_custom_models_page_works_word_for_word(follow):
    (shown,) = blocks(ROOT / "docs" / "custom-models.md", "python")
    (registration,) = blocks(ROOT / "docs" / "custom-models.md", "toml")

    assert shown == (ROOT / "examples" / "plugin" / "residual.py").read_text()
    assert registration == (ROOT / "examples" / "plugin" / "pyproject.toml").read_text()
    assert len((shown + registration).splitlines()) < 30
    assert follow("custom-models.md", "sh").count("width=") == 2


def with_few_trials(script):
    return re.sub(r"(trials[= ]|trials\": )(\d)\d+", r"\g<1>\2", script)


def test_page_on_your_own_code_works_with_fewer_trials(follow, tmp_path):
    spec = tmp_path / "examples" / "tune" / "job.yaml"
    assert blocks(ROOT / "docs" / "your-own-code.md", "yaml")[0] == spec.read_text()
    spec.write_text(spec.read_text().replace("trials: 20", "trials: 2"))

    commands = follow("your-own-code.md", "sh", edit=with_few_trials)
    python = follow("your-own-code.md", "python", edit=with_few_trials)

    assert len(re.findall(r"Best trial: \d of 2, with val_loss=\d", commands)) == 2
    assert re.search(r"Best trial: \d of 1, with accuracy=\d", commands)
    assert re.search(r'"state":"completed".*"values":{"loss":0.31}', commands)
    assert "values.error" in python
    assert "'weights': " in python


@pytest.mark.parametrize("library", ["foldwise", "optuna"])
@pytest.mark.slow
def test_same_study_runs_in_both_libraries(service, tmp_path, library):
    pytest.importorskip(library)
    shared, *studies = blocks(ROOT / "docs" / "from-optuna.md", "python")
    (study,) = [each for each in studies if f"import {library}" in each]

    command = [sys.executable, "-c", with_few_trials(shared + study)]
    printed = subprocess.check_output(command, cwd=tmp_path, env=service.environment, text=True)

    assert re.fullmatch(r"{'lr': .*} 0\.\d+\n", printed)


def test_rest_page_works_word_for_word(follow):
    assert '"estimate":{"value"' in follow("interfaces.md", "sh")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "yaml")], ids=lambda page: page.name
)
def test_every_job_in_the_docs_can_run(service, page):
    table = pl.read_csv(ROOT / "examples" / "churn.csv").with_columns(
        reviews(900)["review"], postcode=pl.int_range(900) % 7, note=0, grade=pl.lit("A")
    )
    x, y = bars()
    is_of_images = page.name == "images.md"
    dataset = service.upload(npz(x=x, y=y) if is_of_images else table.write_csv().encode())
    usual = {"dataset": dataset, "target": "y" if is_of_images else "churned"}
    if page.name == "your-own-code.md":
        usual = {}

    for text in [
        *blocks(page, "yaml"),
        *[(ROOT / "examples" / "search.yaml").read_text()] * (page.name == "jobs.md"),
    ]:
        fields = usual | yaml.safe_load(text)
        plan = service.call("POST", "/v1/plans", json=fields)
        assert "ignored_setting" not in {warning["code"] for warning in plan["warnings"]}


def test_every_command_in_the_docs_exists_with_its_options():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(app).commands

    for name, rest in re.findall(r"(?:^|`|scripts/)foldwise ([a-z][a-z-]*)([^`#|\n]*)", text, re.M):
        known = {option for each in commands[name].params for option in each.opts}
        assert set(re.findall(r"--[a-z-]+", rest.partition(" -- ")[0])) <= known, name
    for script in re.findall(r"\b(?:benchmarks|scripts|examples)/[\w./-]*\w", text):
        assert (ROOT / script).exists()


def test_reference_lists_every_call(service):
    page = (ROOT / "docs" / "interfaces.md").read_text(encoding="utf-8")
    assert [
        path for path in service.call("GET", "/openapi.json")["paths"] if f"{path}`" not in page
    ] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_their_anchors_lead_somewhere(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []
