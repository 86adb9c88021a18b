"""Which inputs feed which slots of the embedding layer.

The levels of an unordered category share a few slots, so that each level's weights are its vector.
Every other input has a slot to itself. All remaining weights of the layer stay at zero.
"""

import numpy as np
from numpy.typing import NDArray

from .encoder import Encoder

EmbeddingLayout = NDArray[np.bool_]  # (a member's inputs, its slots)


def wire(encoder: Encoder, numbers: int, size: int) -> list[EmbeddingLayout]:
    """For each rotation; nothing if the table has no such category."""
    sources = encoder.state["source"][:, 0]  # (rotations, inputs)
    is_level = encoder.state["is_match"][:, 0] & (sources >= numbers)
    if not is_level.any():
        return []
    sources, is_level = (
        np.pad(each, [(0, 0), (encoder.leading, 0)]) for each in (sources, is_level)
    )
    wirings = []
    for fold, width in enumerate(encoder.widths):
        owners = np.where(is_level[fold], sources[fold], -1 - np.arange(encoder.width))
        distinct = np.unique(owners[:width])
        wirings.append(owners[:width, None] == np.repeat(distinct, np.where(distinct < 0, 1, size)))
    return wirings
