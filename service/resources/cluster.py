"""The Ray cluster's resources, and how many trials fit in them."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..errors import Invalid
from .memory import MIB, format_bytes, memory_for_trials

# What a worker holds before it trains anything: Python, torch and Ray.
WORKER_BYTES = 300 * MIB


@dataclass(frozen=True)
class ResourceSpec:
    """The resources of one node or one trial."""

    cpus: float
    gpus: float
    # In bytes. A trial asks for none unless memory is what limits the slots.
    memory: float = 0


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[ResourceSpec, ...]

    @classmethod
    def guess(cls, cpus: int | None, memory: int | None = None) -> "Cluster":
        """This machine, for planning before Ray is up."""
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        cores = cpus or len(usable) or os.cpu_count() or 1
        return cls((ResourceSpec(cores, 0, memory_for_trials(memory)),))

    @classmethod
    def within(cls, nodes: Iterable[ResourceSpec], cpus: int | None) -> "Cluster":
        """These nodes, cut down to at most `cpus` cores in all."""
        left, kept = math.inf if cpus is None else cpus, []
        for node in sorted(nodes, key=lambda node: (-node.gpus, -node.cpus)):
            if share := min(left, node.cpus):
                kept.append(replace(node, cpus=share))
                left -= share
        return cls(tuple(kept))

    def trial_resources(
        self, cpus: float = 1, gpus: float | None = None, memory: float = WORKER_BYTES
    ) -> ResourceSpec:
        """What a trial asks Ray for. By default, the trials on a node share its GPUs.

        Tune reuses a warm worker only for an equal request. So memory is asked for only where it
        limits the slots, and is rounded up as far as possible without losing one.
        """
        if gpus is None:
            sharers = [math.ceil(node.cpus / cpus / node.gpus) for node in self.nodes if node.gpus]
            gpus = math.floor(1000 / max(1, *sharers)) / 1000 if sharers else 0
        needed = ResourceSpec(cpus, gpus, memory)
        if self.slots(needed) == self.slots(ResourceSpec(cpus, gpus)):
            return ResourceSpec(cpus, gpus)
        shares = [node.memory // count for node in self.nodes if (count := _slots_on(needed, node))]
        return ResourceSpec(cpus, gpus, min(shares, default=memory))

    def slots(self, trial: ResourceSpec) -> int:
        return sum(_slots_on(trial, node) for node in self.nodes)

    def check(self, trial: ResourceSpec, advice: str = "Add a larger node") -> None:
        """Raise if the trial fits no node. `advice` says how to need less memory."""
        if self.slots(trial):
            return
        if candidates := [
            node.memory for node in self.nodes if _slots_on(replace(trial, memory=0), node)
        ]:
            raise Invalid(
                f"A trial would need about {format_bytes(trial.memory)} of memory, and the largest "
                f"node has {format_bytes(max(candidates))} for trials. {advice}."
            )
        for field, unit in (("cpus", "CPU(s)"), ("gpus", "GPU(s)")):
            asked = getattr(trial, field)
            largest = max((getattr(node, field) for node in self.nodes), default=0)
            if asked > largest:
                raise Invalid(
                    f"resources.{field}={asked:g} is more than the cluster has: its largest node "
                    f"has {largest:g} {unit}. Ask for at most {largest:g}, or add a node."
                )
        raise Invalid(
            f"resources asks for {trial.cpus:g} CPU(s) with {trial.gpus:g} GPU(s), and no one node "
            "has both. Ask for less."
        )


def _slots_on(trial: ResourceSpec, node: ResourceSpec) -> int:
    """How many such trials the node can run at once."""
    pairs = ((node.cpus, trial.cpus), (node.gpus, trial.gpus), (node.memory, trial.memory))
    return math.floor(min(has / needs for has, needs in pairs if needs) + 1e-9)
