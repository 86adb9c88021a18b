"""The process in which a user's function runs. It imports only the standard library.

It reads pickles from its parent, and writes lines of JSON to a pipe of their own. Before a trial's
result it prints a marker, so that the parent knows when it has all of that trial's output.
"""

import contextlib
import functools
import json
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from .trial import Trial, named_values

END_OF_OUTPUT = "\0end of the trial's output\n"


class _Parent:
    def __init__(self, message_pipe: int) -> None:
        # The function must neither read our standard input nor hide our output by redirecting it.
        self._inbox, self._output = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._outbox = os.fdopen(message_pipe, "w", buffering=1)
        self._lock = threading.Lock()
        self.trial: Trial | None = None  # the one that is running

    def receive(self) -> Any:
        return pickle.load(self._inbox)

    def report(self, trial: Trial, step: int | None, values: dict[str, float]) -> bool:
        with self._lock:
            if trial is not self.trial:
                return True  # from a thread that has outlived its trial
            self._outbox.write(json.dumps({"step": step, "values": values}) + "\n")
            return self.receive()

    def tell(self, **outcome: Any) -> None:
        os.write(self._output, f"\n{END_OF_OUTPUT}".encode())
        with self._lock:
            self.trial = None
            self._outbox.write(json.dumps(outcome) + "\n")


class _FunctionTrial(Trial):
    def __init__(self, parent: _Parent, objectives: Sequence[str]) -> None:
        number, config = parent.receive()
        super().__init__(number, config, objectives)
        self._parent = parent

    def _send(self, step: int | None, values: dict[str, float]) -> bool:
        return self._parent.report(self, step, values)


def main() -> None:
    parent = _Parent(int(sys.argv[1]))
    cwd, paths, sys.argv, objectives, pickled = parent.receive()
    with contextlib.suppress(OSError):  # another node may have no such folder
        os.chdir(cwd)
    sys.path[:0] = paths
    function = None
    with contextlib.suppress(EOFError):
        while True:
            trial = parent.trial = _FunctionTrial(parent, objectives)
            try:
                function = function or _load(pickled)
                values = _result(function(trial), trial, objectives)
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                parent.tell(error=f"{type(error).__name__}: {error}"[:300])
            else:
                parent.tell(values=values)


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    """How a function under `functools.cache` is unpickled."""
    return functools.lru_cache(**parameters)(function)


def _load(pickled: bytes) -> Callable[[Trial], Any]:
    function = pickle.loads(pickled)
    names = getattr(getattr(function, "func", function), "__globals__", {})
    if names.get("__name__") == "__main__":
        # `torch.save` and `multiprocessing` look the script's classes and functions up there.
        vars(sys.modules["__main__"]).update(names)
    return function


def _result(returned: Any, trial: Trial, objectives: Sequence[str]) -> dict[str, float]:
    """What the function does not return is taken from its last report."""
    values = trial.last_values | named_values(returned, objectives)
    for name in objectives[:1] if trial.was_told_to_stop else objectives:
        if name not in values:
            raise ValueError(f"The function gave no {name!r}. Return it, as in {{{name!r}: 0.31}}.")
    return values
