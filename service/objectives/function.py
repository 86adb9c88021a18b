"""A Python function as the objective.

It runs in a child process that is kept from trial to trial. There it has a main thread and the
user's own environment, and a crash costs neither the Ray worker nor the trial's output.
"""

import contextlib
import functools
import io
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from ..errors import Invalid
from ..plugins.pickling import own_module_by_value
from ..schemas.studies import LeasedTrial, Report, Tell
from ..schemas.validation import parse
from . import function_main
from .process import GRACE_SECONDS, ChildProcess, TrialRun

_CACHE_WRAPPER: Any = type(functools.cache(print))


class Function:
    def __init__(
        self,
        function: Callable[..., Any],
        objectives: tuple[str, ...],
        environment: Mapping[str, str] | None,
    ) -> None:
        paths = [str(Path(path).absolute()) for path in sys.path]
        self._setup = (str(Path.cwd()), paths, sys.argv, objectives, _pickled(function))
        self._environment = environment
        self._child: ChildProcess | None = None

    def run(self, trial: LeasedTrial, variables: Mapping[str, str]) -> TrialRun:
        if not self._child or self._child.popen.poll() is not None:
            self._child = self._start(variables)
            self._send(self._setup)
        child, told = self._child, None
        child.lines.clear()
        self._has_all_output.clear()
        self._send((trial.id, trial.config))
        try:
            while not (told or child.has_ended):
                # One at a time, since the function waits for the answer to each report.
                (message,) = child.messages() or [None]
                if not message:
                    yield []
                elif "step" in message:
                    self._send((yield [parse(Report, message)]))
                else:
                    self._has_all_output.wait(GRACE_SECONDS)
                    error = message.get("error")
                    told = child.failure(error) if error else parse(Tell, message)
        except Invalid as error:
            return child.failure(str(error))
        finally:
            if not told:
                child.stop()
        return told or child.failure(f"The function's process {child.exit_text()}.")

    def _start(self, variables: Mapping[str, str]) -> ChildProcess:
        self._has_all_output = threading.Event()
        ours, its = os.pipe()
        try:
            # Not with -m, so that `__main__` is free for the user's script.
            code = f"from {function_main.__name__} import main; main()"
            return ChildProcess(
                [sys.executable, "-P", "-u", "-c", code, str(its)],
                self._read_output,
                messages=os.fdopen(ours, "rb"),
                pass_fds=[its],
                stdin=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**(self._environment or os.environ), **variables},
            )
        finally:
            os.close(its)

    def _read_output(self, line: str) -> tuple[str, None]:
        if line != function_main.END_OF_OUTPUT:
            return line, None
        self._has_all_output.set()
        return "", None

    def _send(self, value: object) -> None:
        assert self._child
        assert self._child.popen.stdin
        with contextlib.suppress(BrokenPipeError):  # its end is then the next thing read
            pickle.dump(value, self._child.popen.stdin)
            self._child.popen.stdin.flush()


def _pickled(function: Callable[..., Any]) -> bytes:
    """With the parts of its own module that it uses, which a cluster's nodes may not have."""
    if not callable(function):
        raise Invalid(f"{function!r} is not a function. Give one that takes a trial.")
    with own_module_by_value(function):
        try:
            _Pickler(file := io.BytesIO()).dump(function)
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise Invalid(
                f"The function cannot be sent to a worker: {error}. Create such objects inside it."
            ) from None
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle sends a function under `functools.cache` by name, even from a script."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHE_WRAPPER):
            copied = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
            if value.__module__ in copied:
                return function_main.cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)
