"""The three kinds of work that a job has (trials, baselines, last fits) share this shape."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from ..ray.messages import JobTask, TaskUpdate

Own = TypeVar("Own", bound=JobTask)


class JobPhase(ABC, Generic[Own]):
    busy = 0  # pieces of its work that hold a slot

    @property
    @abstractmethod
    def has_work(self) -> bool: ...

    @abstractmethod
    def next_work(self) -> Own | None: ...

    @abstractmethod
    def on_report(self, work: Own, report: TaskUpdate) -> bool:
        """Whether the work should go on."""

    @abstractmethod
    def put_back(self, work: Own) -> None:
        """It lost its slot unfinished."""

    @property
    def is_done(self) -> bool:
        return not self.busy and not self.has_work
