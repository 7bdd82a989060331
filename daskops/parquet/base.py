"""The types that the decoder and its callers share."""

from collections.abc import Callable
from typing import NamedTuple

from daskops.kernels.arrays import DType, NDArray

# read(offset, size) gives exactly those bytes of the file, read-only.
ReadAt = Callable[[int, int], NDArray]


class Unsupported(Exception):
    """Valid Parquet, as far as is known, that this decoder leaves to pyarrow."""


class OverLimit(ValueError):
    """A file claims a size beyond the `Limits`."""


class Limits(NamedTuple):
    """The most bytes that a file may claim for each thing."""

    footer: int
    page: int
    block: int

    def check(self, kind: str, claimed: float) -> None:
        if not 0 <= claimed <= getattr(self, kind):
            raise OverLimit(
                f"it claims a {kind} of {int(claimed):,} bytes, outside the limit of "
                f"{getattr(self, kind):,}; if that is right, raise daskops.limits.{kind} "
                "in dask.config"
            )


class Leaf(NamedTuple):
    """A leaf column's physical type and the meaning of its definition levels."""

    word: DType  # an unsigned integer as wide as a stored value, or bool
    depth: int  # the highest repetition level
    item_level: int  # from here up, the row has an item; just below, it is empty; lower, null
    slot_level: int  # from here up, the innermost list has a place for a value
    value_level: int  # the value is not null


class Span(NamedTuple):
    """The pages of one leaf that hold some rows of one row group."""

    start: int
    stop: int
    codec: int
    entries: int  # levels in those pages
    skip: int | None = None  # rows that start in them before ours; None for a whole chunk
    dictionary: tuple[int, int] | None = None  # its byte range, if needed and not within

    def byte_ranges(self) -> list[tuple[int, int]]:
        return [*filter(None, [self.dictionary]), (self.start, self.stop)]
