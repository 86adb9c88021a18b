"""Sentence embeddings from a pretrained model. They need the `embeddings` extra."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..types import DataError

BATCH = 64


def embed(texts: Sequence[str], model: str, revision: str | None) -> NDArray[np.float32]:
    """(texts, width), each of length 1. `model` is a name on the Hugging Face hub, or a folder."""
    distinct = {text: position for position, text in enumerate(dict.fromkeys([*texts, ""]))}
    vectors = _load(model, revision).encode(
        list(distinct), batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False
    )
    return vectors[[distinct[text] for text in texts]].astype(np.float32)


@functools.lru_cache(maxsize=2)
def _load(model: str, revision: str | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise DataError(
            f"This model embeds text with {model}, which needs sentence-transformers. Install "
            "that, or Foldwise with its `embeddings` extra."
        ) from None
    # Neither the repository's code nor its pickles are run.
    return SentenceTransformer(
        model, revision=revision, trust_remote_code=False, model_kwargs={"use_safetensors": True}
    )
