"""A child process whose output is read line by line, and whose last lines are kept."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import IO, Any, Protocol

import psutil

from ..schemas.studies import LeasedTrial, Report, Tell

POLL_SECONDS = 1
MAX_LINE_BYTES, MAX_KEPT_LINES, MAX_KEPT_CHARACTERS = 2**16, 200, 8_000
# For a process to end after SIGTERM, and for its output to arrive once it has ended.
GRACE_SECONDS = 3
# For a process that it left behind, such as `tee`, to pass on the last of its output.
LEFTOVER_SECONDS = 1
# Leads the child's process group, and kills that group when its own input closes. That happens even
# if our process is killed, so no training is left running.
_GUARD = (sys.executable, "-ISc", "import os; os.read(0, 1); os.killpg(0, 9)")

# Yields the reports that have come, at least every second, and is sent whether the trial should
# stop. Returns None if it was stopped before it had any value.
TrialRun = Generator[list[Report], bool, Tell | None]


class Objective(Protocol):
    def run(self, trial: LeasedTrial, variables: Mapping[str, str]) -> TrialRun:
        """`variables` are added to the environment, to share out a machine's cores and GPUs."""


class ChildProcess:
    """`parse` takes each line of standard output, and returns its text and any message in it.

    More messages may come as lines of JSON through the pipe `messages`.
    """

    def __init__(
        self,
        command: Sequence[str],
        parse: Callable[[str], tuple[str, Any]],
        messages: IO[bytes] | None = None,
        **options: Any,
    ) -> None:
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        try:
            self.popen = subprocess.Popen(
                command, stdout=subprocess.PIPE, process_group=self._guard.pid, **options
            )
        except BaseException:
            self._guard.communicate()
            raise
        self.lines: deque[str] = deque(maxlen=MAX_KEPT_LINES)
        self.has_ended = False
        self._messages: SimpleQueue[Any] = SimpleQueue()
        streams = {self.popen.stdout: parse, self.popen.stderr: lambda line: (line, None)}
        readers = [_start(self._read, stream, each) for stream, each in streams.items() if stream]
        if messages:
            readers.append(_start(self._read_json, messages))
        self._waiter = _start(self._wait, readers)

    def messages(self) -> list[Any]:
        """All that have come, after waiting up to a second for the first."""
        found = []
        with contextlib.suppress(Empty):
            found.append(self._messages.get(timeout=POLL_SECONDS))
            while True:
                found.append(self._messages.get_nowait())
        self.has_ended |= None in found
        return [message for message in found if message is not None]

    def failure(self, cause: str) -> Tell:
        output = "".join(list(self.lines))[-MAX_KEPT_CHARACTERS:].rstrip()
        return Tell(error=f"{cause} Its output ends:\n{output}" if output else cause)

    def exit_text(self) -> str:
        status = self.popen.returncode
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def stop(self) -> bool:
        """With its own children, such as a DataLoader's workers. False if it had ended already."""
        processes: list[psutil.Process] = []
        with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
            # Not `popen.poll`, which says nothing while another thread waits for the process.
            root = psutil.Process(self.popen.pid)
            if self.popen.returncode is None and root.status() != psutil.STATUS_ZOMBIE:
                processes = [root, *root.children(recursive=True)]
                root.terminate()
                self.popen.wait(GRACE_SECONDS)
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._waiter.join()
        return bool(processes)

    def _read(self, stream: IO[bytes], parse: Callable[[str], tuple[str, Any]]) -> None:
        with stream:
            while line := stream.readline(MAX_LINE_BYTES):
                text, message = parse(line.decode(errors="replace"))
                self.lines.append(text)
                if message is not None:
                    self._messages.put(message)

    def _read_json(self, stream: IO[bytes]) -> None:
        with stream, contextlib.suppress(ValueError):  # a line that a crash has cut short
            for line in stream:
                self._messages.put(json.loads(line))

    def _wait(self, readers: list[threading.Thread]) -> None:
        self.popen.wait()
        # A process that it left behind may hold the pipes open, until the guard has killed it.
        _join(readers, LEFTOVER_SECONDS)
        self._guard.communicate()
        _join(readers, GRACE_SECONDS)
        self._messages.put(None)


def _join(threads: list[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _start(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    (thread := threading.Thread(target=target, args=arguments, daemon=True)).start()
    return thread
