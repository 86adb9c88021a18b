"""Hyperparameter search for tables, text, images and your own training code."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .service.errors import FoldwiseError
    from .service.sdk.client import Client
    from .service.sdk.estimators import Classifier, Regressor
    from .service.sdk.study import Study
    from .service.sdk.tune import tune

__all__ = ["Classifier", "Client", "FoldwiseError", "Regressor", "Study", "tune"]
_MODULES = {
    "Classifier": "sdk.estimators",
    "Client": "sdk.client",
    "FoldwiseError": "errors",
    "Regressor": "sdk.estimators",
    "Study": "sdk.study",
    "tune": "sdk.tune",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line and the workers start without them.
    if name not in _MODULES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(importlib.import_module(f".service.{_MODULES[name]}", __name__), name)
