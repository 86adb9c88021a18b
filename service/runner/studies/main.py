"""The runner process for one study. Its argument is a file with the job's id and the objective."""

import pickle
from pathlib import Path

from ...errors import Invalid
from ...processes.child import ParentChannel
from ...processes.group import ProcessGroup
from ...resources.cluster import Cluster
from ...schemas.studies import StudySpec
from ...store.store import Store
from ...studies.outages import Uptime, patiently
from ...studies.stored_study import StoredStudy
from ..outages import Outages
from ..ray.coordinator import JobObjectRefs, RayWorkers
from ..ray.loop import run_forever
from ..slot_scheduler import SlotScheduler
from .study_run import StudyRun


def main(parent: ParentChannel) -> None:
    run_forever(parent, StudyPoller)


class StudyPoller:
    is_busy = True

    def __init__(self, parent: ParentChannel, workers: RayWorkers, cluster: Cluster) -> None:
        # Written by the process that started this one, into a folder that only its user can open.
        self._job, objective = pickle.loads(Path(parent.arguments[0]).read_bytes())
        self._parent, self._store = parent, Store(parent.settings)
        self._study = StoredStudy(parent.settings, self._store, Uptime(), self._job)
        # Its lock ends with this process, so a restarted runner gets its trials back at once.
        self._holder = ProcessGroup(parent.settings, runner=(), is_tracked=False).lock()
        self._objects = JobObjectRefs(workers.coordinator, self._job)
        self._objective_key = self._objects.put("objective", objective)
        self._is_running = False
        self.slots = SlotScheduler(workers, cluster, self._on_run_end, loads_torch=False)

    def poll(self) -> None:
        """Run again whenever the last run has ended, since another holder's lease may run out."""
        if self._is_running or not (job := patiently(self._store.job, self._job)):
            return
        asked, cluster = StudySpec.model_validate(job.spec).resources, self.slots.cluster
        resources = cluster.trial_resources(asked.cpus, asked.gpus)
        try:
            cluster.check(resources)
        except Invalid as error:
            self._study.cancel(str(error))
            return
        self._is_running = True
        holder, key = self._holder.id, self._objective_key
        self.slots.add(StudyRun(self._job, self._study, holder, resources, self._objects, key))

    def _on_run_end(self, run: StudyRun, error: Exception | None) -> None:
        if error and not Outages.explains(error):
            self._study.cancel(f"{type(error).__name__}: {error}")
        elif error:
            self._parent.exit(error)  # its trials go on in the runner that is started next
        self._is_running = False
