"""Loading a custom model from the archive of its source.

A job trains, stores and exports the code as it stood at submission, so its model outlives any
change to the file or package that it came from. Archives are made only from what is installed on
the machine, named on its command line or given to an estimator, and never from anything that
arrives over REST.
"""

import atexit
import functools
import io
import json
import pickle
import pkgutil
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ..config import TrainConfig
from ..data.types import DataError

MANIFEST = "foldwise-model.json"
# A factory that was given as an object is pickled, and only what it imports is kept as source.
PICKLE = "foldwise-factory.pickle"


def read_manifest(archive: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return json.loads(files.read(MANIFEST))


def build_config(config: Mapping[str, Any], code: Mapping[str, bytes]) -> TrainConfig:
    """`code` holds the archives of custom models, by name."""
    archive = code.get(config.get("model", "mlp"))
    declared = read_manifest(archive)["settings"] if archive else []
    return TrainConfig.of(config, [each["name"] for each in declared])


@functools.lru_cache(maxsize=32)
def load_factory(archive: bytes) -> Callable[..., Any]:
    folder = Path(tempfile.mkdtemp(prefix="foldwise-model-"))
    # Kept until exit, for tracebacks and for any data files beside the code.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    modules: dict[str, ModuleType] = {}
    with _isolated_imports(folder, modules):
        factory = _import_factory(folder, read_manifest(archive))

    @functools.wraps(factory, updated=())
    def build(**arguments: Any) -> Any:
        with _isolated_imports(folder, modules):
            return factory(**arguments)

    return build


def _import_factory(folder: Path, manifest: Mapping[str, Any]) -> Callable[..., Any]:
    if "factory" in manifest:
        return pkgutil.resolve_name(manifest["factory"])
    # Another version's bytecode may crash the interpreter.
    if (python := tuple(manifest["python"])) != sys.version_info[:2]:
        raise DataError(
            f"The model {manifest['name']!r} was pickled by Python {python[0]}.{python[1]}, and "
            "loads only in that version. Use it, or fit the model again."
        )
    return pickle.loads((folder / PICKLE).read_bytes())


@contextmanager
def _isolated_imports(folder: Path, modules: dict[str, ModuleType]) -> Iterator[None]:
    """Put the folder's `modules` in `sys.modules` for a while, then restore what they displaced.

    The program may have a `model.py` of its own, or another version of the same package.
    """
    top_level = {path.name.partition(".")[0] for path in folder.iterdir()}

    def pop_modules() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in top_level]
        return {name: sys.modules.pop(name) for name in names}

    others = pop_modules()
    sys.modules.update(modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        modules.update(pop_modules())
        sys.modules.update(others)
