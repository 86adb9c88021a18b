"""Which embeddings and thesauruses a job needs, and the file that caches each."""

import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from foldwise.search_spaces.entry_parser import shown, suggest
from foldwise.search_spaces.space import Space
from foldwise.trainers.data.schema import Schema

from ...config import Settings
from ...errors import Invalid


@dataclass(frozen=True)
class EmbeddingKey:
    kind: Literal["vectors", "thesaurus"]
    column: str
    model: str

    def file(self, settings: Settings, dataset: str) -> Path:
        name = hashlib.sha256(f"{self.column}\0{self.model}".encode()).hexdigest()[:16]
        return settings.embeddings_folder(dataset) / f"{name}-{self.kind}.npz"


def requests_of(schema: Schema, space: Space, allowed: tuple[str, ...]) -> list[EmbeddingKey]:
    """Refuses a job that needs a model which the operator has not allowed."""
    requests = []
    rewords = any(space.extremes("similar_words")) and space.is_ever_used("similar_words")
    for feature in schema.text_features:
        column, model = feature.column.name, feature.embedding
        if model:
            _check(f"columns.{column}.embedding={shown(model)}", model, allowed)
            requests.append(EmbeddingKey("vectors", column, model))
        if rewords:
            model = model or next(iter(allowed), "")
            _check("space.similar_words", model, allowed)
            requests.append(EmbeddingKey("thesaurus", column, model))
    return requests


def _check(field: str, model: str, allowed: tuple[str, ...]) -> None:
    if not allowed:
        raise Invalid(
            f"{field} needs a pretrained model, and none is allowed. Whoever starts Foldwise "
            "allows one with FOLDWISE_TEXT_MODELS, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    if model not in allowed:
        raise Invalid(f"{field} is not in FOLDWISE_TEXT_MODELS. {suggest(model, allowed)}")
    if not importlib.util.find_spec("sentence_transformers"):
        raise Invalid(f"{field} needs Foldwise to be installed with its `embeddings` extra.")
