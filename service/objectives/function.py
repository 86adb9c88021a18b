"""A Python function as the objective.

It runs in a child process that is kept from trial to trial. There it has a main thread and the
user's own environment, and a crash costs neither the Ray worker nor the trial's output.
"""

import contextlib
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from ..errors import Invalid
from ..plugins.pickling import own_module_by_value
from ..schemas.studies import LeasedTrial, Report, Tell
from ..schemas.validation import parse
from . import function_main
from .process import ChildProcess, TrialRun


class Function:
    def __init__(
        self,
        function: Callable[..., Any],
        objectives: tuple[str, ...],
        environment: Mapping[str, str] | None,
    ) -> None:
        paths = [str(Path(path).absolute()) for path in sys.path]
        self._setup = (str(Path.cwd()), paths, objectives, _pickled(function))
        self._environment = environment
        self._child: ChildProcess | None = None

    def run(self, trial: LeasedTrial, variables: Mapping[str, str]) -> TrialRun:
        if not self._child or self._child.popen.poll() is not None:
            self._child = ChildProcess(
                [sys.executable, "-P", "-u", "-m", function_main.__name__],
                _split,
                stdin=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**(self._environment or os.environ), **variables},
            )
            self._send(self._setup)
        child, told = self._child, None
        child.lines.clear()
        self._send((trial.id, trial.config))
        try:
            while not (told or child.has_ended):
                if not (messages := child.messages()):
                    yield []
                elif "step" in (message := messages[0]):
                    self._send((yield [parse(Report, message)]))
                else:
                    told = (
                        child.failure(message["error"])
                        if "error" in message
                        else parse(Tell, message)
                    )
        except Invalid as error:
            return child.failure(str(error))
        finally:
            if not told:
                child.stop()
        return told or child.failure(f"The function's process {child.exit_text()}.")

    def _send(self, value: object) -> None:
        assert self._child
        assert self._child.popen.stdin
        with contextlib.suppress(BrokenPipeError):  # its end is then the next thing read
            pickle.dump(value, self._child.popen.stdin)
            self._child.popen.stdin.flush()


def _split(line: str) -> tuple[str, Any]:
    text, marker, message = line.partition(function_main.MARKER)
    return text, json.loads(message) if marker else None


def _pickled(function: Callable[..., Any]) -> bytes:
    """With the parts of its own module that it uses, which a cluster's nodes may not have."""
    if not callable(function):
        raise Invalid(f"{function!r} is not a function. Give one that takes a trial.")
    with own_module_by_value(function):
        try:
            return cloudpickle.dumps(function)
        except (pickle.PicklingError, TypeError) as error:
            raise Invalid(
                f"The function cannot be sent to a worker: {error}. Create such objects inside it."
            ) from None
