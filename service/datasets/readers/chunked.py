"""A table on disk, read a few columns or rows at a time so that memory stays bounded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class ChunkedTable:
    """A Parquet file. Columns go by position, since Polars takes some names for patterns."""

    path: Path

    @cached_property
    def height(self) -> int:
        return self.scan.select(pl.len()).collect().item()

    @cached_property
    def schema(self) -> pl.Schema:
        return self.scan.collect_schema()

    def rows(self, start: int, count: int) -> pl.DataFrame:
        return self.scan.slice(start, count).collect()

    def cells(self, position: int, start: int, count: int) -> pl.Series:
        return self.scan.select(pl.nth(position)).slice(start, count).collect().to_series()

    def take(self, is_taken: NDArray[np.bool_]) -> pl.DataFrame:
        is_wanted = pl.first().is_in(np.flatnonzero(is_taken).tolist())
        rows = self.scan.with_row_index("row of the grid").filter(is_wanted)
        return rows.drop("row of the grid").collect(engine="streaming")

    def column(self, position: int, take: Callable[[int], pl.Expr] = pl.nth) -> pl.Series:
        return next(self.columns([position], take))

    def columns(
        self, positions: Sequence[int], take: Callable[[int], pl.Expr] = pl.nth
    ) -> Iterator[pl.Series]:
        """`take` maps a position to an expression to evaluate, without loading the column."""
        step = max(1, BATCH_CELLS // max(1, self.height))
        for start in range(0, len(positions), step):
            taken = [take(at).alias(str(n)) for n, at in enumerate(positions[start : start + step])]
            batch = self.scan.select(taken).collect(engine="streaming")
            yield from (cells.alias("") for cells in batch.get_columns())

    @cached_property
    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
