"""Drop the rows that equal an earlier one, and hash rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.equality import first_of_each, hash_columns
from daskops.columns.null_marks import numbers_in, widened
from daskops.columns.tree import Column, Leaf
from daskops.columns.types import NumpyType, depth_of, innermost, with_item
from daskops.graph import selections, streams
from daskops.graph.computation import collect
from daskops.graph.entries import Entries
from daskops.graph.shuffle import send_rows
from daskops.graph.streams import Bundle
from daskops.kernels import hash_functions
from daskops.kernels.block_cuts import without_empty
from daskops.kernels.ndarrays import NDArray, is_float, is_standard_number
from daskops.plan.block_sizes import resized
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn

# A row's place is one integer: its block's number, and in the low bits its number in the block.
_ROW_BITS = 40
_NO_PLACES = np.empty(0, np.int64)


def _candidates(block: int, *columns: pa.Array) -> Bundle:
    """The hashes, places and contents of the rows that are the first of their kind in a block.

    Only these travel, so that many equal rows do not all meet in one block.
    """
    hashes = hash_columns(columns)
    rows = np.flatnonzero(first_of_each(columns, hashes))
    kept = tree.take(Bundle(columns), None if len(rows) == len(hashes) else rows)
    return Bundle((hashes[rows], rows + (block << _ROW_BITS), *kept))


def _by_hash(candidates: Bundle, count: int) -> NDArray:
    return (candidates[0] % count).view(np.int64)


def _places_to_keep(arrived: Bundle) -> Bundle:
    hashes, places, *columns = arrived
    return Bundle([places[first_of_each(columns, hashes)]])


def _by_block(places: Bundle) -> NDArray:
    return places[0] >> _ROW_BITS


def _as_bits(places: Bundle) -> tuple[int, NDArray]:
    """How many rows of a block are kept, and a bit for each row up to the last of those."""
    rows = places[0] & (1 << _ROW_BITS) - 1
    mask = np.zeros(rows.max(initial=-1) + 1, bool)
    mask[rows] = True
    return len(rows), np.packbits(mask)


def _as_mask(bits: NDArray, size: int) -> NDArray:
    return np.unpackbits(bits, count=size).view(bool) if len(bits) else np.zeros(size, bool)


def _widened(lists: Column) -> Column:
    levels, leaf = tree.levels_of(lists)
    assert isinstance(leaf, Leaf)
    return tree.nested(levels, widened(leaf, np.dtype(np.float32)))


def _with_arrow_type(column: LazyColumn) -> LazyColumn:
    """Arrow lacks narrow floats such as bfloat16, and float32 holds them exactly."""
    leaf = innermost(column.type)
    if (
        not isinstance(leaf, NumpyType)
        or is_standard_number(leaf.dtype)
        or not is_float(leaf.dtype)
    ):
        return column
    wide = with_item(
        column.type, depth_of(column.type), NumpyType(np.dtype(np.float32), leaf.inner)
    )
    return LazyColumn.of(wide, streams.apply("widen", _widened, column.blocks.values))


def drop_duplicates(rows: Frame, compared: Sequence[LazyColumn]) -> Frame:
    """Which rows stay is found now. Otherwise Dask would hold every block until that is known."""
    if not compared:
        raise ValueError("drop_duplicates needs at least one column to compare")
    compared = [_with_arrow_type(column) for column in compared]
    count = rows.partitioning.count
    arrays = [column.arrow() for column in compared]
    candidates = streams.apply("candidates", _candidates, *arrays, each=range(count))
    empty = [pa.nulls(0, column.arrow_field().type) for column in compared]
    no_rows = Bundle((np.empty(0, np.uint64), _NO_PLACES, *empty))
    destinations = streams.apply("destinations", _by_hash, candidates, count=count)
    places = streams.apply(
        "firsts", _places_to_keep, send_rows(candidates, destinations, count, no_rows)
    )
    homes = streams.apply("destinations", _by_block, places)
    returned = send_rows(places, homes, count, Bundle([_NO_PLACES]))
    sizes, bits = zip(*collect(streams.apply("as-bits", _as_bits, returned)))
    masks = streams.apply(
        "mask", _as_mask, streams.from_objects("bits", bits), rows.partitioning.counter
    )
    kept = rows.moved(selections.by_mask(rows.partitioning, masks))
    kept.partitioning.note_sizes(sizes)
    return resized(kept, without_empty(sizes))


def _hash_rows(lists: Column) -> NDArray:
    return hash_functions.hash_rows(tree.levels_of(lists)[0], numbers_in(lists))


def hashes(rows: Frame) -> Entries:
    hash_functions.as_integers(
        np.empty(0, rows.list_type.dtype)
    )  # a dtype that it lacks is refused now
    stream = streams.apply("hash", _hash_rows, rows.numbers.blocks.values)
    return Entries(stream, rows.partitioning, np.dtype(np.uint64))
