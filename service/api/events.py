"""Server-sent events. However many streams are open, one task reads the store for all of them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import sqlalchemy.exc
from anyio import to_thread

from ..schemas.responses import ENDED, Job
from ..store.store import Store

# Each stream lengthens the pause, so that writing to them all takes a bounded share of the time.
MIN_POLL_SECONDS, POLL_SECONDS_PER_STREAM = 0.05, 0.004
KEEP_ALIVE_SECONDS = 15
# A browser reconnects whenever a stream ends, and sends the last event's id when it does.
LAST_EVENT_ID = "ended"


@dataclass
class _Feed:
    job: Job | None  # None once there is nothing more to say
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
        self._feeds: dict[str, _Feed] = {}
        self._poller: asyncio.Task[None] | None = None

    async def stream(self, job: Job) -> AsyncIterator[str]:
        """The job as it is, and again whenever it has changed, until it ends."""
        yield _event(job)
        if job.state in ENDED:
            return
        feed = self._feeds.get(job.id)
        if feed is None:
            feed = self._feeds[job.id] = _Feed(job)
        feed.streams += 1
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            # The feed may be older than `job`, so only its changes from here on are news.
            seen = feed.job
            while seen and seen.state not in ENDED:
                if feed.job is seen:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(feed.changed.wait(), KEEP_ALIVE_SECONDS)
                is_news, seen = feed.job is not seen, feed.job
                yield feed.event if is_news else ":\n\n"
        finally:
            feed.streams -= 1

    async def _poll(self) -> None:
        while self._feeds:
            streams = sum(feed.streams for feed in self._feeds.values())
            await asyncio.sleep(max(MIN_POLL_SECONDS, streams * POLL_SECONDS_PER_STREAM))
            known = {name: feed.job for name, feed in self._feeds.items()}
            try:
                found = {} if self._is_stopping() else await self._read(known)
            except sqlalchemy.exc.SQLAlchemyError:
                await asyncio.sleep(1)  # the streams stay open until the database is back
                continue
            for name, before in known.items():
                feed, job = self._feeds[name], found.get(name)
                if job is not before:
                    feed.update(job)
                if not (job and feed.streams) or job.state in ENDED:
                    del self._feeds[name]

    async def _read(self, known: dict[str, Job | None]) -> dict[str, Job | None]:
        """Only the jobs that have changed are read whole."""

        def read() -> dict[str, Job | None]:
            found: dict[str, Job | None] = {}
            for name, (state, progress) in self._store.progress_of(list(known)).items():
                job = known[name]
                if not job or (state, progress) != (job.state, job.progress):
                    job = (stored := self._store.job(name)) and Job(**dict(stored))
                found[name] = job
            return found

        return await to_thread.run_sync(read)


def _event(job: Job) -> str:
    name = f"id: {LAST_EVENT_ID}\n" if job.state in ENDED else ""
    return f"event: job\n{name}data: {job.model_dump_json()}\n\n"
