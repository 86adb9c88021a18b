"""A process that imports one own model, and packs its source with its description."""

import ast
import importlib.metadata
import importlib.util
import json
import pkgutil
import sys
import traceback
import zipfile
from collections.abc import Iterator
from pathlib import Path

from foldwise.trainers.models.custom_loader import MANIFEST

from .signature import Unusable, describe

MAX_BYTES = 50 * 2**20
# However they were installed.
NEVER_PACKED = ("__main__", "foldwise", "numpy", "torch")


def pack(reference: str, destination: Path) -> None:
    """`reference` is `module:factory`, or `/folder/file.py:factory`."""
    module, _, attribute = reference.rpartition(":")
    if Path(module).is_absolute():
        file = Path(module)
        module = file.stem
        if not module.isidentifier() or file.suffix != ".py" or module in sys.modules:
            raise Unusable(f"Python cannot import {file.name!r} by that name. Rename the file.")
        sys.path.insert(0, str(file.parent))
    factory = f"{module}:{attribute}"
    description = describe(pkgutil.resolve_name(factory))

    files, requirements = _sources(module.partition(".")[0])
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        raise Unusable(
            f"Its package is over the limit of {MAX_BYTES // 2**20} MiB, and would be copied "
            "into every export. Move the factory to a package of its own."
        )
    description |= {"factory": factory, "requirements": sorted(requirements)}
    contents = {name: file.read_bytes() for name, file in sorted(files.items())}
    with zipfile.ZipFile(destination, "w") as archive:
        for name, content in (contents | {MANIFEST: json.dumps(description).encode()}).items():
            # With no date, the same code makes the same archive.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _sources(top: str) -> tuple[dict[str, Path], set[str]]:
    """The files of a package and of the neighbours that it imports, and what pip must add."""
    distributions = importlib.metadata.packages_distributions()
    own_distributions = set(distributions.get(top, []))
    files: dict[str, Path] = {}
    requirements, waiting, seen = set(), [top], {top}
    while waiting:
        own = dict(_files_of(waiting.pop()))
        files |= own
        for name in {name for file in own.values() for name in _imports(file)} - seen:
            seen.add(name)
            if name in sys.stdlib_module_names or name in NEVER_PACKED:
                continue
            names = set(distributions.get(name, []))
            if names and not names & own_distributions and all(map(_is_from_an_index, names)):
                requirements.update(names)
            else:
                waiting.append(name)
    return files, requirements


def _is_from_an_index(name: str) -> bool:
    """Unlike a package that was installed by path, which pip could not find again."""
    record = importlib.metadata.distribution(name)
    # conda's packages carry the path at which they were built.
    if (record.read_text("INSTALLER") or "").strip() == "conda":
        return True
    return not json.loads(record.read_text("direct_url.json") or "{}").keys() & {
        "dir_info",
        "vcs_info",
    }


def _files_of(top: str) -> Iterator[tuple[str, Path]]:
    """Nothing, for an optional module that is not there."""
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
        pack(sys.argv[1], scratch / "model.zip")
    except BaseException as error:
        cause = str(error) if isinstance(error, Unusable) else traceback.format_exc(limit=-3)
        (scratch / "complaint").write_text(cause, "utf-8")
