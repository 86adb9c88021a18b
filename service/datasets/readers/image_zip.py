"""Image files in a zip, with a folder for each class."""

import contextlib
import re
import statistics
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from foldwise.trainers.data.images import BadImage, ImageFormat, npy_header, open_image
from foldwise.trainers.data.messages import listed
from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from . import limits

IMAGE, LABEL = "image", "label"
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp")
DEFAULT_SIDE = 64
IMAGES_PER_BATCH = 1_000
SIGNATURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0"
MAX_SPLITS = 5
_SPLIT_OF_STEM = {"train": "train", "test": "test", "holdout": "test"}
_SPLIT_OF_STEM |= dict.fromkeys(("val", "valid", "dev", "eval"), "validation")
_SPLIT_OF_WORD = {
    stem + ending: split
    for stem, split in _SPLIT_OF_STEM.items()
    for ending in ("", "s", "ing", "ation", "uation", "set", "data", "images")
}
_GREY_MODES = ("1", "L", "LA", "I", "I;16")


def is_image(member: zipfile.ZipInfo) -> bool:
    return member.filename.lower().endswith(SUFFIXES)


def name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & 0x800:
        # Many archivers write UTF-8 without setting its flag, and zipfile then assumes cp437.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def ignored_warnings(others: Sequence[zipfile.ZipInfo]) -> list[JobWarning]:
    message = (
        f"{len(others):,} file(s) are not PNG, JPEG, BMP, GIF or WebP, and were left out: "
        f"{listed([name_of(each) for each in others], 3)}."
    )
    return [JobWarning(code="ignored_files", message=message)] if others else []


def labels_of(names: Sequence[str]) -> list[str | None]:
    """Each image's class: the first folder that differs between images, other than train/test."""
    folders, level = [PurePosixPath(name).parts[:-1] for name in names], 0
    while here := {each[level] for each in folders if len(each) > level}:
        if len(here) > 1 and not _are_splits(here):
            break
        level += 1
    return [each[level] if len(each) > level else None for each in folders]


def holdout_of(names: Sequence[str], labels: Sequence[str | None]) -> list[bool]:
    """Which images are held out: those under test/, or failing that under val/.

    The splits may lie above the classes or below them. A test/ with no labels cannot be scored.
    """
    folders = [PurePosixPath(name).parts[:-1] for name in names]
    for level in range(max(map(len, folders))):
        here = [each[level] if len(each) > level else "" for each in folders]
        if not _are_splits(set(here) - {""}):
            continue
        splits = {folder: _splits_named(folder) for folder in set(here)}
        for split in ("test", "validation"):
            is_held = [splits[folder] == {split} for folder in here]
            held = {label for label, each in zip(labels, is_held, strict=True) if each}
            kept = {label for label, each in zip(labels, is_held, strict=True) if not each}
            if (held & kept) - {None}:
                return is_held
    return [False] * len(names)


def _splits_named(folder: str) -> frozenset[str]:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", folder).lower())
    return frozenset(_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD)


def _are_splits(folders: set[str]) -> bool:
    # Among many folders, a train and a test tube are classes; so are valid and not_valid.
    return len(folders) <= MAX_SPLITS and len(set(map(_splits_named, folders)) - {frozenset()}) > 1


def common_format(files: Sequence[bytes]) -> ImageFormat:
    """Their median size, in colour unless all are grey. Only their headers are read."""
    sizes, is_grey = [], True
    for row, content in enumerate(files):
        try:
            with open_image(content) as image:
                sizes.append(image.size)
                is_grey &= image.mode in _GREY_MODES
        except ValueError as error:
            raise BadImage(row, str(error)) from None
    limits.check_pixels(sum(width * height for width, height in sizes), sum(map(len, files)))
    width, height = (statistics.median_high(each) for each in zip(*sizes, strict=True))
    return ImageFormat(height, width, 1 if is_grey else 3)


def stored_images(
    cells: pl.Series, found: ImageFormat, side: int | None
) -> tuple[ImageFormat, pl.Series]:
    """All at one size: with `side` as the longer side, or else no larger than is usual."""
    longer = max(found.height, found.width)
    scale = (side or min(longer, DEFAULT_SIDE)) / longer
    height, width = (max(1, round(each * scale)) for each in (found.height, found.width))
    resized = replace(found, height=height, width=width)
    if len(cells) * height * width * resized.channels > limits.MAX_STORED_PIXELS:
        raise limits.TooLarge(
            f"{len(cells):,} images of {resized.shape} are more than the limit of "
            f"{limits.MAX_STORED_PIXELS:,} values. Lower the `image_size` option, or send fewer."
        )
    batches = []
    for start in range(0, len(cells), IMAGES_PER_BATCH):
        images = resized.read(cells.slice(start, IMAGES_PER_BATCH).to_list(), start)
        header = npy_header(resized.shape, images.dtype)
        batches.append(pl.Series([header + image.tobytes() for image in images], dtype=pl.Binary))
    return resized, pl.concat(batches)


def check_paths(names: Sequence[str]) -> None:
    """Nothing is ever unpacked to disk, but such a name means that the archive is not a folder."""
    for name in names:
        if name.startswith("/") or ".." in name.split("/") or re.match(r"[A-Za-z]:/", name):
            raise DataError(
                f"The zip file holds {name!r}, whose path leaves the archive. Zip the folder again."
            )
