"""The one actor through which the runner reaches its workers between their steps."""

import asyncio
import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


def _unlisted(method: Callable[..., Any]) -> Any:
    """The dashboard is for the jobs' work, and not for this traffic."""
    return ray.method(enable_task_events=False)(method)


class CoordinatorActor:
    def __init__(self) -> None:
        self._rings = 0
        self._bell = asyncio.Condition()
        self._posted: dict[str, list[Any]] = {}
        self._workers: dict[str, tuple[Any, float]] = {}  # who does each piece of work, since when
        self._ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @_unlisted
    async def ring(self, rings: int) -> None:
        async with self._bell:
            self._rings = max(self._rings, rings)
            self._bell.notify_all()

    @_unlisted
    async def wait(self, rings: int, seconds: float) -> bool:
        """Whether the bell has rung more than `rings` times, now or within `seconds`."""
        async with self._bell:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._bell.wait_for(lambda: self._rings > rings), seconds)
        return self._rings > rings

    @_unlisted
    async def post(self, key: str, reference: list[Any]) -> None:
        """Keep an object for workers to read. It comes in a list, or Ray would fetch it here."""
        self._posted[key] = reference

    @_unlisted
    async def read(self, key: str) -> list[Any]:
        return self._posted[key]

    @_unlisted
    async def take_down(self, prefix: str) -> None:
        self._posted = {k: posted for k, posted in self._posted.items() if not k.startswith(prefix)}

    async def show(self, key: str) -> None:
        """Lasts until `end`: a named task for the dashboard, since Tune cannot name its calls."""
        await self._ended[key].wait()
        del self._ended[key]

    @_unlisted
    async def begin(self, key: str, worker: Any) -> None:
        """Tune does not say which actor runs a trial, so the worker does."""
        self._workers[key] = worker, time.monotonic()

    @_unlisted
    async def kill(self, key: str, seconds: float) -> None:
        """The worker, if it began that work at least so long ago."""
        if key in self._workers and time.monotonic() >= self._workers[key][1] + seconds:
            ray.kill(self._workers.pop(key)[0])

    @_unlisted
    async def end(self, key: str) -> None:
        self._workers.pop(key, None)
        self._ended[key].set()


def start_coordinator() -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_concurrency": 100_000}
    return (
        ray.remote(CoordinatorActor)
        .options(name="board", scheduling_strategy=here, **options)
        .remote()
    )


def read_posting(coordinator: Any, key: str) -> Any:
    """Its arrays are views of Ray's shared memory, and not copies."""
    posted: list[Any] = ray.get(coordinator.read.remote(key))
    return ray.get(posted[0])


class JobObjectRefs:
    """One job's postings on the board."""

    def __init__(self, coordinator: Any, job: str) -> None:
        # Workers keep what they read by its key, and an extended job must not find the old.
        self._coordinator, self._prefix = coordinator, f"{job}/{secrets.token_hex(4)}/"

    def post(self, name: str, value: object) -> str:
        key = f"{self._prefix}{name}/"
        ray.get(self._coordinator.post.remote(key, [ray.put(value)]))
        return key

    def read(self, key: str) -> Any:
        return read_posting(self._coordinator, key)

    def take_down(self, key: str | None = None) -> None:
        """One posting, or all."""
        self._coordinator.take_down.remote(key or self._prefix)
