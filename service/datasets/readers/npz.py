"""NumPy's .npz files: each array becomes a column, or several."""

import math
import zipfile
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.images import WHITE, ImageFormat, channels_last, narrowed, npy_header
from foldwise.trainers.data.types import DataError

from . import limits

MAX_CHANNELS = 16
# Pixels that never pass this are not on the usual scale, as in scikit-learn's digits.
MIN_WHITE = 64
_READ_HEADER = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


def read_arrays(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> tuple[dict[str, pl.Series], dict[str, ImageFormat]]:
    """The columns, and the format of each that holds images."""
    arrays = {each.filename.removesuffix(".npy"): _read(archive, each) for each in members}
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) != 1:
        found = ", ".join(f"{name!r} has {count:,}" for name, count in list(lengths.items())[:6])
        raise DataError(
            f"The arrays must have the same number of rows, but {found or 'none has any'}. Save "
            "the inputs as `x` and the labels as `y`, and nothing else."
        )
    columns: dict[str, pl.Series] = {}
    formats: dict[str, ImageFormat] = {}
    for name in lengths:
        array = arrays.pop(name)
        if array.ndim > 2:
            columns[name], formats[name] = _images(name, array)
        elif array.ndim == 1 or array.shape[1] == 1:
            columns[name] = _cells(array.reshape(len(array)))
        elif name == "y" and _is_one_hot(array):
            columns[name] = _cells(array.argmax(axis=1))
        else:
            limits.check_shape(*array.shape)
            columns |= {f"{name}_{at + 1}": _cells(each) for at, each in enumerate(array.T)}
    return columns, formats


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    name = repr(member.filename.removesuffix(".npy"))
    try:
        with archive.open(member) as file:
            # NumPy would set aside whatever size the header claims.
            shape, _, dtype = _READ_HEADER[np.lib.format.read_magic(file)[0]](file)
            if dtype.hasobject:
                raise DataError(
                    f"The array {name} holds Python objects, which only a pickle can store, and "
                    "pickles are never loaded. Save numbers or strings, as with `.astype(str)`. "
                    "Send images of mixed sizes as a zip of files."
                )
            if dtype.kind not in "biufUS" or not dtype.itemsize:
                raise DataError(f"The array {name} holds {dtype}. Save numbers or strings.")
            if math.prod(max(1, side) for side in shape) * dtype.itemsize > member.file_size:
                raise ValueError(f"it is shorter than its shape, {shape}, or empty")
            file.seek(0)
            array = np.lib.format.read_array(file, allow_pickle=False)
    except DataError:
        raise
    except (ValueError, KeyError) as error:
        raise DataError(f"The array {name} is damaged ({error}). Save it again.") from None
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _is_one_hot(array: NDArray[Any]) -> bool:
    is_bits = array.dtype.kind in "biuf" and np.isin(array, (0, 1)).all()
    return bool(is_bits and (array.sum(axis=1) == 1).all())


def _cells(values: NDArray[Any]) -> pl.Series:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "replace")
    if values.dtype.kind == "U":  # an array of text has no other way to leave a cell out
        return pl.Series(values).replace("", None)
    return pl.Series(values.astype(np.float64) if values.dtype.kind == "f" else values)


def _images(name: str, array: NDArray[Any]) -> tuple[pl.Series, ImageFormat]:
    is_usable = array.ndim <= 4 and array.dtype.kind in "biuf" and array.size
    if not is_usable or channels_last(array).shape[3] > MAX_CHANNELS:
        raise DataError(
            f"The array {name!r} is {array.dtype} of shape {array.shape}. Images are numbers of "
            f"(rows, height, width), with up to {MAX_CHANNELS} channels before or after the two."
        )
    images = narrowed(channels_last(array))
    low, high = float(np.nanmin(images)), float(np.nanmax(images))
    white = 1 if high <= 1 else WHITE if MIN_WHITE < high <= WHITE else high
    header = npy_header(images.shape[1:], images.dtype)
    cells = pl.Series([header + image.tobytes() for image in images], dtype=pl.Binary)
    _, height, width, channels = images.shape
    return cells, ImageFormat(height, width, channels, min(0, low), white)
