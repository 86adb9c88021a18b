"""A real `foldwise serve`, driven over REST. The benchmarks use it too."""

import contextlib
import io
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
import psutil

FOLDWISE = str(Path(sys.executable).with_name("foldwise"))
ENDED = ("succeeded", "failed", "cancelled")


def environment(home, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FOLDWISE_")}
    return inherited | {"FOLDWISE_HOME": str(home)} | variables


def until(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(pause)
    return value


def processes_of(home):
    """Every live process that works in this home, whoever its parent now is."""
    found = []
    for process in psutil.process_iter():
        try:
            # Ray's process titles overwrite the environment, but the folder stays.
            is_ours = process.cwd().startswith(str(home))
            is_ours = is_ours or process.environ().get("FOLDWISE_HOME") == str(home)
            if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except psutil.Error:
            continue
    return found


def problem_detail(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


class RunningService:
    def __init__(self, home, *arguments, token=None, cwd=None, **variables):
        self._cwd = cwd
        self.home, self.environment = Path(home), environment(home, **variables)
        self.log = self.home / "serve.log"
        self._arguments = arguments or ("--port", "0")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def start(self, is_healthy=True):
        command = [FOLDWISE, "serve", *self._arguments]
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=self._cwd,
            )
        self.announcement = "".join(self.process.stdout.readline() for _ in range(3))
        assert self.announcement, self.log.read_text()
        self.url = re.search(r"API +(\S+)", self.announcement)[1]
        self.http = httpx.Client(
            base_url=self.url, headers=self._headers, timeout=300, trust_env=False
        )
        until(lambda: self.http.get("/health").is_success or not is_healthy)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.communicate(timeout=60)
        self.http.close()
        return self.process.returncode

    def restart(self, how=signal.SIGKILL):
        """At the same address."""
        self.stop(how)
        self._arguments = ("--port", self.url.rpartition(":")[2])
        return self.start()

    def worker_titles(self):
        titles = []
        for process in processes_of(self.home):
            with contextlib.suppress(psutil.Error):
                titles += [word for word in process.cmdline()[:1] if "ray::foldwise" in word]
        return titles

    def command(self, *arguments):
        variables = self.environment | {"FOLDWISE_URL": self.url}
        return subprocess.run(
            [FOLDWISE, *map(str, arguments)], env=variables, capture_output=True, text=True
        )

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def upload(self, file):
        """A path, or a file's bytes."""
        named = ("upload", file) if isinstance(file, bytes) else (file.name, file.read_bytes())
        return self.call("POST", "/v1/datasets", files={"file": named})["id"]

    def submit(self, **spec):
        return self.call("POST", "/v1/jobs", json=spec)["id"]

    def job(self, job):
        return self.call("GET", f"/v1/jobs/{job}")

    def wait(self, job):
        with self.http.stream("GET", f"/v1/jobs/{job}/events") as events:
            for _ in events.iter_raw():
                pass
        return self.job(job)

    def search(self, **spec):
        """The id of a job that has succeeded."""
        job = self.wait(self.submit(**spec))
        assert job["state"] == "succeeded", job["error"]
        return job["id"]

    def trials(self, job):
        items, cursor = [], ""
        while cursor is not None:
            page = self.call(
                "GET", f"/v1/jobs/{job}/trials", params={"limit": 1000, "cursor": cursor}
            )
            items, cursor = items + page["items"], page["next"]
        return items

    def result(self, job):
        return self.call("GET", f"/v1/jobs/{job}/result")

    def tracked_result(self, job, seconds=180):
        until(lambda: self.result(job)["mlflow"], seconds, pause=0.2)
        return self.result(job)

    def export(self, job, folder):
        with zipfile.ZipFile(io.BytesIO(self.http.get(f"/v1/jobs/{job}/model").content)) as archive:
            archive.extractall(folder)
        return folder

    def predict(self, job, rows):
        return self.call("POST", f"/v1/jobs/{job}/predict", json={"rows": rows})
