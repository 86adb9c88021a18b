"""Where MLflow's records are: an outside server, or a database in the home folder."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import mlflow
from filelock import FileLock
from sqlalchemy import URL

from ..settings import Settings


def tracking_uri(settings: Settings) -> str:
    """The home's database is written directly, so `foldwise run` needs no server."""
    if settings.mlflow_uri:
        return settings.mlflow_uri
    database = settings.folder("mlflow") / "mlflow.db"
    with FileLock(settings.folder("locks") / "mlflow"):
        if not database.exists():
            _create(database, settings)
    return _uri(database)


def artifact_root(settings: Settings) -> str:
    return settings.folder("mlflow", "artifacts").as_uri()


def _create(database: Path, settings: Settings) -> None:
    """Built aside and moved in whole, since MLflow cannot finish a half-made schema."""
    with tempfile.TemporaryDirectory(dir=settings.folder("scratch")) as folder:
        draft = Path(folder) / database.name
        mlflow.MlflowClient(_uri(draft)).search_experiments()
        with closing(sqlite3.connect(draft)) as connection:
            # So that the UI's reads and the tracker's writes do not block each other.
            connection.execute("PRAGMA journal_mode=WAL")
        draft.rename(database)


def _uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()
