"""The built-in MLflow's backend store: opening it, migrating it and relocating its artifacts."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sql
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import db
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from ..config import Settings
from ..resources.scratch import scratch_folder
from ..store.store import Store
from .experiments import Experiments
from .relocation import Relocation


class Backend:
    """The tracker writes to the database directly, so that `foldwise run` needs no server."""

    def __init__(self, settings: Settings, store: Store, is_service: bool) -> None:
        file = settings.folder("mlflow") / "mlflow.db"
        self.uri = settings.mlflow_database or sqlite_uri(file)
        with FileLock(settings.folder("locks") / "mlflow"):
            if not _is_up_to_date(self.uri):
                _upgrade(self.uri) if settings.mlflow_database else _upgrade_via_copy(
                    file, settings
                )
            relocation = Relocation(self.uri, settings, is_service)
            self.artifact_root = relocation.root
            self.store = SqlAlchemyStore(self.uri, f"{self.artifact_root}/")
            self.experiments = Experiments(self.uri, settings, self.store.create_experiment)
            relocation.run(store, self.experiments)


def sqlite_uri(database: Path) -> str:
    return sql.URL.create("sqlite", database=str(database)).render_as_string()


def _is_up_to_date(uri: str) -> bool:
    migrations = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    with sql.create_engine(uri, poolclass=sql.NullPool).connect() as connection:
        current = MigrationContext.configure(connection).get_current_heads()
    return set(current) == set(migrations.get_heads())


def _upgrade(uri: str) -> None:
    """`mlflow db upgrade`, which also makes the tables of an empty database."""
    db.commands.main(["upgrade", uri], standalone_mode=False)


def _upgrade_via_copy(database: Path, settings: Settings) -> None:
    """Migrate a copy, since MLflow cannot finish a migration of SQLite that was cut short."""
    with scratch_folder(settings) as scratch:
        _copy(database, scratch / "draft.db")
        _upgrade(sqlite_uri(scratch / "draft.db"))
        _copy(scratch / "draft.db", database)


def _copy(source: Path, destination: Path) -> None:
    """Copy a SQLite database in one transaction."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(destination)) as new:
        old.backup(new)
        # So that the UI's reads and the tracker's writes do not block each other.
        new.execute("PRAGMA journal_mode=WAL")
