"""The entry point of every supervised process, and its channel to the parent.

The parent writes to standard input when the store has changed. If the parent dies, the input closes
and this process exits, killing all that it started. Status goes back as lines of JSON.
"""

import contextlib
import importlib
import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import psutil

from ..config import Settings
from ..log_format import configure_logging
from .imports import gc_paused

logger = logging.getLogger(__name__)


class ParentChannel:
    def __init__(
        self, process_group: str, scratch: Path, with_dashboards: bool, arguments: list[str]
    ) -> None:
        self.process_group, self.scratch = process_group, scratch
        self.with_dashboards, self.arguments = with_dashboards, arguments
        self.settings = Settings.from_environment()
        self._wakeup = threading.Event()
        # Move the pipes to new descriptors, since libraries and subprocesses use 0 and 1.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.run_in_thread(self._listen)

    def send_status(self, **status: Any) -> None:
        self._output.write(json.dumps(status) + "\n")

    def wake(self) -> None:
        self._wakeup.set()

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or until woken."""
        self._wakeup.wait(seconds)
        self._wakeup.clear()

    def run_in_thread(self, loop: Callable[[], object]) -> None:
        """Run `loop` in a thread. The process ends when it does."""
        threading.Thread(target=self.run_then_exit, args=[loop], daemon=True).start()

    def run_then_exit(self, loop: Callable[[], object]) -> NoReturn:
        try:
            loop()
        except BaseException as error:
            self.exit(error)
        self.exit(None)

    def exit(self, error: BaseException | None) -> NoReturn:
        if error:
            logger.error("The process is ending", exc_info=error)
            with contextlib.suppress(OSError):
                self.send_status(error=self.settings.redact(f"{type(error).__name__}: {error}"))
        kill_all(psutil.Process().children(recursive=True))
        shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(1)

    def _listen(self) -> None:
        while os.read(self._input, 4096):
            self._wakeup.set()


def kill_all(processes: list[psutil.Process]) -> None:
    """SIGKILL is safe, since the store already holds everything that must survive."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _load(module: str) -> Any:
    with gc_paused():
        return importlib.import_module(module)


if __name__ == "__main__":
    module, process_group, scratch, with_dashboards, *arguments = sys.argv[1:]
    configure_logging()
    parent = ParentChannel(process_group, Path(scratch), with_dashboards == "True", arguments)
    parent.run_then_exit(lambda: _load(module).main(parent))
