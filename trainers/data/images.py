"""Cells that hold images, brought to one shape. Training and prediction both read them here.

A cell is an image file's bytes, those bytes in base64, an array, nested lists, or the bytes of a
.npy file. It is never a path. Shapes are (height, width, channels).
"""

import base64
import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .types import DataError

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
MAX_PIXELS = 80_000_000
NPY = b"\x93NUMPY"
WHITE = 255
MAX_STRETCH = 4  # past this, an array is more likely a part of an image, or a flattened one
# Far more than a pretrained model reads. It bounds the memory and time that a large photo takes.
MAX_FULL_SIDE = 1_024
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Pillow lets other threads run only while it decodes, which is brief for a small file.
THREADS, MIN_THREADED_BYTES = 4, 8_000
Pixels = NDArray[Any]


class BadImage(DataError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"The image in row {self.row + 1} {self.cause}"


@dataclass(frozen=True)
class ImageFormat:
    """The shape of a column's images, and the values that stand for black and white in it."""

    height: int
    width: int
    channels: int
    black: float = 0
    white: float = WHITE

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def read(self, cells: Sequence[Any], first_row: int = 0) -> Pixels:
        """(rows, height, width, channels): uint8 where that loses nothing, otherwise float32."""
        if (ready := self._read_stored(cells)) is not None:
            return ready

        def one(row: int) -> Pixels:
            try:
                return self._read_one(cells[row])
            except ValueError as error:
                raise BadImage(first_row + row, str(error)) from None

        if len(cells) > 1 and isinstance(cells[0], bytes) and len(cells[0]) > MIN_THREADED_BYTES:
            with ThreadPoolExecutor(THREADS) as threads:
                return np.stack(list(threads.map(one, range(len(cells)))))
        return np.stack([one(row) for row in range(len(cells))])

    def read_full_size(self, cell: Any) -> "Image":
        """One image in RGB, at its own size and proportions as far as those are reasonable."""
        from PIL import Image

        source = self._source(cell)
        if isinstance(source, bytes):
            image = self._decoded(source, MAX_FULL_SIDE)
        else:
            scaled = (source - np.float32(self.black)) * (WHITE / (self.white - self.black))
            pixels = scaled.round().clip(0, WHITE).astype(np.uint8)
            image = Image.fromarray(pixels[..., 0] if self.channels == 1 else pixels)
        # Models enlarge the shorter side to their own size, which would make a thin strip huge.
        shorter = min(image.size)
        width, height = (min(side, MAX_STRETCH * shorter) for side in image.size)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        box = (left, top, left + width, top + height)
        return image.reduce(max(1, shorter // MAX_FULL_SIDE), box).convert("RGB")

    def _read_stored(self, cells: Sequence[Any]) -> Pixels | None:
        """All at once, if they are .npy bytes that need nothing done, as stored ones are."""
        if not len(cells):
            return np.empty((0, *self.shape), np.uint8)
        for dtype in (np.uint8, np.float32):
            header, size = npy_header(self.shape, dtype), math.prod(self.shape) * dtype().itemsize
            if all(
                type(cell) is bytes and len(cell) == len(header) + size and cell.startswith(header)
                for cell in cells
            ):
                joined = bytearray().join(memoryview(cell)[len(header) :] for cell in cells)
                images = np.frombuffer(joined, dtype).reshape(-1, *self.shape)
                return None if self._range_error(images) else images
        return None

    def _read_one(self, cell: Any) -> Pixels:
        source = self._source(cell)
        if not isinstance(source, bytes):
            return self._resized(source)
        pixels = self._from_file(source)
        if (self.black, self.white) == (0, WHITE):
            return pixels
        return self.black + pixels * np.float32((self.white - self.black) / WHITE)

    def _source(self, cell: Any) -> bytes | Pixels:
        """An image file's bytes, or else an array of any size with this format's channels."""
        if cell is None or isinstance(cell, int | float):
            raise ValueError("is missing. Give an image in every row.")
        if isinstance(cell, str):
            cell = _from_base64(cell)
        if isinstance(cell, bytes) and not cell.startswith(NPY):
            return cell
        pixels = self._reshaped(_as_array(cell))
        if error := self._range_error(pixels):
            raise ValueError(error)
        return self._convert_channels(pixels)

    def _from_file(self, content: bytes) -> Pixels:
        from PIL import Image

        image = self._decoded(content, 2 * max(self.height, self.width))
        image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
        return self._convert_channels(np.atleast_3d(np.asarray(image)))

    def _decoded(self, content: bytes, side: int) -> "Image":
        """Upright, and no smaller than `side` unless the file is."""
        from PIL import Image, ImageOps

        with open_image(content) as file:
            try:
                # A JPEG can be decoded at a fraction of its size, which is much faster.
                file.draft(None, (side, side))
                image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I"):  # 16 bits
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                if image.has_transparency_data and self.channels != 4:
                    background = Image.new("RGBA", image.size, "white")
                    image = Image.alpha_composite(background, image.convert("RGBA"))
                return image.convert({1: "L", 4: "RGBA"}.get(self.channels, "RGB"))
            except Exception as error:  # each decoder has errors of its own
                raise ValueError(f"is damaged ({error}). Replace it, or remove it.") from None

    def _reshaped(self, pixels: Pixels) -> Pixels:
        if pixels.shape == self.shape or pixels.shape == (math.prod(self.shape),):
            return pixels.reshape(self.shape)
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise ValueError(
                f"has the shape {pixels.shape}. Give rows of pixels, such as {self.shape}."
            )
        image = channels_last(pixels[None])[0]
        stretch = image.shape[0] * self.width / (image.shape[1] * self.height)
        if not 1 / MAX_STRETCH < stretch < MAX_STRETCH:
            raise ValueError(
                f"has the shape {pixels.shape}, nothing like the model's {self.shape}. Give one "
                "whole image in each row."
            )
        return image

    def _range_error(self, pixels: Pixels) -> str | None:
        """Why these values cannot be used: on another scale, predictions would be wrong."""
        low, high = float(pixels.min()), float(pixels.max())
        if not math.isfinite(high - low):
            return "has a value that is missing or not finite. Give a number for every pixel."
        is_faint = self.white == WHITE and 0 < high <= 1 and bool((pixels % 1).any())
        if is_faint or high - self.black > 20 * (self.white - self.black):
            return (
                f"has values from {low:g} to {high:g}, but the model's images run from "
                f"{self.black:g} to {self.white:g}. Scale it as they were."
            )
        return None

    def _convert_channels(self, pixels: Pixels) -> Pixels:
        have = pixels.shape[2]
        if have == self.channels:
            return pixels
        if have == 1 and self.channels == 3:
            return pixels.repeat(3, axis=2)
        if have in (3, 4) and self.channels in (1, 3):
            return pixels[..., :3] if self.channels == 3 else (pixels[..., :3] @ LUMA)[..., None]
        raise ValueError(f"has {have} channel(s). Give {self.channels}, as in training.")

    def _resized(self, pixels: Pixels) -> Pixels:
        if pixels.shape == self.shape:
            return pixels
        from PIL import Image

        planes = (Image.fromarray(plane) for plane in pixels.transpose(2, 0, 1))
        size = (self.width, self.height)
        return np.dstack(
            [np.asarray(each.resize(size, Image.Resampling.BILINEAR)) for each in planes]
        )


def open_image(content: bytes) -> "Image":
    """Reads only the header."""
    from PIL import Image

    too_large = ValueError(f"has more than the limit of {MAX_PIXELS:,} pixels. Make it smaller.")
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:
        raise ValueError(
            "is damaged, or not PNG, JPEG, BMP, GIF or WebP. Replace it, or remove it."
        ) from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def channels_last(images: Pixels) -> Pixels:
    """A batch as (rows, height, width, channels). Of two candidates, channels are the fewer."""
    if images.ndim == 3:
        return images[..., None]
    is_first = images.shape[1] < images.shape[3] and images.shape[3] > 4
    return images.transpose(0, 2, 3, 1) if is_first else images


def narrowed(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind in "biu" and pixels.min(initial=0) >= 0 and pixels.max(initial=0) <= WHITE:
        return pixels.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):
        return pixels.astype(np.float32, copy=False)


def npy_header(shape: tuple[int, ...], dtype: Any) -> bytes:
    file, fields = io.BytesIO(), {"descr": np.dtype(dtype).str, "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, fields | {"shape": shape})
    return file.getvalue()


def _as_array(cell: Any) -> Pixels:
    try:
        if isinstance(cell, bytes):
            pixels = np.load(io.BytesIO(cell), allow_pickle=False)
        else:
            # Arrow gives nested lists as arrays of arrays.
            pixels = np.asarray(cell.tolist() if getattr(cell, "dtype", None) == "O" else cell)
        if pixels.dtype.kind in "biuf":
            return narrowed(pixels)
    except (ValueError, EOFError, MemoryError):
        pass
    raise ValueError("is not an array of numbers. Give rows of pixels, all of one length.")


def _from_base64(text: str) -> bytes:
    try:
        # A browser's data: address has its type before a comma.
        return base64.b64decode("".join(text.rpartition(",")[2].split()), validate=True)
    except ValueError:
        raise ValueError(
            "is text but not base64. Give nested lists of pixels, or a file's bytes in base64; "
            "paths and addresses are not opened."
        ) from None
