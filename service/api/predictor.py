"""The processes that hold torch and the loaded models, so that the API need not."""

import asyncio
import multiprocessing.forkserver
import multiprocessing.util
import os
import signal
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ..errors import Unavailable
from ..processes.environment import QUIET_MLFLOW
from ..processes.forks import end_with_parent
from ..processes.ports import socket_folder

# One process imports torch, and the predictors are forks of it: they share that memory and
# start at once.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([f"{__package__}.preloading"])


class Predictor:
    """One process, which calls the functions of `service.predicting` by name.

    It ends after `idle_seconds` without a call, and takes its models' memory with it.
    """

    def __init__(self, scratch: Path, idle_seconds: float, threads: int) -> None:
        self._scratch, self._idle_seconds, self._threads = scratch, idle_seconds, threads
        self._pool: ProcessPoolExecutor | None = None
        self._closing: asyncio.TimerHandle | None = None
        self._calls = 0

    def warm(self) -> Future[Any]:
        return self._open().submit(int)

    async def call(self, function: str, *arguments: Any) -> Any:
        self._calls += 1
        if self._closing:
            self._closing.cancel()
        try:
            return await self._call(function, *arguments)
        finally:
            self._calls -= 1
            if not self._calls:
                self._closing = asyncio.get_running_loop().call_later(
                    self._idle_seconds, self.close
                )

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = None

    async def _call(self, function: str, *arguments: Any) -> Any:
        for _ in range(2):
            pool = self._open()
            try:
                # Submitting waits for the fork, and so perhaps for torch to be imported.
                answer = await asyncio.to_thread(pool.submit, _call, function, *arguments)
                return await asyncio.wrap_future(answer)
            except BrokenProcessPool:
                if pool is self._pool:
                    self.close()
        raise Unavailable(
            "The predicting process died twice, perhaps for lack of memory. Send fewer rows."
        )

    def _open(self) -> ProcessPoolExecutor:
        if not self._pool:
            _start_fork_server()
            self._pool = ProcessPoolExecutor(1, _FORKS, _prepare, (self._scratch, self._threads))
        return self._pool


def _start_fork_server() -> None:
    """Does nothing while it runs."""
    with patch.object(tempfile, "tempdir", socket_folder()):
        multiprocessing.util.get_temp_dir()
    # Or it would import a user's numbers.py from the working folder.
    with patch.dict(os.environ, PYTHONSAFEPATH="1"):
        multiprocessing.forkserver.ensure_running()


def _prepare(scratch: Path, threads: int) -> None:
    from foldwise.trainers.hardware import prepare_device

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    os.environ.update(QUIET_MLFLOW)
    # Whatever a killed process leaves there is swept up.
    tempfile.tempdir = str(scratch)
    prepare_device(threads)


def _call(function: str, *arguments: Any) -> Any:
    from .. import predicting

    return getattr(predicting, function)(*arguments)
