"""Samplers propose the next configuration to try: a Gaussian process, TPE, random or grid."""

from collections.abc import Iterable
from typing import Literal

from ..distributions import SpaceError
from ..space import Space
from .base import EarlierTrial, GridSampler, InitialConfig, RandomSampler, Sampler

__all__ = ["Algorithm", "EarlierTrial", "InitialConfig", "Sampler", "make_sampler"]

Algorithm = Literal["auto", "gp", "tpe", "random", "grid"]


def make_sampler(
    algorithm: str,
    space: Space,
    seed: int,
    first: Iterable[InitialConfig] = (),
    n_objectives: int = 1,
    warm_start: Iterable[EarlierTrial] = (),
    n_trials: int | None = None,
) -> Sampler:
    """`first` is tried before anything else. `n_trials` is how many are planned, not a limit.

    `warm_start` holds the trials of an earlier job, whose space may differ. They guide `auto`, `gp`
    and `tpe`, and are never results of this search.
    """
    kind: type[Sampler]
    # SciPy and hyperopt are slow to import, and a client needs neither.
    if algorithm in ("auto", "gp"):
        from .gp import GpSampler

        kind = GpSampler
    elif algorithm == "tpe":
        from .tpe import TpeSampler

        kind = TpeSampler
    elif algorithm == "random":
        kind = RandomSampler
    elif algorithm == "grid":
        if space.continuous:
            raise SpaceError(
                f"space.{space.continuous[0]} is a continuous range, which a grid cannot list. "
                "List its values, or use another algorithm."
            )
        kind = GridSampler
    else:
        raise ValueError(f"algorithm={algorithm!r} must be auto, gp, tpe, random or grid.")
    return kind(space, seed, first, n_objectives, warm_start, n_trials)
