"""Reading a custom model's hyperparameters from the signature of its factory."""

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal, get_args, get_origin

from foldwise.search_spaces.custom_models import SHARED_NAMES, CustomModel, FactoryParameter
from foldwise.search_spaces.distributions import SpaceError, Value
from foldwise.search_spaces.parsing import parse_space
from foldwise.trainers.learners.network_hyperparameters import HYPERPARAMETERS

SIZES = ("inputs", "image", "outputs")


class InvalidFactory(Exception):
    """The message names the cause and the fix."""


def describe(factory: Callable[..., Any]) -> dict[str, Any]:
    """The fields of a `CustomModel`, except its digest."""
    try:
        parameters = inspect.signature(factory, eval_str=True).parameters
    except NameError as error:
        raise InvalidFactory(
            f"Its annotations cannot be read: {error}. Import it at the top of the file."
        ) from None
    if "outputs" not in parameters or not {"inputs", "image"} & parameters.keys():
        raise InvalidFactory(
            f"Its factory takes ({', '.join(parameters)}). It needs `outputs`, and `inputs` or "
            "`image` or both."
        )
    declared = tuple(
        _factory_parameter(each)
        for each in parameters.values()
        if each.name not in SIZES and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    )
    model = CustomModel("", "image" in parameters, "inputs" in parameters, declared)
    searches = {each.name: each.search for each in declared if each.search is not None}
    try:
        for entries in ({}, searches):
            parse_space(entries | {"model": "custom"}, {"custom": model})
    except SpaceError as error:
        raise InvalidFactory(f"A default or a range of its factory does not fit: {error}") from None
    return asdict(model)


def _factory_parameter(parameter: inspect.Parameter) -> FactoryParameter:
    name, kind, metadata = parameter.name, parameter.annotation, []
    if name in HYPERPARAMETERS and name not in SHARED_NAMES:
        raise InvalidFactory(
            f"Its parameter {name!r} has the name of a built-in hyperparameter. Rename it."
        )
    if parameter.default is parameter.empty:
        raise InvalidFactory(f"Its parameter {name!r} has no default. Give it one.")
    if kind is parameter.empty:
        kind = type(parameter.default)
    if get_origin(kind) is Annotated:
        kind, *metadata = get_args(kind)

    number: Literal["integer", "real"] | None = None
    choices: list[Value] = []
    for each in get_args(kind) if get_origin(kind) in (typing.Union, types.UnionType) else [kind]:
        options = {bool: (False, True), type(None): (None,)}.get(each)
        options = get_args(each) if get_origin(each) is Literal else options
        if each in (int, float):
            number = "real" if each is float or number == "real" else "integer"
        elif options and all(isinstance(option, Value) for option in options):
            choices += options
        else:
            raise InvalidFactory(
                f"Its parameter {name!r} is of type {inspect.formatannotation(each)}. Annotate it "
                "as int, float, bool, None or Literal[...], or a union of those."
            )
    return FactoryParameter(
        name,
        parameter.default,
        number,
        tuple(choices),
        search=next((each for each in metadata if isinstance(each, dict | list)), None),
        meaning=next((each for each in metadata if isinstance(each, str)), ""),
    )
