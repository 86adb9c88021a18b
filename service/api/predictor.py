"""The processes that hold torch and the loaded models, so that the API need not."""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ..errors import Unavailable
from ..processes.environment import QUIET_MLFLOW
from ..processes.imports import quick_imports


class Predictor:
    """One process, which calls the functions of `service.predicting` by name."""

    def __init__(self) -> None:
        self._pool = _new_pool()

    def warm(self) -> Future[Any]:
        return self._pool.submit(int)

    async def call(self, function: str, *arguments: Any) -> Any:
        for _ in range(2):
            pool = self._pool
            try:
                return await asyncio.wrap_future(pool.submit(_call, function, *arguments))
            except BrokenProcessPool:
                if pool is self._pool:
                    self._pool = _new_pool()
        raise Unavailable(
            "The predicting process died twice, perhaps for lack of memory. Send fewer rows."
        )

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(QUIET_MLFLOW)
    with quick_imports():
        from foldwise.trainers.hardware import prepare_device

        from .. import predicting  # noqa: F401

    prepare_device(threads=1)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _call(function: str, *arguments: Any) -> Any:
    from .. import predicting

    return getattr(predicting, function)(*arguments)
