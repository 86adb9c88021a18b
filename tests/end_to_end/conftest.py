import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from running import RunningService
from samples import TEXT_MODEL, loans, save_image_model

from foldwise.service.processes.environment import QUIET_MLFLOW

# The tests call MLflow's client too.
os.environ.update(QUIET_MLFLOW)


@pytest.fixture(scope="session")
def loans_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("tables") / "loans.csv"
    loans().write_csv(file)
    return file


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder in which pip has installed the example of a custom model."""
    source, target = tmp_path_factory.mktemp("source") / "plugin", tmp_path_factory.mktemp("site")
    shutil.copytree(Path(__file__).parents[2] / "examples" / "plugin", source)
    options = ["--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, source], check=True)
    return target


@pytest.fixture(scope="session")
def image_model(tmp_path_factory):
    return save_image_model(tmp_path_factory.mktemp("image-model"))


@pytest.fixture(scope="session")
def service(tmp_path_factory, plugins, image_model):
    variables = {
        "FOLDWISE_CPUS": "2",
        "FOLDWISE_TEXT_MODELS": TEXT_MODEL,
        "FOLDWISE_IMAGE_MODELS": str(image_model),
        "PYTHONPATH": str(plugins),
    }
    with RunningService(tmp_path_factory.mktemp("home"), **variables) as running:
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
