"""Whether a job embeds its images with a pretrained model, and what that costs."""

import math

from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.parsing import models_named
from foldwise.trainers.data.column_names import match_names
from foldwise.trainers.data.schema import Feature, Schema

from ...datasets.columns.features import ColumnOverride
from ...datasets.embeddings.cache_keys import IMAGE, EmbeddingKey, PretrainedModels, is_installed
from ...datasets.embeddings.photos import are_photos
from ...datasets.ingest import Table
from ...datasets.load import Examples
from ...errors import Invalid
from ...schemas.requests import JobSpec
from ...schemas.warnings import JobWarning

# For dinov2-small on one core. Planning downloads nothing, so it knows no other model's size.
SECONDS_TO_LOAD, SECONDS_PER_IMAGE = 4, 0.12
# Embedding counts as the job's time up to this share of it, so that the search keeps the rest.
MAX_SHARE_OF_TIME = 0.5
# However short the job, `auto` accepts this long, since nothing else does as well on few photos.
ACCEPTED_SECONDS = 60
UPLOAD_AGAIN = "Upload the file again, since this dataset was stored without its full-size images"


def choose_embedding(
    asked: JobSpec, table: Table, examples: Examples, allowed: PretrainedModels, seconds: float
) -> tuple[JobSpec, list[JobWarning]]:
    """For `auto`: the job with a pretrained model for its photos, or a warning that one would help.

    `seconds` is the job's time.
    """
    feature, images = examples.schema.image_feature, examples.inputs.images
    # A pretrained model's size and latency would dwarf those that the objectives compare.
    if not feature or images is None or asked.costs or asked.models or _reads_only_pixels(asked):
        return asked, []
    name, frame = feature.column.name, feature.column.frame
    assert frame
    key = next((key for key in asked.columns if match_names([key], [name])), name)
    override, originals = asked.columns.get(key, ColumnOverride()), table.info.originals.get(name)
    if override.embedding or not are_photos(images, frame, originals):
        return asked, []

    model = next(iter(allowed.image), IMAGE.example)
    needed = _seconds(EmbeddingKey("images", name, model), table, allowed)
    steps = []
    if not is_installed(IMAGE):
        steps.append("Install Foldwise with its `embeddings` extra")
    if not allowed.image:
        steps.append(f"Whoever starts Foldwise allows one with {IMAGE.variable}={model}")
    if not originals:
        steps.append(UPLOAD_AGAIN)
    if needed > max(ACCEPTED_SECONDS, MAX_SHARE_OF_TIME * seconds):
        steps.append(
            f"Embedding them takes about {needed:,.0f} s, once, so set search.time to "
            f"{math.ceil(needed / MAX_SHARE_OF_TIME)}, or this column's `embedding` to {model}"
        )
    if steps:
        message = (
            f"Column {name!r} holds photos, on which a pretrained model usually does far better "
            f"than a network trained from scratch. {'. '.join(steps)}."
        )
        return asked, [JobWarning(code="pretrained_model", column=name, message=message)]
    columns = asked.columns | {key: override.model_copy(update={"embedding": model})}
    return asked.model_copy(update={"columns": columns}), []


def check_embedding(spec: JobSpec, table: Table, schema: Schema) -> None:
    if not (feature := schema.embedded_image):
        return
    assert feature.column.frame
    field = f"columns.{feature.column.name}.embedding={shown(feature.embedding)}"
    if (channels := feature.column.frame.channels) not in (1, 3):
        raise Invalid(
            f"{field} reads grey or RGB images, and these have {channels} channels. Remove that "
            "entry, or upload three of the channels."
        )
    if _reads_only_pixels(spec):
        raise Invalid(f"{field} has no effect on cnn, which reads pixels. Add mlp to space.model.")
    if feature.column.name not in table.info.originals:
        raise Invalid(f"{field} cannot be computed. {UPLOAD_AGAIN}.")


def upload_warnings(table: Table, schema: Schema) -> list[JobWarning]:
    """An embedding is of the full-size image, so that reducing it loses nothing."""
    return [w for w in table.info.warnings if not (w.code == "resized" and schema.embedded_image)]


def with_embedding_time(
    expected: float, time: float | None, feature: Feature, table: Table, allowed: PretrainedModels
) -> float:
    """Return how long a job takes whose search, left alone, would take `expected` of its `time`."""
    assert feature.embedding
    needed = _seconds(
        EmbeddingKey("images", feature.column.name, feature.embedding), table, allowed
    )
    return needed + min(expected, (time or math.inf) - counted_seconds(needed, time))


def counted_seconds(embedding_seconds: float, time: float | None) -> float:
    """Return how much of the time spent on embedding images counts as the job's `time`."""
    return min(embedding_seconds, MAX_SHARE_OF_TIME * (time or 0))


def _seconds(key: EmbeddingKey, table: Table, allowed: PretrainedModels) -> float:
    if allowed.is_cached(key):
        return 0
    return SECONDS_TO_LOAD + table.info.rows * SECONDS_PER_IMAGE / allowed.threads


def _reads_only_pixels(spec: JobSpec) -> bool:
    return set(models_named(spec.space or {})) == {"cnn"}
