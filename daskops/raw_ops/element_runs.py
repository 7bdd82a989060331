"""A run is some neighbouring elements of a list that come from one source."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import dask.array as da

from daskops import settings
from daskops.api.dask_array import Array, Note
from daskops.compute import tensor_split
from daskops.graph.entries import Dense
from daskops.kernels.ndarrays import NDArray, PartialShape
from daskops.plan.frame import Frame
from daskops.raw_ops.tensorflow_arguments import with_known_shape


@dataclass(frozen=True)
class Unset:
    """As many elements as are wanted, which have no value yet."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """The entries of an array along axis 0."""

    values: NDArray

    @property
    def shape(self) -> PartialShape:
        return self.values.shape[1:]


@dataclass(frozen=True, eq=False)
class LazyItem:
    """One element, which is a dask array of a known shape."""

    array: da.Array

    @property
    def shape(self) -> PartialShape:
        return self.array.shape


@dataclass(frozen=True)
class LazyRows:
    """The rows of a list. A frame has no scalar rows, so it holds a scalar as a row of one."""

    frame: Frame
    shape: PartialShape
    lengths: NDArray | None = field(default=None, compare=False)
    """Each row's size along axis 0, where those differ and are known without computing."""
    keeps_nulls: bool = True
    """False once a row has been read as a tensor, which is never unset."""


Source: TypeAlias = Unset | InMemory | LazyItem | LazyRows


@dataclass(frozen=True, slots=True)
class Run:
    source: Source
    start: int
    """Where in the source it begins."""
    size: int

    @property
    def shape(self) -> PartialShape | None:
        """That of its elements, of which only the first size may be unknown. None if unset."""
        return None if isinstance(self.source, Unset) or not self.size else self.source.shape

    def part(self, start: int, stop: int) -> "Run":
        return replace(self, start=self.start + start, size=stop - start)


def unset(count: int) -> Run:
    return Run(Unset(), 0, count)


def of_item(item: Dense) -> Run:
    item = with_known_shape(item)
    return Run(LazyItem(item) if isinstance(item, da.Array) else InMemory(item[None]), 0, 1)


def of_frame(frame: Frame, shape: PartialShape, lengths: NDArray | None = None) -> Run:
    """All of a list's rows, which are counted now if they must be."""
    return Run(LazyRows(frame, shape, lengths), 0, sum(frame.partitioning.measure()))


def of_entries(tensor: Dense) -> Run:
    """A tensor's entries along axis 0."""
    if tensor.ndim == 0:
        raise ValueError("tensor is a scalar, and needs an axis to take elements along")
    if not isinstance(tensor, da.Array):
        return Run(InMemory(tensor), 0, len(tensor))
    tensor = with_known_shape(tensor)
    rows = tensor[:, None] if tensor.ndim == 1 else tensor
    return of_frame(tensor_split.from_tensor(rows, settings.blocksize()), tensor.shape[1:])


@dataclass(frozen=True)
class Element(Note):
    """The element that a tensor was read from. Putting that in a list adds nothing to a graph."""

    run: Run


def origin_of(value: object) -> Run | None:
    note = value.note if isinstance(value, Array) else None
    if isinstance(note, Element):
        return note.run
    known = value.at_hand() if isinstance(value, Array) else None
    return None if known is None else Run(InMemory(known[None]), 0, 1)
