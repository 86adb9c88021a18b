"""The start of every process that an engine runs, and its link to that engine.

The engine writes to standard input to say that there is news in the store; if the engine dies, the
input ends and so does this process, with all that it started. Status goes back as lines of JSON.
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
    def __init__(self, process_group: str, scratch: Path, with_dashboards: bool) -> None:
        self.process_group, self.scratch = process_group, scratch
        self.with_dashboards = with_dashboards
        self.settings = Settings.from_environment()
        self._news = threading.Event()
        # Libraries and their own children print and read, so the pipes move out of their way.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.run_in_thread(self._listen)

    def send_status(self, **status: Any) -> None:
        self._output.write(json.dumps(status) + "\n")

    def wake(self) -> None:
        self._news.set()

    def sleep(self, seconds: float) -> None:
        """Or less, if there is news."""
        self._news.wait(seconds)
        self._news.clear()

    def run_in_thread(self, loop: Callable[[], object]) -> None:
        """Run `loop` in a thread. The process ends when it does."""
        threading.Thread(target=self.run_to_the_end, args=[loop], daemon=True).start()

    def run_to_the_end(self, loop: Callable[[], object]) -> NoReturn:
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
            self._news.set()


def kill_all(processes: list[psutil.Process]) -> None:
    """No grace is needed, since the store already holds all that must last."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _load(module: str) -> Any:
    with gc_paused():
        return importlib.import_module(module)


if __name__ == "__main__":
    module, engine, scratch, pages = sys.argv[1:]
    configure_logging()
    link = ParentChannel(engine, Path(scratch), pages == "pages")
    link.run_to_the_end(lambda: _load(module).main(link))
