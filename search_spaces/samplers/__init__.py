"""The algorithms that choose which configuration to try next."""

from collections.abc import Iterable

from ..space import Space
from .base import GridSampler, InitialConfig, RandomSampler, Sampler


def make_sampler(
    algorithm: str, space: Space, seed: int, first: Iterable[InitialConfig] = ()
) -> Sampler:
    if algorithm == "tpe":
        from .tpe import TpeSampler  # hyperopt is slow to import

        return TpeSampler(space, seed, first)
    return (GridSampler if algorithm == "grid" else RandomSampler)(space, seed, first)
