"""What the Ray cluster can hold, as the runner reports it."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import Invalid


@dataclass(frozen=True)
class Shape:
    """The resources of one node or one trial."""

    cpus: float
    gpus: float


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Shape, ...]

    @classmethod
    def guess(cls, cpus: int | None) -> "Cluster":
        """This machine, for planning before Ray is up."""
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return cls((Shape(cpus or len(usable) or os.cpu_count() or 1, 0),))

    @classmethod
    def within(cls, nodes: Iterable[Shape], cpus: int | None) -> "Cluster":
        """As much of these nodes as we may use."""
        left, kept = math.inf if cpus is None else cpus, []
        for node in sorted(nodes, key=lambda node: (-node.gpus, -node.cpus)):
            if share := min(left, node.cpus):
                kept.append(Shape(share, node.gpus))
                left -= share
        return cls(tuple(kept))

    def shape(self, cpus: float = 1, gpus: float | None = None) -> Shape:
        """By default, a GPU is shared among the trials that its node has cores for."""
        if gpus is None:
            sharers = [math.ceil(node.cpus / cpus / node.gpus) for node in self.nodes if node.gpus]
            gpus = math.floor(1000 / max(1, *sharers)) / 1000 if sharers else 0
        return Shape(cpus, gpus)

    def slots(self, trial: Shape) -> int:
        def fit(node: Shape) -> int:
            by_gpus = node.gpus / trial.gpus if trial.gpus else math.inf
            return math.floor(min(node.cpus / trial.cpus, by_gpus) + 1e-9)

        return sum(map(fit, self.nodes))

    def check(self, trial: Shape) -> None:
        if self.slots(trial):
            return
        for field, unit in (("cpus", "CPU(s)"), ("gpus", "GPU(s)")):
            asked = getattr(trial, field)
            most = max((getattr(node, field) for node in self.nodes), default=0)
            if asked > most:
                raise Invalid(
                    f"resources.{field}={asked:g} is more than the cluster has: its largest node "
                    f"has {most:g} {unit}. Ask for at most {most:g}, or add a node."
                )
        raise Invalid(
            f"resources asks for {trial.cpus:g} CPU(s) with {trial.gpus:g} GPU(s), and no one node "
            "has both. Ask for less."
        )
