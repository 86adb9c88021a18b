"""What a job needs of each of its phases."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from ..tasks import JobTask, TaskUpdate

T = TypeVar("T", bound=JobTask)


class JobPhase(ABC, Generic[T]):
    running_tasks = 0

    @property
    @abstractmethod
    def has_task(self) -> bool: ...

    @abstractmethod
    def next_task(self) -> T | None: ...

    @abstractmethod
    def on_update(self, task: T, update: TaskUpdate) -> bool:
        """Whether the task should go on."""

    @abstractmethod
    def requeue(self, task: T) -> None:
        """The task lost its slot before it had finished."""
