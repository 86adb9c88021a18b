"""Zipping folders and lists of image files, since an upload is a single file."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def as_one_file(paths: Sequence[Path]) -> Iterator[Path]:
    """A single file as it is, and anything else as a zip, in the order given."""
    if len(paths) == 1 and not paths[0].is_dir():
        yield paths[0]
        return
    with tempfile.TemporaryDirectory(prefix="foldwise-") as scratch:
        packed = Path(scratch) / f"{paths[0].resolve().name}.zip"
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for path in paths:
                for file in _files(path):
                    # A path such as ../cats or .cache/cats would be refused or passed over.
                    stem = [part for part in path.parts if not part.startswith((".", "/"))]
                    # A lone folder's parent directories are not sent.
                    stem = stem[-1:] if len(paths) == 1 else stem
                    archive.write(file, Path(*stem, file.relative_to(path)))
        yield packed


def _files(path: Path) -> Iterator[Path]:
    """Unlike `rglob`, this follows a class's folder that is a link."""
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            yield from _files(inner)
    elif path.is_file():
        yield path
