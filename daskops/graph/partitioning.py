"""How rows are divided into blocks, and the changes that lead from one division to another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

from dask.tokenize import tokenize

from daskops.columns import tree
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.gather import BlockParts, Gather, Part, recutting
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts


@dataclass
class _Findings:
    """What has been computed about a partitioning whose sizes were unknown."""

    sizes: Counts | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioning:
    """How a table's rows are divided into blocks. Make one with `known`, `unknown` or `like`."""

    blocksize: int
    """The bytes that a block should have."""
    count: int
    """The number of blocks, at least 1."""
    sizes: Counts | None = None
    """The rows of each block, if they are known without computing anything."""
    most_rows: int | None = None
    """A bound on any block's rows, where they are not known."""
    identity: str | None = None
    """Shared by partitionings of unknown sizes that are sure to be equal."""
    _counter: Stream | None = None
    _findings: _Findings = field(default_factory=_Findings)

    @classmethod
    def known(cls, sizes: Sequence[int], blocksize: int) -> "Partitioning":
        return cls(blocksize=blocksize, count=len(sizes), sizes=tuple(sizes))

    @classmethod
    def unknown(
        cls, counter: Stream, blocksize: int, most_rows: int | None = None
    ) -> "Partitioning":
        """`counter` gives each block's number of rows."""
        return cls(
            blocksize=blocksize,
            count=counter.count,
            most_rows=most_rows,
            identity=counter.name,
            _counter=counter,
        )

    @classmethod
    def like(cls, stream: Stream, sizes: Counts | None, blocksize: int) -> "Partitioning":
        """That of a stream whose blocks have these sizes, or unknown ones."""
        if sizes is not None:
            return cls.known(sizes, blocksize)
        return cls.unknown(streams.apply("count-rows", tree.count_rows, stream), blocksize)

    def with_sizes(self, sizes: Sequence[int]) -> "Partitioning":
        return Partitioning.known(sizes, self.blocksize)

    def counted_by(self, stream: Stream) -> "Partitioning":
        """The same, to be measured by a stream that is cheaper to make."""
        return Partitioning(
            blocksize=self.blocksize,
            count=self.count,
            sizes=self.sizes,
            most_rows=self.most_rows,
            identity=self.identity,
            _counter=streams.apply("count-rows", tree.count_rows, stream),
            _findings=self._findings,
        )

    @cached_property
    def counter(self) -> Stream:
        """Each block's number of rows."""
        if self._counter is not None:
            return self._counter
        return streams.apply("sizes", streams.same, each=self.sizes, token=tokenize(self.sizes))

    @property
    def row_bound(self) -> int | None:
        return self.most_rows if self.sizes is None else max(self.sizes)

    @property
    def measured(self) -> Counts | None:
        """The sizes, if `measure` would compute nothing."""
        return self.sizes or self._findings.sizes

    def measure(self) -> Counts:
        """The sizes, computed once if they are unknown."""
        if self.measured is None:
            self.note_sizes(collect(self.counter))
        assert self.measured is not None
        return self.measured

    def note_sizes(self, sizes: Sequence[int]) -> None:
        """Spare `measure` the work, when some other pass has found them."""
        self._findings.sizes = tuple(sizes)

    def first_rows(self) -> list[int | None]:
        """The number of each block's first row, where it is known."""
        if self.sizes is None:
            return [None] * self.count
        return list(accumulate(self.sizes[:-1], initial=0))

    def equals(self, other: "Partitioning") -> bool:
        if self.identity is not None and self.identity == other.identity:
            return True
        return self is other or (self.sizes is not None and self.sizes == other.sizes)


@dataclass(frozen=True, kw_only=True)
class Repartition:
    """Chooses or moves rows, in the same way in every column of a table."""

    partitioning: Partitioning
    """That of the result."""
    stream: Callable[[Stream], Stream]
    """Does it to one stream."""
    carried: Callable[[Sequence[int]], Sequence[int] | None] | None = None
    """Given a count for each old block, that of each new one, if it follows."""
    keeps_rows: bool = False
    """Whether all the rows stay, in their order."""


def gathering(gather: Gather, partitioning: Partitioning) -> Repartition:
    return Repartition(partitioning=partitioning, stream=gather, carried=gather.carried)


def recut(old: Partitioning, new: Partitioning) -> Repartition:
    """The same rows in other blocks. Both partitionings are measured, if they must be."""
    have, want = old.measure(), new.measure()
    if have == want and old.sizes is not None:
        same = streams.same
        return Repartition(partitioning=new, stream=same, carried=same, keeps_rows=True)
    if have == want:
        firsts = accumulate(have, initial=0)
        recipes = [
            BlockParts([Part(*block)], first) for block, first in zip(enumerate(have), firsts)
        ]
        gather = Gather("confirm-size", recipes, have)
    else:
        gather = recutting(have, want)
    return replace(gathering(gather, new), keeps_rows=True)
