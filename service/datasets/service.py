"""Uploading, listing and deleting datasets."""

import hashlib
import shutil
from pathlib import Path

from foldwise.search_spaces.entry_parser import shown

from ..config import Settings
from ..errors import Conflict, NotFound
from ..jobs.deletion import shared_files_lock
from ..resources.call_limits import CallRunner, reading_limits, run_in_process
from ..resources.disk import DiskReserve, flush_to_disk
from ..resources.scratch import remove_stale_scratch, scratch_folder
from ..schemas.responses import Dataset, DatasetColumn
from ..store.rows import StoredDataset
from ..store.store import Store
from .ingest import RULES_VERSION, Table, TableInfo, ingest
from .readers.options import ReadOptions

MAX_NAME_LENGTH = 120


class Datasets:
    """One user's datasets. Those of other users are reported as not found."""

    def __init__(
        self, settings: Settings, store: Store, owner: str, execute: CallRunner = run_in_process
    ) -> None:
        self._settings, self._store, self._owner, self._execute = settings, store, owner, execute

    def add(self, source: Path, name: str, options: ReadOptions) -> Dataset:
        """The same bytes read the same way are parsed once and keep their id."""
        dataset = self._id_of(source, options)
        destination = self._settings.dataset_file(dataset)
        if not (self._store.dataset(dataset) and destination.exists()):
            name = "".join(filter(str.isprintable, name))[-MAX_NAME_LENGTH:]
            limits = reading_limits(self._settings, source.stat().st_size)
            with scratch_folder(self._settings) as scratch:
                draft = scratch / "table.parquet"
                info = self._execute(limits, f"{ingest.__module__}:ingest", source, draft, options)
                flush_to_disk(draft)
                # The row comes first, so that a kill leaves no file that nobody can delete.
                with shared_files_lock(self._settings):
                    self._store.add_dataset(
                        dataset, self._owner, name, info.model_dump(mode="json")
                    )
                    draft.replace(destination)
        return self.get(dataset)

    def get(self, dataset: str) -> Dataset:
        return _as_response(self._find(dataset))

    def all(self) -> list[Dataset]:
        return [_as_response(stored) for stored in self._store.datasets(self._owner)]

    def table(self, dataset: str) -> Table:
        info, file = self._find(dataset).info, self._settings.dataset_file(dataset)
        if not file.exists():
            raise Conflict(
                f"The file of dataset {dataset} is missing from the home. Upload it again."
            )
        return Table(file, TableInfo.model_validate(info))

    def delete(self, dataset: str) -> None:
        def remove_files() -> None:
            self._settings.dataset_file(dataset).unlink(missing_ok=True)
            shutil.rmtree(self._settings.embeddings_folder(dataset), ignore_errors=True)
            for lock in self._settings.folder("locks").glob(f"{dataset}-*"):
                lock.unlink()

        self._find(dataset)
        with shared_files_lock(self._settings):
            reserve = DiskReserve(self._settings.home)
            is_deleted = reserve.run(lambda: self._store.delete_dataset(dataset, remove_files))
        if not is_deleted:
            users = ", ".join(self._store.jobs_of_dataset(dataset)[:10])
            raise Conflict(f"Dataset {dataset} is used by these jobs: {users}. Delete them first.")
        remove_stale_scratch(self._settings)

    def _id_of(self, source: Path, options: ReadOptions) -> str:
        with source.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        key = f"{content} {RULES_VERSION} {options.model_dump_json(exclude_none=True)}"
        return hashlib.sha256(f"{key} {self._owner}".encode()).hexdigest()[:16]

    def _find(self, dataset: str) -> StoredDataset:
        stored = self._store.dataset(dataset) if dataset.isalnum() else None
        if stored is None or stored.owner != self._owner:
            raise NotFound(
                f"dataset={shown(dataset)} does not exist. Upload the file with POST /v1/datasets "
                "and use the id that it returns."
            )
        return stored


def _as_response(stored: StoredDataset) -> Dataset:
    info = TableInfo.model_validate(stored.info)
    columns = [DatasetColumn(name=c.name, kind=c.kind, missing=c.missing) for c in info.columns]
    return Dataset(
        id=stored.id, name=stored.name, rows=info.rows, columns=columns, warnings=info.warnings
    )
