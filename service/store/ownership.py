"""A database belongs to one home, which holds its files, and to one service at a time."""

import contextlib

import sqlalchemy as sql
from filelock import FileLock, Timeout

from ..config import Settings
from ..errors import Conflict
from .schema import home

# Any number that other programs on the same database are unlikely to lock.
ADVISORY_LOCK = 0x466F6C64
_END_SESSION = sql.text(
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE pid = :pid AND objid = :lock"
)


def claim_database(connection: sql.Connection, settings: Settings) -> None:
    """The first home to open a database owns it."""
    if connection.dialect.name == "postgresql":
        connection.execute(sql.text("LOCK TABLE home IN EXCLUSIVE MODE"))
    owner = connection.scalar(sql.select(home.c.id))
    if owner is None:
        connection.execute(sql.insert(home).values(id=settings.home_id()))
    elif owner != settings.home_id():
        raise Conflict(
            f"The database belongs to another home than {settings.home}, and that one has its "
            "datasets and models. Set FOLDWISE_HOME to it, or give this home a database of its "
            f"own. If the other home is lost, write {owner} into {settings.home / 'id'}."
        )


class ServiceLock:
    """Keeps a copy of the home from serving the same database, and running every job twice."""

    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine
        self._session: sql.Connection | None = None
        self._session_pid: int | None = None
        self._file: FileLock | None = None

    def hold(self) -> None:
        """Call it again from time to time: PostgreSQL forgets its locks when it restarts."""
        if not (self._hold_file() if self._engine.name == "sqlite" else self._hold_session()):
            raise Conflict(
                f"Another `foldwise serve` is using the database at {self._engine.url}. Stop it, "
                "or give this one a home and a database of its own."
            )

    def _hold_file(self) -> bool:
        self._file = self._file or FileLock(f"{self._engine.url.database}.lock", thread_local=False)
        with contextlib.suppress(Timeout):
            if not self._file.is_locked:
                self._file.acquire(timeout=1)
        return self._file.is_locked

    def _hold_session(self) -> bool:
        if self._engine.name != "postgresql":
            return True
        try:
            if self._session is None:
                self._session = self._engine.connect()
                return self._take_advisory_lock(self._session)
            self._session.execute(sql.select(1))
        except sql.exc.DBAPIError:
            if self._session:
                self._session.invalidate()  # so that the pool does not hand it out again
            self._session = None
            raise
        return True

    def _take_advisory_lock(self, session: sql.Connection) -> bool:
        session.execution_options(isolation_level="AUTOCOMMIT")
        # So that the lock of a machine that has crashed is freed in minutes, not hours.
        session.execute(sql.text("SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5"))
        # After a network outage, the server may still hold our previous session, with its lock.
        session.execute(_END_SESSION, {"pid": self._session_pid, "lock": ADVISORY_LOCK})
        self._session_pid = session.scalar(sql.select(sql.func.pg_backend_pid()))
        return bool(session.scalar(sql.select(sql.func.pg_try_advisory_lock(ADVISORY_LOCK))))
