"""What is known of a list column's rows without looking at them."""

from dataclasses import dataclass

import numpy as np

from daskops.kernels.arrays import DType, PartialShape, Shape, entry_size
from daskops.kernels.block import Block, Level


@dataclass(frozen=True, kw_only=True)
class ListType:
    dtype: DType
    length: int | None = None
    """The length of every row, if it is fixed. A null row then holds that many zeros."""
    inner: Shape = ()
    """The fixed axes that follow the ragged ones."""
    ragged_rank: int = 1
    """How many levels of lists a row is."""
    has_shape: bool = True
    """False for a list that was built with no element to take `inner` from."""

    @property
    def element_shape(self) -> PartialShape:
        return (self.length, *[None] * (self.ragged_rank - 1), *self.inner)

    @property
    def ndim(self) -> int:
        """The number of axes, counting that of the rows."""
        return 1 + self.ragged_rank + len(self.inner)

    @property
    def value_bytes(self) -> int:
        """The size of one step along the last ragged axis."""
        return entry_size(self.dtype, self.inner)

    def no_rows(self) -> Block:
        levels = [Level(np.empty(0, np.int64))] * self.ragged_rank
        return Block.of_levels(np.empty((0, *self.inner), self.dtype), levels)


def merge_shapes(first: PartialShape, second: PartialShape) -> PartialShape | None:
    """The shape that fits both partial shapes, or None."""
    if len(first) != len(second):
        return None
    if any(a != b and None not in (a, b) for a, b in zip(first, second)):
        return None
    return tuple(b if a is None else a for a, b in zip(first, second))
