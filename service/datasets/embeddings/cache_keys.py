"""Which embeddings and thesauruses a job needs, and the file that caches each."""

import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from foldwise.search_spaces.entry_parser import shown, suggest
from foldwise.search_spaces.space import Space
from foldwise.trainers.data.schema import Schema

from ...config import Settings
from ...errors import Invalid
from ...resources.cluster import Cluster

# Each thread holds one decoded image.
MAX_THREADS = 8


class ModelKind(NamedTuple):
    variable: str  # in which the operator lists the models
    example: str
    package: str


TEXT = ModelKind(
    "FOLDWISE_TEXT_MODELS", "sentence-transformers/all-MiniLM-L6-v2", "sentence_transformers"
)
IMAGE = ModelKind("FOLDWISE_IMAGE_MODELS", "facebook/dinov2-small", "transformers")


@dataclass(frozen=True)
class EmbeddingKey:
    kind: Literal["vectors", "thesaurus", "images"]
    column: str
    model: str

    def file(self, cache: Path) -> Path:
        name = hashlib.sha256(f"{self.column}\0{self.model}".encode()).hexdigest()[:16]
        return cache / f"{name}-{self.kind}.npz"

    def model_folder(self, cache: Path) -> Path:
        """For images: the files of the model that computed the vectors."""
        return self.file(cache).with_suffix("")


@dataclass(frozen=True)
class PretrainedModels:
    """The models that the operator allows, and where they run for one dataset."""

    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    cache: Path | None = None
    threads: int = 1

    @classmethod
    def of(cls, settings: Settings, dataset: str) -> "PretrainedModels":
        threads = min(MAX_THREADS, int(Cluster.guess(settings.cpus).nodes[0].cpus))
        cache = settings.embeddings_folder(dataset)
        return cls(settings.text_models, settings.image_models, cache, threads)

    def is_cached(self, key: EmbeddingKey) -> bool:
        return self.cache is not None and key.file(self.cache).exists()


def requests_of(schema: Schema, space: Space, allowed: PretrainedModels) -> list[EmbeddingKey]:
    """Refuses a job that needs a model which the operator has not allowed."""
    requests = []
    rewords = any(space.extremes("similar_words")) and space.is_ever_used("similar_words")
    for feature in schema.features:
        column, model = feature.column.name, feature.embedding
        field = f"columns.{column}.embedding={shown(model)}"
        if model and feature.column.frame:
            _check(field, model, IMAGE, allowed.image)
            requests.append(EmbeddingKey("images", column, model))
        elif model:
            _check(field, model, TEXT, allowed.text)
            requests.append(EmbeddingKey("vectors", column, model))
        if rewords and feature.column.kind == "text":
            model = model or next(iter(allowed.text), "")
            _check("space.similar_words", model, TEXT, allowed.text)
            requests.append(EmbeddingKey("thesaurus", column, model))
    return requests


def is_installed(kind: ModelKind) -> bool:
    return bool(importlib.util.find_spec(kind.package))


def _check(field: str, model: str, kind: ModelKind, allowed: tuple[str, ...]) -> None:
    if not allowed:
        raise Invalid(
            f"{field} needs a pretrained model, and none is allowed. Whoever starts Foldwise "
            f"allows one with {kind.variable}, such as {kind.example}."
        )
    if model not in allowed:
        raise Invalid(f"{field} is not in {kind.variable}. {suggest(model, allowed)}")
    if not is_installed(kind):
        raise Invalid(f"{field} needs Foldwise to be installed with its `embeddings` extra.")
