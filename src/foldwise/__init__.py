"""Hyperparameter search for tables, text and images."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .service.errors import FoldwiseError
    from .service.sdk.client import Client
    from .service.sdk.estimators import Classifier, Regressor

__all__ = ["Classifier", "Client", "FoldwiseError", "Regressor"]
_MODULES = {
    "Classifier": "sdk.estimators",
    "Client": "sdk.client",
    "FoldwiseError": "errors",
    "Regressor": "sdk.estimators",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line and the workers start without them.
    if name not in _MODULES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(importlib.import_module(f".service.{_MODULES[name]}", __name__), name)
