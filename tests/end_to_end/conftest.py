import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from running import RunningService
from samples import loans

from foldwise.service.processes.environment import QUIET_MLFLOW

# The tests call MLflow's client too.
os.environ.update(QUIET_MLFLOW)


@pytest.fixture(scope="session")
def loans_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("tables") / "loans.csv"
    loans().write_csv(file)
    return file


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with RunningService(tmp_path_factory.mktemp("home"), FOLDWISE_CPUS="2") as running:
        yield running


@pytest.fixture(scope="session")
def dataset(service, loans_file):
    return service.upload(loans_file)


@pytest.fixture(scope="module")
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()
