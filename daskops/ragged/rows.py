"""The state behind a `TensorList`: streams cut at the same rows, and what is known of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops.arrow.columns import numpy_type
from daskops.arrow.export import item_type
from daskops.kernels.arrays import DType, PartialShape, Shape, item_bytes
from daskops.kernels.cuts import Budget
from daskops.ragged import streams
from daskops.ragged.recut import recut, without_empty
from daskops.ragged.streams import Counts, Stream


class Kept(NamedTuple):
    """A kept column: Arrow arrays if it has a `field`, else NumPy arrays."""

    stream: Stream
    dtype: DType
    inner: Shape = ()
    field: pa.Field | None = None

    @classmethod
    def of_arrow(cls, stream: Stream, field: pa.Field) -> "Kept":
        return cls(stream, *numpy_type(field.type), field)

    def arrow_field(self, name: str) -> pa.Field:
        return (
            pa.field(name, item_type(self.dtype, self.inner)) if self.field is None else self.field
        )


def unknown_sizes(action: str) -> ValueError:
    return ValueError(
        f"{action} needs the list's sizes, which are unknown; "
        "first call rows = rows.compute_chunk_sizes()"
    )


@dataclass(frozen=True, eq=False)
class Rows:
    data: Stream
    dtype: DType
    length: int | None  # of every row, if fixed
    inner: Shape
    row_counts: Counts | None
    item_counts: Counts | None
    # The same blocks without their values, where that is cheaper to make than `data`.
    outline: Stream | None = None
    columns: Mapping[str, Kept] = field(default_factory=dict)
    name: str = "values"
    has_shape: bool = True  # False if built with no element to take `inner` from

    def __post_init__(self) -> None:
        if self.length is not None and self.row_counts is not None:
            object.__setattr__(self, "item_counts", tuple(n * self.length for n in self.row_counts))

    @property
    def block_count(self) -> int:
        return int(self.data.npartitions)

    @property
    def element_shape(self) -> PartialShape:
        return (self.length, *self.inner)

    @property
    def structure(self) -> Stream:
        """The cheapest stream that has the lengths and null marks."""
        return self.data if self.outline is None else self.outline

    def budget(self, blocksize: int) -> Budget:
        kept = sum(item_bytes(column.dtype, column.inner) for column in self.columns.values())
        return Budget(blocksize, item_bytes(self.dtype, self.inner), 8 + kept)

    def known_row_counts(self, action: str) -> Counts:
        if self.row_counts is None:
            raise unknown_sizes(action)
        return self.row_counts

    def known_item_counts(self, action: str) -> Counts:
        if self.item_counts is None:
            raise unknown_sizes(action)
        return self.item_counts

    def with_data(self, data: Stream, **changes: Any) -> "Rows":
        """New values in the same rows. Lengths still come from where they were cheapest."""
        return replace(self, data=data, **changes)

    def reshape_rows(self, change: Callable[[Stream], Stream], **changes: Any) -> "Rows":
        """Change each row's length in a way that does not depend on its values."""
        outline = None if self.outline is None else change(self.outline)
        return replace(self, data=change(self.data), outline=outline, **changes)

    def select_rows(
        self,
        select: Callable[[Stream], Stream],
        row_counts: Counts | None,
        item_counts: Counts | None = None,
    ) -> "Rows":
        """Choose or move rows, and their kept columns with them."""
        columns = {
            name: kept._replace(stream=select(kept.stream)) for name, kept in self.columns.items()
        }
        return self.reshape_rows(
            select, columns=columns, row_counts=row_counts, item_counts=item_counts
        )

    def recut(self, want: Counts, item_counts: Counts | None = None) -> "Rows":
        have = self.known_row_counts("cutting it into other blocks")
        if have == want:
            return self
        return self.select_rows(lambda stream: recut(stream, have, want), want, item_counts)

    def without_empty_blocks(self) -> "Rows":
        if self.row_counts is None or 0 not in self.row_counts:
            return self
        items = self.item_counts and (
            tuple(n for n, rows in zip(self.item_counts, self.row_counts) if rows) or (0,)
        )
        return self.recut(without_empty(self.row_counts), items)


def as_array(stream: Stream, counts: Counts | None, inner: Shape, dtype: Any) -> da.Array:
    """A stream of NumPy arrays as users get it: with no chunk of length 0, if sizes are known."""
    if counts is not None:
        stream, counts = recut(stream, counts, without_empty(counts)), without_empty(counts)
    return streams.to_array(stream, counts, inner, np.dtype(dtype))
