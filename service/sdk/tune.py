"""`foldwise.tune`: run a function for each trial, in parallel on Ray Tune."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ..config import Settings
from ..errors import Invalid
from ..objectives.function import Function
from ..objectives.trial import Trial
from ..studies.tuning import trial_environment, tuning
from .study import Study, study_spec


def tune(
    train: Callable[[Trial], Any],
    space: Mapping[str, Any],
    objectives: Mapping[str, str],
    *,
    progress: bool = True,
    **fields: Any,
) -> Study:
    """Search for the configuration with which `train(trial)` does best, and return the study.

    `train` reads `trial.config`, may call `trial.report`, and returns a number or a dictionary of
    them. A trial that raises fails alone. `fields` are as for `Study`, with `resources` for each
    trial, such as `{"cpus": 1}`. Set FOLDWISE_RAY_ADDRESS to run on a cluster.
    """
    from ..cli.display import follow

    settings, spec = Settings.from_environment(), study_spec(space, objectives, **fields)
    function = Function(train, tuple(spec.objectives), trial_environment(settings))
    with tuning(settings, spec, function, is_tracked=False) as (local, job):
        updates = (update.model_dump(mode="json") for update in local.updates(job.id))
        try:
            ended = follow(updates) if progress else deque(updates, maxlen=1).pop()
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"foldwise.Study(name={job.id!r}) has the trials so far.")
            raise
    if ended["state"] == "failed":
        raise Invalid(ended["error"])
    return Study(name=job.id)
