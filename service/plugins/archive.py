"""Zipping a custom model's source with a manifest. As a script, it first imports the model."""

import ast
import importlib.metadata
import importlib.util
import io
import json
import pkgutil
import sys
import traceback
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from foldwise.trainers.models.custom_loader import MANIFEST

from .signature import InvalidFactory, describe

MAX_BYTES = 50 * 2**20
# Left out of the archive however they were installed.
NEVER_PACKED = ("__main__", "foldwise", "numpy", "torch")


def pack(reference: str) -> bytes:
    """`reference` is `module:factory`, or `/folder/file.py:factory`."""
    module, _, attribute = reference.rpartition(":")
    if Path(module).is_absolute():
        file = Path(module)
        module = file.stem
        if not module.isidentifier() or file.suffix != ".py" or module in sys.modules:
            raise InvalidFactory(
                f"Python cannot import {file.name!r} by that name. Rename the file."
            )
        sys.path.insert(0, str(file.parent))
    factory = f"{module}:{attribute}"
    manifest = describe(pkgutil.resolve_name(factory))
    files, requirements = find_sources((), own=module.partition(".")[0])
    return zip_model(files, manifest | {"factory": factory, "requirements": sorted(requirements)})


def zip_model(
    files: dict[str, Path], manifest: dict[str, Any], extra: dict[str, bytes] | None = None
) -> bytes:
    extra = extra or {}
    if sum(f.stat().st_size for f in files.values()) + sum(map(len, extra.values())) > MAX_BYTES:
        raise InvalidFactory(
            f"Its package is over the limit of {MAX_BYTES // 2**20} MiB, with all that it uses, "
            "and would be copied into every export. Move the factory to a package of its own."
        )
    contents = {name: file.read_bytes() for name, file in sorted(files.items())} | extra
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        for name, content in (contents | {MANIFEST: json.dumps(manifest).encode()}).items():
            # With no date, the same code makes the same archive.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return zipped.getvalue()


def find_sources(imported: Iterable[str], own: str = "") -> tuple[dict[str, Path], set[str]]:
    """Follow the imports of top-level modules, to local files and to pip requirements.

    The package `own` counts as local, however it was installed.
    """
    files = dict(_files_of(own)) if own else {}
    pending = {*imported, *(name for file in files.values() for name in _imports(file))}
    seen = {own, *sys.stdlib_module_names, *NEVER_PACKED}
    # Slow to list, and most models need only torch.
    distributions = importlib.metadata.packages_distributions() if pending - seen else {}
    own_distributions, requirements = set(distributions.get(own, [])), set()
    while pending := pending - seen:
        seen.add(top := pending.pop())
        names = set(distributions.get(top, []))
        if names and not names & own_distributions and all(map(_is_from_an_index, names)):
            requirements.update(names)
        else:
            files |= (found := dict(_files_of(top)))
            pending.update(name for file in found.values() for name in _imports(file))
    return files, requirements


def _is_from_an_index(name: str) -> bool:
    """False for a package installed from a path or a repository, which pip cannot find again."""
    record = importlib.metadata.distribution(name)
    # conda's packages carry the path at which they were built.
    if (record.read_text("INSTALLER") or "").strip() == "conda":
        return True
    origin = json.loads(record.read_text("direct_url.json") or "{}")
    return not origin.keys() & {"dir_info", "vcs_info"}


def _files_of(top: str) -> Iterator[tuple[str, Path]]:
    """Yields nothing for an optional module that is not installed."""
    spec = importlib.util.find_spec(top)
    for folder in map(Path, (spec and spec.submodule_search_locations) or []):
        for file in folder.rglob("*"):
            inner = file.relative_to(folder)
            if file.is_file() and not any(p.startswith((".", "__pycache__")) for p in inner.parts):
                yield f"{top}/{inner.as_posix()}", file
    if spec and spec.origin and not spec.submodule_search_locations:
        yield Path(spec.origin).name, Path(spec.origin)


def _imports(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


if __name__ == "__main__":
    scratch = Path(sys.argv[2])
    try:
        (scratch / "model.zip").write_bytes(pack(sys.argv[1]))
    except BaseException as error:
        cause = str(error) if isinstance(error, InvalidFactory) else traceback.format_exc(limit=-3)
        (scratch / "error.txt").write_text(cause, "utf-8")
