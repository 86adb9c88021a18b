import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_tutorial_works_word_for_word(service, tmp_path):
    shutil.copy(ROOT / "examples" / "churn.csv", tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = service.environment | {"FOLDWISE_URL": service.url, "PATH": path}

    for language, program in (("sh", ["bash", "-ec"]), ("python", ["python", "-c"])):
        script = "\n".join(blocks(ROOT / "docs" / "tutorial.md", language))
        printed = subprocess.check_output(
            [*program, script], cwd=tmp_path, env=variables, text=True
        )

    assert "probability_yes" in printed
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 901
    assert "On new rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_example_jobs_can_run(service):
    dataset = service.upload(ROOT / "examples" / "churn.csv")
    for text in (
        *blocks(ROOT / "docs" / "jobs.md", "yaml"),
        (ROOT / "examples" / "search.yaml").read_text(),
    ):
        assert service.call("POST", "/v1/plans", json=yaml.safe_load(text) | {"dataset": dataset})[
            "trials"
        ]


def test_reference_lists_every_call(service):
    page = (ROOT / "docs" / "interfaces.md").read_text(encoding="utf-8")
    assert [
        path for path in service.call("GET", "/openapi.json")["paths"] if f"{path}`" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
