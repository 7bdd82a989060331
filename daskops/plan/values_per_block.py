"""How many values each block of a list has: known already, or computed when first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from daskops.columns import tree
from daskops.columns.tree import Column
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.partitioning import Partitioning, Repartition
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts

# For each ragged level, what its lengths add up to in each block.
LevelCounts = tuple[Counts, ...]


def _rows_and_values(lists: Column) -> tuple[int, ...]:
    return tree.count_rows(lists), *tree.value_counts(lists)


class ValueCounts:
    """Most jobs never ask, and from an object store the answer costs a download of the column.

    The steps that keep a list's lengths hand this on, so it is computed once for all their results.
    """

    def __init__(self, known: LevelCounts | None = None, lists: Stream | None = None) -> None:
        """Give the counts, or a stream of lists that has them."""
        self.known, self._lists = known, lists

    @classmethod
    def by_block(cls, counts: Sequence[Sequence[int]]) -> "ValueCounts":
        return cls(tuple(zip(*counts)))

    def _counter(self) -> Stream:
        assert self._lists is not None
        return streams.apply("count-values", _rows_and_values, self._lists)

    def get(self, rows: Partitioning) -> LevelCounts:
        """The lists' rows are measured in the same pass."""
        if self.known is None:
            sizes, *counts = zip(*collect(self._counter()))
            rows.note_sizes(sizes)
            self.known = tuple(counts)
        return self.known

    def partitioning(self, rows: Partitioning, level: int) -> Partitioning:
        """How the items of a level are divided into blocks."""
        if self.known is not None:
            return rows.with_sizes(self.known[level])
        counter = streams.apply("count", itemgetter(1 + level), self._counter(), token=str(level))
        return OfItems(
            blocksize=rows.blocksize,
            count=rows.count,
            identity=counter.name,
            _counter=counter,
            rows=rows,
            counts=self,
            level=level,
        )

    def of_levels(self, levels: Sequence[int], lists: Stream) -> "ValueCounts":
        """Those of other lists, which have some of these levels."""
        return ValueCounts(self.known and tuple(self.known[level] for level in levels), lists)

    def after(self, change: Repartition, lists: Stream) -> "ValueCounts":
        """The counts of the moved lists, which stay known if whole blocks moved."""
        carried = [change.carried and change.carried(level) for level in self.known or ()]
        is_known = self.known is not None and None not in carried
        return ValueCounts(tuple(tuple(c or ()) for c in carried) if is_known else None, lists)


@dataclass(frozen=True, eq=False, kw_only=True)
class OfItems(Partitioning):
    """That of the items in some lists, while those have not been counted."""

    rows: Partitioning
    counts: ValueCounts
    level: int

    @property
    def measured(self) -> Counts | None:
        return super().measured if self.counts.known is None else self.counts.known[self.level]

    def measure(self) -> Counts:
        return self.measured or self.counts.get(self.rows)[self.level]
