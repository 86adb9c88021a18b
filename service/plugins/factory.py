"""A custom model that is given as a Python object, as the estimators take it."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from foldwise.trainers.learners.registry import BUILT_IN_MODELS
from foldwise.trainers.models.custom_loader import PICKLE, load_factory, read_manifest

from .archive import find_sources, zip_model
from .pickling import pickle_factory
from .signature import InvalidFactory, describe


@dataclass(frozen=True)
class ArchivedFactory:
    """A factory with all that it needs. It works in any process, whatever that has defined."""

    archive: bytes

    @classmethod
    def of(cls, factory: Any) -> "ArchivedFactory":
        if isinstance(factory, cls):
            return factory
        try:
            return cls(_archive(factory))
        except InvalidFactory as error:
            raise ValueError(f"The model {_name(factory)!r} cannot be used. {error}") from None

    @property
    def name(self) -> str:
        return read_manifest(self.archive)["name"]

    def __call__(self, **arguments: Any) -> Any:
        return load_factory(self.archive)(**arguments)

    def __repr__(self) -> str:
        return f"<factory {self.name}>"


def _archive(factory: Callable[..., Any]) -> bytes:
    if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
        raise InvalidFactory(
            f"It is a {type(factory).__name__}. Give a model's name, or a function that takes "
            "`inputs` and `outputs` and returns a new torch.nn.Module."
        )
    manifest = describe(factory)
    try:
        pickled, modules = pickle_factory(factory)
    except (pickle.PicklingError, TypeError) as error:
        raise InvalidFactory(
            f"It cannot be sent to a worker: {error}. Create such objects inside it."
        ) from None
    files, requirements = find_sources(modules - {"cloudpickle"})
    manifest |= {"name": _name(factory), "python": list(sys.version_info[:2])}
    manifest["requirements"] = sorted({"cloudpickle", *requirements})
    return zip_model(files, manifest, {PICKLE: pickled})


def _name(factory: Any) -> str:
    name = getattr(getattr(factory, "func", factory), "__name__", "")
    return name if name.isidentifier() and name not in BUILT_IN_MODELS else "custom"
