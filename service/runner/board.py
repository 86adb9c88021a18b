"""The one actor through which the runner reaches its workers between their steps."""

import asyncio
import contextlib
from collections import defaultdict
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class Board:
    def __init__(self) -> None:
        self._rings = 0
        self._bell = asyncio.Condition()
        self._posted: dict[str, list[Any]] = {}
        self._ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def ring(self, rings: int) -> None:
        async with self._bell:
            self._rings = max(self._rings, rings)
            self._bell.notify_all()

    async def wait(self, rings: int, seconds: float) -> bool:
        """Whether the bell has rung more than `rings` times, now or within `seconds`."""
        async with self._bell:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._bell.wait_for(lambda: self._rings > rings), seconds)
        return self._rings > rings

    async def post(self, key: str, reference: list[Any]) -> None:
        """Keep an object for workers to read. It comes in a list, or Ray would fetch it here."""
        self._posted[key] = reference

    async def read(self, key: str) -> list[Any]:
        return self._posted[key]

    async def take_down(self, key: str) -> None:
        self._posted.pop(key, None)

    async def show(self, key: str) -> None:
        """Lasts until `end`: a named task for the dashboard, since Tune cannot name its calls."""
        await self._ended[key].wait()
        del self._ended[key]

    async def end(self, key: str) -> None:
        self._ended[key].set()


def start_board() -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_concurrency": 100_000, "enable_task_events": False}
    return ray.remote(Board).options(name="board", scheduling_strategy=here, **options).remote()
