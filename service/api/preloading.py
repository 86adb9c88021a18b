"""What the process from which predictors are forked imports."""

from ..processes.imports import quick_imports

with quick_imports():
    from .. import predicting  # noqa: F401
