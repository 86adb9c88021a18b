"""Resolving a job's `space` and `search` blocks."""

from typing import Any

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.auto.image import AUGMENTATIONS
from foldwise.search_spaces.distributions import Choice
from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.families import Families, plain_name
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.presets import Preset, preset_entries
from foldwise.search_spaces.space import MAX_GRID_POINTS, Space
from foldwise.trainers.learners.network_hyperparameters import (
    IMAGE_HYPERPARAMETERS,
    TEXT_HYPERPARAMETERS,
)
from foldwise.trainers.learners.registry import is_network

from ...errors import Invalid
from ...schemas.requests import Search
from ...schemas.warnings import JobWarning

# With neither trials nor time, a space up to this size is searched exhaustively.
MAX_EXHAUSTIVE_CONFIGS = 100
GRID_POSITIONS = (1 / 6, 1 / 2, 5 / 6)
# The values in effect where these are ignored. Asking for those deserves no warning.
_IN_EFFECT = {"batch_size": "full", "loss": "squared_error"}
_OF_REGRESSION = ("target_encoding", "target_bins", "objective")


def default_seconds(rows: int) -> float:
    """A minute for a small table, rising to ten from 500,000 rows."""
    return float(min(600, max(60, round(rows * 0.0012))))


def resolve_space(
    preset: Preset, given: dict[str, Any], profile: DatasetProfile, search: Search
) -> Space:
    _check_models(preset, profile)
    models = profile.custom_models
    by_entry = Families(profile.models, models).by_entry
    # Separately, so that a plain name that is given overrides the preset for every family.
    given = by_entry(given)
    entries = by_entry(_data_defaults(profile) | preset_entries(preset, profile)) | given
    if inapplicable := _inapplicable(given, profile):
        parse_space(entries, models)  # an entry that is ignored must still be valid
        entries = {name: entries[name] for name in entries if name not in inapplicable}
    space = parse_space(entries, models)
    if search.algorithm != "grid":
        return space
    for name, distribution in space.searched.items():
        if name in given and name in space.continuous:
            raise Invalid(
                f"space.{name}={shown(given[name])} is continuous, so a grid cannot list it. "
                "Give a list of values, or set search.algorithm to auto or random."
            )
        if name not in given and not isinstance(distribution, Choice):
            # The preset's ranges are ours, so we choose their points.
            entries[name] = [distribution.at(position) for position in GRID_POSITIONS]
    return parse_space(entries, models)


def resolve_budget(search: Search, size: int | None, is_auto: bool, rows: int) -> Search:
    is_unlimited = search.trials is None and search.time is None
    if search.algorithm == "grid" and size is None and not is_auto:
        raise Invalid(
            f"space has more than {MAX_GRID_POINTS:,} configurations, the limit for a grid. "
            "List fewer values, or set search.algorithm to auto or random."
        )
    is_listed = size is not None and (search.algorithm == "grid" or size <= MAX_EXHAUSTIVE_CONFIGS)
    if is_unlimited and (is_auto or not is_listed):
        return search.model_copy(update={"time": default_seconds(rows)})
    return search


def space_warnings(
    space: Space, given: dict[str, Any], profile: DatasetProfile, search: Search, size: int | None
) -> list[JobWarning]:
    given = Families(profile.models, profile.custom_models).by_entry(given)
    ignored = {
        name: condition.text
        for name in given
        if (condition := space.hyperparameters[name].condition)
        and name in space.entries
        and not space.is_ever_used(name)
    } | _inapplicable(given, profile)
    if profile.image_embedding and set(space.extremes("model")) == {"mlp"}:
        ignored |= {name: "a model reads the pixels" for name in given if name in AUGMENTATIONS}
    warnings = [
        JobWarning(
            code="ignored_setting",
            message=f"space.{name} is ignored: it has an effect only when {condition}.",
        )
        for name, condition in ignored.items()
        if given[name] not in (space.hyperparameters[name].default, _IN_EFFECT.get(name, ...))
    ]
    if search.algorithm == "grid" and search.trials and size and search.trials < size:
        message = (
            f"search.trials={search.trials} covers only the start of a grid of {size:,}. "
            "Random search spreads the same trials over all of it."
        )
        warnings.append(JobWarning(code="partial_grid", message=message))
    return warnings


def _check_models(preset: Preset, profile: DatasetProfile) -> None:
    for name in profile.models:
        if not is_network(name) and profile.image and not profile.image_embedding:
            raise Invalid(
                f"space.model={shown(name)} does not read images, and the dataset has them. Use "
                "cnn or mlp, or give the images an `embedding` or `drop` under `columns`."
            )
        if not is_network(name) and preset not in ("auto", "plain"):
            raise Invalid(
                f"preset={preset} is for neural networks, and space.model names {name}. Use the "
                "preset auto, or none."
            )
        custom = profile.custom_models.get(name)
        if (name == "cnn" or (custom and custom.reads_image)) and not profile.image:
            raise Invalid(
                f"space.model={shown(name)} reads images, and the dataset has none. Upload an "
                ".npz file or a zip of images, or use mlp."
            )
        has_more = profile.numbers or profile.levels or profile.texts
        if custom and not custom.reads_inputs and has_more:
            raise Invalid(
                f"space.model={shown(name)} reads only images, and the dataset has other columns. "
                "Set `drop` for them under `columns`, or give its factory `inputs`."
            )


def _data_defaults(profile: DatasetProfile) -> dict[str, Any]:
    """Return the defaults of the image and text hyperparameters, if the data has those."""
    has_network = not profile.models or any(map(is_network, profile.models))
    used = IMAGE_HYPERPARAMETERS * bool(profile.image and has_network)
    used += TEXT_HYPERPARAMETERS * bool(profile.texts)
    entries = {each.name: each.default for each in used if each.name not in _declared(profile)}
    if profile.texts:
        others = (model for model in profile.models if not is_network(model))
        entries |= {f"{model}.ngrams": _default_ngrams(model) for model in others}
    return entries | ({"model": "mlp"} if profile.image else {})


def _default_ngrams(model: str) -> Any:
    return Families([model], {}).hyperparameters["ngrams"].default


def _inapplicable(given: dict[str, Any], profile: DatasetProfile) -> dict[str, str]:
    """Return the given hyperparameters that do not apply to this data, with when they would."""
    if profile.is_regression:
        conditions = {"loss": "the target is a class"}
    else:
        conditions = dict.fromkeys(_OF_REGRESSION, "the task is regression")
    if not profile.image:
        conditions |= {each.name: "a column holds images" for each in IMAGE_HYPERPARAMETERS}
    if not profile.texts:
        conditions |= {each.name: "a column holds free text" for each in TEXT_HYPERPARAMETERS}
    return {
        name: conditions[plain_name(name)]
        for name in given
        if plain_name(name) in conditions and name not in _declared(profile)
    }


def _declared(profile: DatasetProfile) -> set[str]:
    return {each.name for model in profile.custom_models.values() for each in model.settings}
