"""The Tune trainable. One actor serves many trials, of any job."""

from typing import Any

from ray import tune

from ...processes.imports import gc_paused
from .messages import Task


class TuneTrainable(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        work: Task = config["work"]
        shape = work.shape
        return tune.PlacementGroupFactory(
            [{"CPU": shape.cpus, "GPU": shape.gpus, "memory": shape.memory}]
        )

    def setup(self, config: dict[str, Any]) -> None:
        # Imported here, so that the runner can name this class without loading torch.
        with gc_paused():
            from .executor import TaskExecutor

        self._executor = TaskExecutor(config["work"].shape)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self._executor.perform(new_config["work"], self.trial_id)
        return True

    def step(self) -> dict[str, Any]:
        # Tune keeps every trial's last result; the runner empties the list to free the arrays.
        return {"report": [next(self._reports)]}
