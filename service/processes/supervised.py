"""A child process that is started again whenever it dies."""

import contextlib
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from ..config import Settings
from ..resources.scratch import remove_stale_scratch, socket_folder
from .child import kill_all
from .environment import child_environment

MAX_BACKOFF_SECONDS = 10
MAX_LOG_BYTES = 50 * 2**20

logger = logging.getLogger(__name__)


class SupervisedProcess:
    def __init__(
        self,
        name: str,
        command: tuple[str, ...],
        settings: Settings,
        process_group: str,
        with_dashboards: bool,
    ) -> None:
        self.name, self.log_file = name, settings.log_file(name)
        self._command, self._settings = command, settings
        self._process_group, self._with_dashboards = process_group, with_dashboards
        self.status: dict[str, Any] = {}
        self.failed_starts = 0  # in a row
        self.last_error: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_alive, daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        return bool(self.status.get("is_ready"))

    def wake(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._process and self._process.stdin:
                os.write(self._process.stdin.fileno(), b".")

    def stop(self) -> None:
        with self._lock, contextlib.suppress(psutil.Error):
            self._stopping.set()
            if self._process:
                root = psutil.Process(self._process.pid)
                # Suspended, so that it starts no child between the listing and the killing.
                root.suspend()
                descendants = root.children(recursive=True)
                kill_all([root, *descendants])
                _wait_until_gone(descendants)
        self._thread.join()

    def _keep_alive(self) -> None:
        while not self._stopping.wait(min(MAX_BACKOFF_SECONDS, 2**self.failed_starts - 1)):
            try:
                remove_stale_scratch(self._settings)
                with socket_folder() as scratch:
                    self._run_once(scratch)
            except OSError as error:
                self.last_error = str(error)
            self.failed_starts = 0 if self.is_ready else min(self.failed_starts + 1, 10)
            self.status = {}
            if not self._stopping.is_set():
                fields = {"process": self.name, "log": self.log_file, "error": self.last_error}
                logger.warning(
                    "The %s process ended; starting it again", self.name, extra={"fields": fields}
                )

    def _run_once(self, scratch: Path) -> None:
        if self.log_file.exists() and self.log_file.stat().st_size > MAX_LOG_BYTES:
            shutil.move(self.log_file, self.log_file.with_suffix(".old.log"))
        module, *own = self._command
        arguments = [self._process_group, str(scratch), str(self._with_dashboards), *own]
        arguments.insert(0, f"foldwise.service.{module}")
        with self._lock, self.log_file.open("ab") as log:
            if self._stopping.is_set():
                return
            # A POSIX process group of its own, so that a terminal's Ctrl-C reaches only the parent.
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "foldwise.service.processes.child", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._settings.folder("private"),
                # What a killed process leaves in its temporary folder goes with `scratch`.
                env=child_environment(self._settings, runs_ray=self.name != "tracker")
                | {"TMPDIR": str(scratch)},
                process_group=0,
            )
        assert process.stdin
        assert process.stdout
        os.set_blocking(process.stdin.fileno(), False)
        with process:
            for line in process.stdout:
                with contextlib.suppress(ValueError):
                    self.status = self.status | json.loads(line)
            self.last_error = self.status.get("error") or "it was killed, or it crashed"
            with self._lock, contextlib.suppress(OSError):
                self._process = None
                os.killpg(process.pid, signal.SIGKILL)


def _wait_until_gone(processes: list[psutil.Process], seconds: float = 5) -> None:
    """Unlike `psutil.wait_procs`, this does not wait for init to collect them."""
    deadline = time.monotonic() + seconds
    for process in processes:
        with contextlib.suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
