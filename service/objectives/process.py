"""A child process whose output is read line by line, and whose last lines are kept."""

import contextlib
import subprocess
import threading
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

# Yields the reports that have come, at least every second, and is sent whether the trial should
# stop. Returns None if it was stopped before it had any value.
TrialRun = Generator[list[Report], bool, Tell | None]


class Objective(Protocol):
    def run(self, trial: LeasedTrial, variables: Mapping[str, str]) -> TrialRun:
        """`variables` are added to the environment, to share out a machine's cores and GPUs."""


class ChildProcess:
    """`parse` takes each line of standard output, and returns its text and any message in it."""

    def __init__(
        self, command: Sequence[str], parse: Callable[[str], tuple[str, Any]], **options: Any
    ) -> None:
        self.popen = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        self.lines: deque[str] = deque(maxlen=MAX_KEPT_LINES)
        self.has_ended = False
        self._messages: SimpleQueue[Any] = SimpleQueue()
        streams = {self.popen.stdout: parse, self.popen.stderr: lambda line: (line, None)}
        readers = [_start(self._read, stream, each) for stream, each in streams.items() if stream]
        _start(self._wait, readers)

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

    def stop(self) -> None:
        """With its own children, such as a DataLoader's workers."""
        if self.popen.poll() is not None:
            return
        processes: list[psutil.Process] = []
        with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
            root = psutil.Process(self.popen.pid)
            processes = [root, *root.children(recursive=True)]
            root.terminate()
            self.popen.wait(GRACE_SECONDS)
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _read(self, stream: IO[bytes], parse: Callable[[str], tuple[str, Any]]) -> None:
        with stream:
            while line := stream.readline(MAX_LINE_BYTES):
                text, message = parse(line.decode(errors="replace"))
                self.lines.append(text)
                if message is not None:
                    self._messages.put(message)

    def _wait(self, readers: list[threading.Thread]) -> None:
        self.popen.wait()
        for reader in readers:
            reader.join(GRACE_SECONDS)  # a process that it left behind may hold the pipe open
        self._messages.put(None)


def _start(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    (thread := threading.Thread(target=target, args=arguments, daemon=True)).start()
    return thread
