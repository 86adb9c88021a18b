"""Updating the artifact URIs in MLflow's database when the artifacts' root changes.

MLflow stores absolute URIs and has no call to change them, so this writes its tables directly.
A run's artifacts are always at ROOT/EXPERIMENT/RUN/artifacts. ROOT is the home's folder, which
changes when the home is moved or copied. With tokens it is MLflow's artifact proxy, through which
other machines reach the same folder.
"""

from urllib.parse import unquote

import sqlalchemy as sql

from ..config import LOCAL_USER, Settings
from ..resources.disk import atomic_write
from ..store.store import Store
from .entries import JOB_TAG
from .experiments import Experiments

PROXY_ROOT = "mlflow-artifacts:"
URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
)
REGISTRY_COLUMNS = (("model_versions", "source"), ("model_versions", "storage_location"))


class Relocation:
    def __init__(self, uri: str, settings: Settings, is_service: bool) -> None:
        self._settings, self._engine = settings, sql.create_engine(uri, poolclass=sql.NullPool)
        self._folder = settings.folder("mlflow", "artifacts")
        self._record = settings.folder("mlflow") / "artifact_root"
        self._last_root = self._record.read_text() if self._record.exists() else None
        # `foldwise run` knows no tokens, and leaves the choice as the service made it.
        is_proxied = bool(settings.users) if is_service else self._last_root == PROXY_ROOT
        self.root = PROXY_ROOT if is_proxied else self._folder.as_uri()

    def run(self, store: Store, experiments: Experiments) -> None:
        """Every step can be repeated after a kill."""
        if self.root == self._last_root:
            return
        with self._engine.begin() as connection:
            roots = {self._last_root} if self._last_root else _roots_before_0_3(connection)
            for old in (roots | {self._folder.as_uri()}) - {self.root}:
                _rewrite_uris(connection, old, self.root, URI_COLUMNS + REGISTRY_COLUMNS)
        if not self._last_root:
            self._give_each_user_an_experiment(store, experiments)
        with atomic_write(self._record) as file:
            file.write(self.root.encode())

    def _give_each_user_an_experiment(self, store: Store, experiments: Experiments) -> None:
        """Before 0.3.0, one experiment held every user's runs, each at ROOT/RUN/artifacts."""
        with self._engine.begin() as connection:
            connection.execute(
                sql.text(
                    "UPDATE experiments SET artifact_location = :root || '/' || experiment_id "
                    "WHERE artifact_location = :root OR artifact_location LIKE '%/private/mlruns/0'"
                ),
                {"root": self.root},
            )
            runs = connection.execute(
                sql.text(
                    "SELECT runs.run_uuid, experiment_id, artifact_uri, value FROM runs "
                    "LEFT JOIN tags ON tags.run_uuid = runs.run_uuid AND key = :key"
                ),
                {"key": JOB_TAG},
            ).all()
        jobs = {name: store.job(name) for name in {run.value for run in runs if run.value}}
        owners = {job.owner for job in jobs.values() if job} - {LOCAL_USER}
        own_experiment = {owner: experiments.find_or_create(owner) for owner in owners}
        with self._engine.begin() as connection:
            for run, experiment, uri, name in runs:
                job = jobs.get(name)
                experiment = own_experiment.get(job.owner if job else "", str(experiment))
                if uri.startswith(f"{self.root}/"):
                    self._move_run(connection, run, uri, experiment)
                if job and job.mlflow and job.mlflow.run_id == run:
                    moved = job.mlflow.model_copy(update={"experiment_id": experiment})
                    store.update_job(job.id, mlflow=moved)

    def _move_run(self, connection: sql.Connection, run: str, uri: str, experiment: str) -> None:
        old = (self._folder / uri.removeprefix(f"{self.root}/")).parent
        new = self._settings.run_artifacts(experiment, run).parent
        if old == new or old.name != run or self._folder not in old.resolve().parents:
            return
        if old.exists() and not old.is_symlink():
            new.parent.mkdir(exist_ok=True)
            old.rename(new)
        if new.exists() and old.parent == self._folder and not old.is_symlink():
            old.symlink_to(new.relative_to(self._folder))  # users hold `model_uri`s of the old path
        moved = f"{self.root}/{experiment}/{run}/artifacts"
        connection.execute(
            sql.text("UPDATE runs SET experiment_id = :e, artifact_uri = :a WHERE run_uuid = :r"),
            {"e": int(experiment), "a": moved, "r": run},
        )
        if new.exists():
            _rewrite_uris(connection, uri, moved, REGISTRY_COLUMNS)


def _roots_before_0_3(connection: sql.Connection) -> set[str]:
    """Where the home was then is in its experiment's URI. Compose used the proxy."""
    query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE :pattern"
    homes = connection.scalars(sql.text(query), {"pattern": "file:%/mlflow/artifacts"})
    return {*homes, PROXY_ROOT}


def _rewrite_uris(
    connection: sql.Connection, old: str, new: str, columns: tuple[tuple[str, str], ...]
) -> None:
    """Rewrite the URIs at or below `old`, also where a user wrote it as a plain path."""
    for spelling in {old, unquote(old.removeprefix("file://"))}:
        for table, name in columns:
            column = sql.column(name, sql.Text)
            start = sql.func.substr(column.concat("/"), 1, len(spelling) + 1)
            moved = sql.literal(new).concat(sql.func.substr(column, len(spelling) + 1))
            change = sql.table(table, column).update().where(start == f"{spelling}/")
            connection.execute(change.values({name: moved}))
