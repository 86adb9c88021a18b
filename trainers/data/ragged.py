"""Many lists of different lengths, in two arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Ragged:
    values: NDArray[Any]
    edges: Positions  # list i is values[edges[i] : edges[i + 1]]

    @classmethod
    def of_lengths(cls, values: NDArray[Any], lengths: NDArray[Any]) -> "Ragged":
        return cls(values, np.append(0, lengths.cumsum(dtype=np.intp)))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def lengths(self) -> Positions:
        return np.diff(self.edges)

    @property
    def owners(self) -> Positions:
        """For each value, the list that holds it."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, lists: NDArray[np.integer] | slice) -> "Ragged":
        starts = self.edges[:-1][lists]
        lengths = self.edges[1:][lists] - starts
        edges = np.append(0, lengths.cumsum())
        places = np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])
        return Ragged(self.values[places], edges)

    def followed_by(self, other: "Ragged") -> "Ragged":
        edges = np.append(self.edges[:-1], other.edges + len(self.values))
        return Ragged(np.append(self.values, other.values), edges)
