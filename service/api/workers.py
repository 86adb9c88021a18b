"""Worker processes for the API's heavy calls. One that exceeds its limits is killed."""

import contextlib
import errno
import gc
import multiprocessing
import os
import pickle
import pkgutil
import signal
import tempfile
import threading
import time
import traceback
from collections import deque
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from ..config import Settings
from ..errors import OverLimit, Unavailable
from ..processes.environment import QUIET_MLFLOW
from ..resources.call_limits import Limits, as_user_error
from ..resources.disk import is_disk_full
from ..resources.memory import format_bytes
from ..resources.scratch import scratch_folder

# Memory is watched, and not capped with RLIMIT_AS: Polars and torch reserve far more address space
# than they use, and macOS ignores that limit.
MEMORY_POLL_SECONDS = 0.02

# One process imports torch, and the workers are forks of it: they share that memory and start at
# once.
_FORKSERVER = multiprocessing.get_context("forkserver")
_PRELOADED = [
    "sklearn.ensemble",
    "foldwise.service.jobs.planning.plan",
    "foldwise.service.serving.predict",
]
_FORKSERVER.set_forkserver_preload([*_PRELOADED, __name__])


class WorkerPool:
    """Starts a worker whenever none is free, so callers limit how many calls run at once.

    A worker exits after `idle_seconds` without a call, which frees its memory.
    """

    def __init__(self, settings: Settings, idle_seconds: float, threads: int) -> None:
        self._settings, self._idle_seconds, self._threads = settings, idle_seconds, threads
        self._free: deque[_Worker] = deque()

    def __call__(self, limits: Limits, function: str, *arguments: Any) -> Any:
        """`function` is "module:name", so that this process need not import it."""
        with contextlib.suppress(IndexError, _WorkerDied):
            # The most recently used has the current models cached. It may just have timed out.
            return self._call(self._free.pop(), limits, function, arguments)
        try:
            worker = _Worker(self._settings, self._idle_seconds, self._threads)
            return self._call(worker, limits, function, arguments)
        except _WorkerDied:
            raise Unavailable(
                f"{limits.action} crashed, perhaps for lack of memory. {limits.advice}"
            ) from None

    def close(self) -> None:
        while self._free:
            self._free.pop().close()

    def _call(self, worker: "_Worker", limits: Limits, function: str, arguments: Any) -> Any:
        try:
            value, error = worker.call(limits, function, arguments)
        except BaseException:
            worker.close()
            raise
        self._free.append(worker)
        if error:
            raise error
        return value


class _WorkerDied(Exception):
    """It crashed, timed out while idle, or holds too much memory to be used again."""


class _Worker:
    def __init__(self, settings: Settings, idle_seconds: float, threads: int) -> None:
        self._cleanup = contextlib.ExitStack()
        scratch = self._cleanup.enter_context(scratch_folder(settings))
        self._pipe, child_pipe = _FORKSERVER.Pipe()
        self._child = _FORKSERVER.Process(
            target=_serve, args=(child_pipe, scratch, idle_seconds, threads)
        )
        with child_pipe:
            self._child.start()
        self._process = psutil.Process(self._child.pid)
        self._initial_memory = self._process.memory_info().rss

    def call(self, limits: Limits, function: str, arguments: Any) -> tuple[Any, Exception | None]:
        deadline = time.monotonic() + limits.seconds
        try:
            if self._added_memory() > limits.memory / 2:
                raise _WorkerDied  # what earlier calls left must not count against this one
            self._pipe.send((function, arguments))
            while not self._pipe.poll(MEMORY_POLL_SECONDS):
                if self._added_memory() > limits.memory:
                    limit = f"{format_bytes(limits.memory)} of memory"
                elif time.monotonic() > deadline:
                    limit = f"{limits.seconds:,.0f} s"
                else:
                    continue
                raise OverLimit(
                    f"{limits.action} took more than its limit of {limit}. {limits.advice}"
                )
            return self._pipe.recv()
        except (EOFError, ConnectionError, psutil.Error):
            raise _WorkerDied from None

    def close(self) -> None:
        self._child.kill()
        self._child.join()
        self._pipe.close()
        self._cleanup.close()

    def _added_memory(self) -> int:
        return self._process.memory_info().rss - self._initial_memory


def _serve(pipe: Connection, scratch: Path, idle_seconds: float, threads: int) -> None:
    from foldwise.trainers.training.device import prepare_device

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # so that collections neither scan nor copy the memory shared with the fork server
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(OSError):
        # Should the machine run out of memory all the same, Linux kills this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.environ.update(QUIET_MLFLOW)
    tempfile.tempdir = str(scratch)
    prepare_device(threads)
    with contextlib.suppress(EOFError):
        while pipe.poll(idle_seconds):
            pipe.send(_run_call(pipe.recv_bytes()))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run_call(call: bytes) -> tuple[Any, Exception | None]:
    """The value or the error. A library's error is replaced, since it may not be picklable."""
    try:
        function, arguments = pickle.loads(call)
        return pkgutil.resolve_name(function)(*arguments), None
    except BaseException as error:
        # A user error may quote the user's text, so only its cause can show a full disk.
        if is_disk_full(error.__context__ if as_user_error(error) else error):
            return None, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return None, as_user_error(error) or RuntimeError(traceback.format_exc())
