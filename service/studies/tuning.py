"""Running a study's trials in parallel on Ray Tune, for `foldwise.tune` and `foldwise tune`."""

import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..config import Settings
from ..jobs.local_search import LocalJobs
from ..objectives.process import Objective
from ..processes.group import ProcessGroup
from ..resources.scratch import scratch_folder
from ..schemas.responses import ENDED, Job
from ..schemas.studies import StudySpec


def trial_environment(settings: Settings) -> Mapping[str, str] | None:
    """Trials get the user's variables, unless they run on a cluster's own machines."""
    return None if settings.ray_address else dict(os.environ)


@contextmanager
def tuning(
    settings: Settings, spec: StudySpec, objective: Objective, is_tracked: bool
) -> Iterator[tuple[LocalJobs, Job]]:
    """Submit or resume the job, and run it for as long as the block lasts. An error cancels it."""
    with scratch_folder(settings) as folder:
        file = folder / "objective"
        runner = ("runner.studies.main", str(file))
        processes = ProcessGroup(settings, runner=runner, is_tracked=is_tracked)
        local = LocalJobs(settings, processes)
        with ExitStack() as stack:
            stack.callback(local.store.close)
            stack.callback(processes.lock().unlock)
            job = local.jobs.submit(spec, resume=True)
            file.write_bytes(pickle.dumps((job.id, objective)))
            if job.state not in ENDED:
                stack.enter_context(processes)
            try:
                yield local, job
            except BaseException:
                local.jobs.cancel(job.id)
                raise
