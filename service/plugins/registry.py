"""The custom models that a job may name."""

import hashlib
import subprocess
import sys
import threading
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path

from pydantic import TypeAdapter

from foldwise.search_spaces.custom_models import CustomModel
from foldwise.search_spaces.entry_parser import shown, suggest
from foldwise.trainers.learners.registry import BUILT_IN_MODELS
from foldwise.trainers.models.custom_loader import read_manifest

from ..config import Settings
from ..errors import Invalid
from ..resources.disk import atomic_write
from ..resources.scratch import scratch_folder

GROUP = "foldwise.models"
MAX_IMPORT_SECONDS = 120


class ModelRegistry:
    """Installed models, and any that a command or an estimator adds. Each is read once."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._files: dict[str, str] = {}
        self._known: dict[str, CustomModel] = {}

    def add_file(self, reference: str) -> str:
        """Register `file.py:factory`, and return the name by which a job selects it."""
        file, _, factory = reference.rpartition(":")
        if not Path(file).is_file():
            raise Invalid(f"A model's code is given as FILE.py:FACTORY, and {file!r} is no file.")
        name = f"{Path(file).stem}_{factory}" if factory in BUILT_IN_MODELS else factory
        self._files[name] = f"{Path(file).absolute()}:{factory}"
        return name

    def add_archive(self, name: str, archive: bytes) -> None:
        """Register a model that this process has archived itself."""
        self._known[name] = self._store(archive)

    @property
    def references(self) -> dict[str, str]:
        installed = {each.name: f"{each.module}:{each.attr}" for each in entry_points(group=GROUP)}
        return {n: r for n, r in (installed | self._files).items() if n not in BUILT_IN_MODELS}

    def find(self, names: Iterable[str]) -> dict[str, CustomModel]:
        """Load the custom models among `names`, skipping the built-in ones."""
        return {name: self._find(name) for name in names if name not in BUILT_IN_MODELS}

    def _find(self, name: str) -> CustomModel:
        with self._lock:
            # Its archive is deleted with the last job that used it.
            known = self._known.get(name)
            if not (known and self._settings.code_file(known.digest).exists()):
                references = self.references
                if name not in references:
                    raise Invalid(
                        f"space.model={shown(name)} is not installed. "
                        f"{suggest(name, [*BUILT_IN_MODELS, *references])} An operator adds a "
                        f"model by installing a package with an entry point in {GROUP}."
                    )
                self._known[name] = self._read(name, references[name])
            return self._known[name]

    def _read(self, name: str, reference: str) -> CustomModel:
        """Import it in another process, since the code loads torch and may do anything."""
        with scratch_folder(self._settings) as scratch:
            draft, error_file = scratch / "model.zip", scratch / "error.txt"
            script = f"{__package__}.archive"
            command = [sys.executable, "-BP", "-m", script, reference, str(scratch)]
            try:
                subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=MAX_IMPORT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise Invalid(
                    f"The model {name!r} took more than {MAX_IMPORT_SECONDS} s to import. Move "
                    "what its file runs under `if __name__ == '__main__':`."
                ) from None
            if error_file.exists():
                raise Invalid(f"The model {name!r} cannot be used. {error_file.read_text('utf-8')}")
            if not draft.exists():
                raise Invalid(f"The model {name!r} cannot be used. Its import crashed.")
            return self._store(draft.read_bytes())

    def _store(self, archive: bytes) -> CustomModel:
        digest = hashlib.sha256(archive).hexdigest()[:16]
        with atomic_write(self._settings.code_file(digest)) as file:
            file.write(archive)
        return TypeAdapter(CustomModel).validate_python(read_manifest(archive) | {"digest": digest})
