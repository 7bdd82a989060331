"""What TensorFlow keeps in a list: its elements, and the shape and limit that ops check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np

from daskops.kernels.ndarrays import DType, NDArray, PartialShape
from daskops.kernels.runs import offsets_of
from daskops.plan.frame import Frame
from daskops.raw_ops import element_runs
from daskops.raw_ops.element_runs import Run, unset
from daskops.raw_ops.tensorflow_arguments import DTypeArgument, as_dtype, narrowed


class Mixed(Enum):
    SHAPES = "elements that differ in rank, or in a size other than the first"


_SharedShape: TypeAlias = PartialShape | Mixed | None


def _shared(first: _SharedShape, second: _SharedShape) -> _SharedShape:
    if first is None or first == second:
        return second
    if second is None:
        return first
    if isinstance(first, Mixed) or isinstance(second, Mixed):
        return Mixed.SHAPES
    return (None, *first[1:]) if first and second and first[1:] == second[1:] else Mixed.SHAPES


@dataclass(frozen=True, eq=False)
class Elements:
    runs: tuple[Run, ...]
    """None of them is empty."""
    offsets: NDArray
    """The position of each run's first element, and then the number of elements."""

    @classmethod
    def of(cls, runs: Iterable[Run] = ()) -> "Elements":
        filled = tuple(run for run in runs if run.size)
        return cls(filled, offsets_of([run.size for run in filled]))

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def shape(self) -> _SharedShape:
        """What the elements that are set have in common. None if there are none."""
        return reduce(_shared, {run.shape for run in self.runs}, None)

    def __add__(self, other: "Elements") -> "Elements":
        offsets = np.concatenate([self.offsets, self.size + other.offsets[1:]])
        return Elements(self.runs + other.runs, offsets)

    def sliced(self, start: int, stop: int) -> "Elements":
        """Those between two positions. Either may lie past the end."""
        if start >= (stop := min(stop, self.size)):
            return Elements.of()
        first, last = self.offsets.searchsorted([start, stop - 1], "right") - 1
        runs = list(self.runs[first : last + 1])
        runs[-1] = runs[-1].part(0, stop - int(self.offsets[last]))
        runs[0] = runs[0].part(start - int(self.offsets[first]), runs[0].size)
        return Elements(tuple(runs), self.offsets[first : last + 2].clip(start, stop) - start)

    def resized(self, size: int) -> "Elements":
        """Cut short, or made longer with unset elements."""
        return self.sliced(0, size) + Elements.of([unset(max(size - self.size, 0))])

    def overwritten(self, start: int, run: Run) -> "Elements":
        """With a run in place of the elements from `start` on. The list grows if it must."""
        return self.resized(start) + Elements.of([run]) + self.sliced(start + run.size, self.size)

    def runs_at(self, positions: NDArray) -> Iterator[tuple[Run, NDArray]]:
        """Each run that holds some of these ascending positions, and where in it they are."""
        holders = self.offsets.searchsorted(positions, "right") - 1
        used, firsts = np.unique(holders, return_index=True)
        for number, inside in zip(used.tolist(), np.split(positions, firsts[1:])):
            yield self.runs[number], inside - self.offsets[number]


@dataclass(frozen=True)
class Contents:
    dtype: DType
    declared: PartialShape | None
    """The shape that every element must fit. None if not even the rank is fixed."""
    elements: Elements
    most_elements: int | None = None

    @classmethod
    def of_frame(cls, frame: Frame) -> "Contents":
        list_type = frame.list_type
        if list_type.ragged_rank > 1:
            raise ValueError(
                f"raw_ops takes lists of tensors, and this list is ragged at "
                f"{list_type.ragged_rank} levels; its .values has one level fewer"
            )
        run = element_runs.of_frame(frame, list_type.element_shape)
        if not list_type.leaf.has_shape:
            return cls(list_type.dtype, None, Elements.of([element_runs.unset(run.size)]))
        return cls(list_type.dtype, list_type.element_shape, Elements.of([run]))

    @property
    def size(self) -> int:
        return self.elements.size

    def holding(self, elements: Elements) -> "Contents":
        return replace(self, elements=elements)

    def check_dtype(self, element_dtype: DTypeArgument) -> None:
        if (wanted := as_dtype(element_dtype)) != self.dtype:
            raise TypeError(f"element_dtype is {wanted}, and the list is {self.dtype}")

    def check_new(self, dtype: DType, shape: PartialShape | None) -> None:
        """Whether such elements may be put in."""
        if dtype != self.dtype:
            raise TypeError(
                f"the new element is {dtype}, and the list is {self.dtype}. Nothing is cast, and "
                "Python's numbers are read as float32 or int32"
            )
        narrowed(self.declared, shape)

    def check_capacity(self, size: int) -> None:
        if self.most_elements is not None and size > self.most_elements:
            raise ValueError(
                f"there is no room for element {size - 1} in a list whose max_num_elements is "
                f"{self.most_elements}"
            )

    def check_index(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise ValueError(f"there is no element {index} in a list of {self.size}")

    def common_shape(self, wanted: PartialShape | None = None) -> PartialShape | None:
        """All that the declared shape, the wanted one and the elements that are set tell."""
        shared = self.elements.shape
        if isinstance(shared, Mixed):
            shapes = dict.fromkeys(run.shape for run in self.elements.runs)
            listed = ", ".join([str(shape) for shape in shapes if shape is not None][:8])
            raise ValueError(f"this cannot be done with {shared.value}: the list has {listed}")
        return narrowed(narrowed(self.declared, wanted), shared)
