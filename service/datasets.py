"""Taking tables in, and finding them again."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from foldwise.search_spaces.parsing import shown

from .errors import Conflict, NotFound
from .records import Dataset, DatasetColumn
from .settings import Settings
from .store.rows import StoredDataset
from .store.store import Store
from .tables.options import ReadOptions
from .tables.reading import Table, TableInfo, ingest

LONGEST_NAME = 120
RULES_VERSION = 3


class Datasets:
    """One owner's view. Another owner's dataset looks like none at all."""

    def __init__(self, settings: Settings, store: Store, owner: str) -> None:
        self._settings, self._store, self._owner = settings, store, owner

    def add(self, source: Path, name: str, options: ReadOptions) -> Dataset:
        """The same bytes read the same way are parsed once and keep their id."""
        dataset = self._identify(source, options)
        destination = self._settings.dataset_file(dataset)
        if not (self._store.dataset(dataset) and destination.exists()):
            with tempfile.TemporaryDirectory(dir=self._settings.folder("scratch")) as scratch:
                draft = Path(scratch) / "table.parquet"
                info = ingest(source, draft, options)
                draft.replace(destination)
            name = "".join(filter(str.isprintable, name))[-LONGEST_NAME:]
            self._store.add_dataset(dataset, self._owner, name, info.model_dump(mode="json"))
        return self.get(dataset)

    def get(self, dataset: str) -> Dataset:
        return _shown(self._find(dataset))

    def all(self) -> list[Dataset]:
        return [_shown(stored) for stored in self._store.datasets(self._owner)]

    def table(self, dataset: str) -> Table:
        info = TableInfo.model_validate(self._find(dataset).info)
        return Table(self._settings.dataset_file(dataset), info)

    def delete(self, dataset: str) -> None:
        self._find(dataset)
        if not self._store.delete_dataset(dataset):
            users = ", ".join(self._store.jobs_of_dataset(dataset)[:10])
            raise Conflict(f"Dataset {dataset} is used by these jobs: {users}. Delete them first.")
        self._settings.dataset_file(dataset).unlink(missing_ok=True)
        shutil.rmtree(self._settings.embeddings_folder(dataset), ignore_errors=True)

    def _identify(self, source: Path, options: ReadOptions) -> str:
        with source.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        whole = (
            f"{content} {RULES_VERSION} {options.model_dump_json(exclude_none=True)} {self._owner}"
        )
        return hashlib.sha256(whole.encode()).hexdigest()[:16]

    def _find(self, dataset: str) -> StoredDataset:
        stored = self._store.dataset(dataset) if dataset.isalnum() else None
        if stored is None or stored.owner != self._owner:
            raise NotFound(
                f"dataset={shown(dataset)} does not exist. Upload the file with POST /v1/datasets "
                "and use the id that it returns."
            )
        return stored


def _shown(stored: StoredDataset) -> Dataset:
    info = TableInfo.model_validate(stored.info)
    columns = [DatasetColumn(name=c.name, kind=c.kind, missing=c.missing) for c in info.columns]
    return Dataset(
        id=stored.id, name=stored.name, rows=info.rows, columns=columns, warnings=info.warnings
    )
