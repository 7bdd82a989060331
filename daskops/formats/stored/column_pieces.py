"""The pieces of one column that each block reads. There may be a million, so they are arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.formats.source import UNKNOWN, ColumnReader
from daskops.kernels.ndarrays import NDArray


class ColumnStretch(NamedTuple):
    """Rows of one column that follow one another in one file."""

    reader: ColumnReader | None
    """None if every row is the `constant`."""
    pieces: NDArray
    """A line for each piece, as `daskops.formats.source` describes."""
    counts: NDArray
    """What each level's lengths add up to in each piece, or `UNKNOWN`."""
    constant: pa.Scalar | None = None
    is_lacking: bool = False
    """Whether the reader gives the records that lack this field."""

    @property
    def promised(self) -> list[int]:
        """What each level's lengths add up to, if that is known."""
        return [] if (self.counts == UNKNOWN).any() else self.counts.sum(axis=0).tolist()

    def part(self, start: int, stop: int) -> "ColumnStretch":
        return self._replace(pieces=self.pieces[start:stop], counts=self.counts[start:stop])


class Stretches(NamedTuple):
    """How the sources' pieces, all of them and in order, make blocks."""

    table: NDArray
    """For each stretch of pieces: its source, and where it starts and stops in that."""
    edges: NDArray
    """The first stretch of each block, and then their number."""


class ColumnPieces(NamedTuple):
    by_source: Sequence[ColumnStretch]
    stretches: Stretches

    def of_block(self, block: int) -> list[ColumnStretch]:
        first, stop = self.stretches.edges[block : block + 2]
        lines = self.stretches.table[first:stop].tolist()
        return [self.by_source[source].part(*pieces) for source, *pieces in lines]

    def value_counts(
        self, blocks: Sequence[int], rank: int, ratios: Sequence[int]
    ) -> NDArray | None:
        """A line for each block, of what its first `rank` levels add up to, if all are known.

        `ratios` say, for each source, how many stored values of the last of those levels make one.
        """
        by_piece = []
        for (reader, pieces, counts, *_), ratio in zip(self.by_source, ratios):
            totals = np.zeros((len(pieces), rank), np.int64)
            if reader is not None and reader.layout is not None:
                totals[:] = counts[:, :rank] if counts.shape[1] >= rank else UNKNOWN
                totals[:, -1] //= ratio
            by_piece.append(totals)
        whole = np.concatenate([np.zeros((1, rank), np.int64), *by_piece])
        table, edges = self.stretches
        firsts = np.concatenate([[0], np.cumsum(table[:, 2] - table[:, 1])])[edges]
        unknown = np.diff(np.cumsum((whole == UNKNOWN).any(axis=1))[firsts])
        chosen = np.asarray(blocks)
        return None if unknown[chosen].any() else np.diff(whole.cumsum(0)[firsts], axis=0)[chosen]
