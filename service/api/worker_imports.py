"""What the process from which the API's workers are forked imports."""

from ..processes.imports import gc_paused

with gc_paused():
    # Planning imports it only for some tables, and each new worker would pay a second for it.
    import sklearn.ensemble  # noqa: F401

    from ..jobs.planning import plan  # noqa: F401
    from ..serving import predict  # noqa: F401
    from . import workers  # noqa: F401
