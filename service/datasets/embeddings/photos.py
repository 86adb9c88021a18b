"""Telling photos, on which a pretrained model helps, from images such as handwritten digits."""

import numpy as np

from foldwise.trainers.data.images import ImageFormat, Pixels

from ..ingest import Originals

MIN_COLOR_SIDE, MIN_GREY_SIDE = 32, 48
SAMPLED_IMAGES = 200
# As shares of the range from black to white. JPEG noise stays below both.
COLOR_SPREAD, BACKGROUND_SPREAD = 0.02, 0.03
MAX_BACKGROUND_SHARE = 0.6


def are_photos(images: Pixels, frame: ImageFormat, originals: Originals | None) -> bool:
    """Colour images that are not tiny, and larger grey ones that are not mostly background."""
    if frame.channels not in (1, 3):
        return False
    size = originals or frame
    side = min(size.height, size.width)
    sample = images[:: 1 + len(images) // SAMPLED_IMAGES]
    sample = sample.astype(np.float32) / (frame.white - frame.black)
    if np.ptp(sample, axis=3).mean() > COLOR_SPREAD:
        return side >= MIN_COLOR_SIDE
    grey = sample.mean(axis=3).reshape(len(sample), -1)
    is_background = np.abs(grey - np.median(grey, axis=1, keepdims=True)) < BACKGROUND_SPREAD
    return side >= MIN_GREY_SIDE and bool(is_background.mean() < MAX_BACKGROUND_SHARE)
