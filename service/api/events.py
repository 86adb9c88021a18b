"""Server-sent events. However many streams are open, one task reads the store for all of them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import sqlalchemy.exc
from anyio import to_thread

from ..schemas.responses import ENDED, Job
from ..store.store import Store

# The polling interval grows with the streams, which bounds the time spent writing to them.
MIN_POLL_SECONDS, POLL_SECONDS_PER_STREAM = 0.05, 0.004
KEEP_ALIVE_SECONDS = 15
# A browser reconnects whenever a stream ends, and sends the last event's id when it does.
LAST_EVENT_ID = "ended"


@dataclass
class _Subscription:
    """The latest state of one job, shared by all the streams that follow it."""

    job: Job | None  # None once the job is deleted or the service is stopping
    event: str = ""
    streams: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def update(self, job: Job | None) -> None:
        self.job, self.event = job, _event(job) if job else ""
        self.changed.set()
        self.changed = asyncio.Event()


class JobEvents:
    def __init__(self, store: Store, is_stopping: Callable[[], bool]) -> None:
        self._store, self._is_stopping = store, is_stopping
        self._subscriptions: dict[str, _Subscription] = {}
        self._poller: asyncio.Task[None] | None = None

    async def stream(self, job: Job) -> AsyncIterator[str]:
        """Yield the job's current state, then each change, until the job ends."""
        yield _event(job)
        if job.state in ENDED:
            return
        shared = self._subscriptions.get(job.id)
        if shared is None:
            shared = self._subscriptions[job.id] = _Subscription(job)
        shared.streams += 1
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            # The shared state may be older than `job`, so send only its changes from here on.
            seen = shared.job
            while seen and seen.state not in ENDED:
                if shared.job is seen:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(shared.changed.wait(), KEEP_ALIVE_SECONDS)
                has_changed, seen = shared.job is not seen, shared.job
                yield shared.event if has_changed else ":\n\n"
        finally:
            shared.streams -= 1

    async def _poll(self) -> None:
        while self._subscriptions:
            streams = sum(shared.streams for shared in self._subscriptions.values())
            await asyncio.sleep(max(MIN_POLL_SECONDS, streams * POLL_SECONDS_PER_STREAM))
            known = {job_id: shared.job for job_id, shared in self._subscriptions.items()}
            try:
                found = {} if self._is_stopping() else await self._read(known)
            except sqlalchemy.exc.SQLAlchemyError:
                await asyncio.sleep(1)  # the streams stay open until the database is back
                continue
            for job_id, before in known.items():
                shared, job = self._subscriptions[job_id], found.get(job_id)
                if job is not before:
                    shared.update(job)
                if not (job and shared.streams) or job.state in ENDED:
                    del self._subscriptions[job_id]

    async def _read(self, known: dict[str, Job | None]) -> dict[str, Job | None]:
        """Poll each job's state and progress, and load the full row only if they changed."""

        def read() -> dict[str, Job | None]:
            found: dict[str, Job | None] = {}
            for job_id, (state, progress) in self._store.progress_of(list(known)).items():
                job = known[job_id]
                if not job or (state, progress) != (job.state, job.progress):
                    job = (stored := self._store.job(job_id)) and Job(**dict(stored))
                found[job_id] = job
            return found

        return await to_thread.run_sync(read)


def _event(job: Job) -> str:
    id_line = f"id: {LAST_EVENT_ID}\n" if job.state in ENDED else ""
    return f"event: job\n{id_line}data: {job.model_dump_json()}\n\n"
