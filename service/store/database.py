"""Opening the database, and migrating it."""

import os
import weakref
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock
from pydantic_core import from_json

from ..config import Settings
from ..errors import Invalid, Unavailable
from .ownership import claim_database

LATEST_REVISION = "0004"
# Otherwise a call to a server that has vanished waits for many minutes.
POSTGRES_TIMEOUTS = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "15"}

_engines: weakref.WeakSet[sql.Engine] = weakref.WeakSet()


def _close_idle_connections() -> None:
    for engine in list(_engines):
        engine.dispose()


# A user's program may fork. A connection that its child inherits would share PostgreSQL's socket,
# or make SQLite take the parent's file locks for its own, even on a connection opened later.
os.register_at_fork(before=_close_idle_connections)


def open_database(settings: Settings) -> sql.Engine:
    settings.make_private()
    engine = _connect(settings)
    _engines.add(engine)
    try:
        with FileLock(settings.folder("locks") / "migration"), engine.begin() as connection:
            if _revision(connection) != LATEST_REVISION:
                _migrate(connection)
            if settings.database:
                claim_database(connection, settings)
    except sql.exc.OperationalError as error:
        raise Unavailable(f"Cannot open the database at {engine.url}: {error.orig}") from error
    return engine


def is_outage(error: BaseException) -> bool:
    """Whether the database is down, or cannot write, as opposed to refusing a statement."""
    kinds = (sql.exc.OperationalError, sql.exc.InterfaceError, sql.exc.TimeoutError)
    return isinstance(error, kinds) or getattr(error, "connection_invalidated", False)


def _connect(settings: Settings) -> sql.Engine:
    default = sql.URL.create("sqlite", database=str(settings.folder() / "foldwise.db"))
    try:
        url = sql.make_url(settings.database or default)
        if url.get_backend_name() != "sqlite":
            if url.get_backend_name() == "postgresql":
                url = url.update_query_dict({**POSTGRES_TIMEOUTS, **url.query})
            return sql.create_engine(
                url, json_deserializer=from_json, pool_pre_ping=True, hide_parameters=True
            )
    except (sql.exc.ArgumentError, ValueError):
        raise Invalid(
            "FOLDWISE_DATABASE_URL is not a URL like postgresql://user:password@host/name."
        ) from None
    except ImportError as error:
        raise Invalid(
            f"FOLDWISE_DATABASE_URL needs the module {error.name}. For PostgreSQL, install "
            "Foldwise with its `postgres` extra."
        ) from None
    engine = sql.create_engine(
        url, json_deserializer=from_json, connect_args={"timeout": 60}, max_overflow=-1
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # With a write-ahead log, readers never wait for the runner and a commit needs no sync.
        pragmas = ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON")
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _revision(connection: sql.Connection) -> str | None:
    """Read without Alembic, whose import every command would otherwise wait for."""
    if not sql.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sql.text("SELECT version_num FROM alembic_version"))


def _migrate(connection: sql.Connection) -> None:
    from alembic import command, config, util

    if connection.dialect.name == "sqlite":
        # SQLite alters a table by copying it, and dropping the original must not delete the rows
        # that refer to it.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.detach()  # so that the pool never hands it out with that setting
        # The driver opens no transaction for DDL, and half a migration could never be finished.
        connection.exec_driver_sql("BEGIN")
    alembic = config.Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    alembic.set_main_option("script_location", scripts.replace("%", "%%"))
    try:
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        raise Invalid(
            f"The database is from a newer Foldwise ({error}). Upgrade to open it."
        ) from None
