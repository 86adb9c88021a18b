"""What the process from which the API's workers are forked imports."""

from ..processes.imports import quick_imports

with quick_imports():
    from .. import predicting  # noqa: F401
    from ..planning import plans  # noqa: F401
    from . import workers  # noqa: F401
