"""Category embeddings, as a sparse linear layer on one-hot inputs.

The one-hot inputs of an unordered column share a few outputs, so each category's weights are its
vector. Every other input has one output to itself. All remaining weights stay at zero.
"""

import numpy as np
from numpy.typing import NDArray

from .encoder import Encoder


def embedding_masks(encoder: Encoder, numbers: int, size: int) -> list[NDArray[np.bool_]]:
    """Return each fold's (inputs, outputs) mask of that layer; none without such a column."""
    sources = encoder.state["source"][:, 0]  # (folds, inputs)
    is_level = encoder.state["is_match"][:, 0] & (sources >= numbers)
    if not is_level.any():
        return []
    padding = [(0, 0), (encoder.block_width, 0)]
    sources, is_level = np.pad(sources, padding), np.pad(is_level, padding)
    masks = []
    for fold, width in enumerate(encoder.widths):
        owners = np.where(is_level[fold], sources[fold], -1 - np.arange(encoder.width))
        distinct = np.unique(owners[:width])
        masks.append(owners[:width, None] == np.repeat(distinct, np.where(distinct < 0, 1, size)))
    return masks
