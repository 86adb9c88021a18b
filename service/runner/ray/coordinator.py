"""The one Ray actor through which the runner reaches its workers between their steps."""

import asyncio
import contextlib
import secrets
import time
from collections import defaultdict
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ACTOR_NAME = "coordinator"
# The dashboard is for the jobs' tasks, and not for this traffic.
_unlisted = ray.method(enable_task_events=False)


class CoordinatorActor:
    def __init__(self) -> None:
        self._notifications, self._notified = 0, asyncio.Condition()
        self._objects: dict[str, list[Any]] = {}
        self._workers: dict[str, tuple[Any, float]] = {}  # who runs each task, and since when
        self._ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @_unlisted
    async def notify(self, notifications: int) -> None:
        async with self._notified:
            self._notifications = max(self._notifications, notifications)
            self._notified.notify_all()

    @_unlisted
    async def wait(self, seen: int, seconds: float) -> bool:
        """Whether there are more than `seen` notifications, now or within `seconds`."""
        async with self._notified:
            with contextlib.suppress(TimeoutError):
                has_news = self._notified.wait_for(lambda: self._notifications > seen)
                await asyncio.wait_for(has_news, seconds)
        return self._notifications > seen

    @_unlisted
    async def put(self, key: str, reference: list[Any]) -> None:
        """The ObjectRef comes in a list, or Ray would fetch its value into this actor."""
        self._objects[key] = reference

    @_unlisted
    async def get(self, key: str) -> list[Any]:
        return self._objects[key]

    @_unlisted
    async def has(self, key: str) -> bool:
        return key in self._objects

    @_unlisted
    async def delete(self, prefix: str) -> None:
        self._objects = {k: ref for k, ref in self._objects.items() if not k.startswith(prefix)}

    async def dashboard_task(self, key: str) -> None:
        """Lasts until `end`: a named task for the dashboard, since Tune cannot name its calls."""
        await self._ended[key].wait()
        del self._ended[key]

    @_unlisted
    async def register(self, key: str, worker: Any) -> None:
        """Tune does not say which actor runs a trial, so the worker does."""
        self._workers[key] = worker, time.monotonic()

    @_unlisted
    async def kill(self, key: str, min_seconds: float) -> None:
        """Kill the task's worker, if it began the task at least so long ago."""
        if key in self._workers and time.monotonic() >= self._workers[key][1] + min_seconds:
            ray.kill(self._workers.pop(key)[0])

    @_unlisted
    async def end(self, key: str) -> None:
        self._workers.pop(key, None)
        self._ended[key].set()


class RayWorkers:
    """Starts the coordinator, and is the slot scheduler's way to it."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(CoordinatorActor).options(
            name=ACTOR_NAME, scheduling_strategy=here, num_cpus=0, max_concurrency=100_000
        )
        self.coordinator = actor.remote()

    def notify(self, notifications: int) -> Any:
        return self.coordinator.notify.remote(notifications)

    def task_started(self, key: str, job: str) -> None:
        self.coordinator.dashboard_task.options(name=f"job {job}").remote(key)

    def task_ended(self, key: str) -> None:
        self.coordinator.end.remote(key)

    def kill(self, key: str, min_seconds: float) -> None:
        self.coordinator.kill.remote(key, min_seconds)


def get_object(coordinator: Any, key: str) -> Any:
    """Its arrays are views of Ray's shared memory, and not copies."""
    references: list[Any] = ray.get(coordinator.get.remote(key))
    return ray.get(references[0])


class JobObjectRefs:
    """One job's values in Ray's object store, which workers find by key."""

    def __init__(self, coordinator: Any, job: str) -> None:
        # Workers cache values by their keys, and an extended job must not find the old ones.
        self.coordinator, self._prefix = coordinator, f"{job}/{secrets.token_hex(4)}/"

    def key(self, name: str) -> str:
        return f"{self._prefix}{name}/"

    def put(self, name: str, value: object) -> str:
        key = self.key(name)
        ray.get(self.coordinator.put.remote(key, [ray.put(value)]))
        return key

    def delete(self, key: str | None = None) -> None:
        """One value, or all."""
        self.coordinator.delete.remote(key or self._prefix)
