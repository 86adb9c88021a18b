"""The process in which a user's function runs. It imports only the standard library.

It reads pickles from its parent. Its messages are lines of JSON among the function's own output, so
that all of a trial's output has arrived when its result does.
"""

import contextlib
import json
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from typing import Any

from .trial import Trial, named_values

MARKER = "\0foldwise "


def main() -> None:
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    cwd, paths, objectives, pickled = pickle.load(inbox)
    with contextlib.suppress(OSError):  # another node may have no such folder
        os.chdir(cwd)
    sys.path[:0] = paths

    def send(**message: Any) -> None:
        sys.stdout.flush()
        os.write(outbox, f"{MARKER}{json.dumps(message)}\n".encode())

    def report(trial: Trial, step: int | None, values: dict[str, float]) -> bool:
        send(step=step, values=values)
        return pickle.load(inbox)

    function = None
    while True:
        number, config = pickle.load(inbox)
        trial = Trial(number, config, objectives, report)
        try:
            function = function or pickle.loads(pickled)
            send(values=_result(function(trial), trial, objectives))
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            send(error=f"{type(error).__name__}: {error}"[:300])


def _result(returned: Any, trial: Trial, objectives: Sequence[str]) -> dict[str, float]:
    """What the function does not return is taken from its last report."""
    values = trial.last_values | named_values(returned, objectives)
    for name in objectives[:1] if trial.was_told_to_stop else objectives:
        if name not in values:
            raise ValueError(f"The function gave no {name!r}. Return it, as in {{{name!r}: 0.31}}.")
    return values


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        main()
