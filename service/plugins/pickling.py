"""Pickling a user's function for a process that cannot, or must not, import its module."""

import dis
import functools
import inspect
import io
import re
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_CachedFunction: type[Any] = type(functools.cache(len))


@contextmanager
def own_module_by_value(function: Callable[..., Any]) -> Iterator[None]:
    """Have cloudpickle copy what the function uses of its module, unless that is a library."""
    module = inspect.getmodule(getattr(function, "func", function))
    file = getattr(module, "__file__", None)
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    if not (module and file) or any(map(Path(file).is_relative_to, libraries)):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def pickle_factory(factory: Callable[..., Any]) -> tuple[bytes, set[str]]:
    """Return the pickle, and the top-level modules that loading and calling it may import."""
    with own_module_by_value(factory):
        pickler = _FactoryPickler(file := io.BytesIO())
        pickler.dump(factory)
    return file.getvalue(), {name.partition(".")[0] for name in pickler.modules}


class _FactoryPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CachedFunction):
            if value.__module__ in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
                # cloudpickle would only name it, in a module that the worker lacks.
                return functools.lru_cache, (value.__wrapped__,)
            self.modules.add(value.__module__)
        reduced = super().reducer_override(value)
        is_copied = reduced is not NotImplemented
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, CodeType):
            steps = dis.get_instructions(value)
            self.modules.update(s.argval for s in steps if s.opname == "IMPORT_NAME" and s.argval)
        elif isinstance(value, type) and is_copied:
            # With the id that cloudpickle gives a class, loading would overwrite the methods of
            # the user's own class, and so of every model that was fitted with it before.
            build, arguments, *rest = reduced
            return build, tuple(None if _is_class_id(a) else a for a in arguments), *rest
        elif isinstance(value, type | FunctionType) and not is_copied:
            self.modules.add(value.__module__)
        return reduced


def _is_class_id(argument: Any) -> bool:
    return isinstance(argument, str) and bool(re.fullmatch("[0-9a-f]{32}", argument))
