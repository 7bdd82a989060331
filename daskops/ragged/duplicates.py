"""Drop the rows that equal an earlier one, and hash rows."""

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops.arrow import chunks
from daskops.arrow.equality import first_of_each, hash_columns
from daskops.graph import select, streams
from daskops.graph.arrays import to_array
from daskops.graph.cuts import Cuts, recut
from daskops.graph.running import collect
from daskops.graph.shuffle import send_rows
from daskops.graph.streams import Bundle
from daskops.kernels import hashing
from daskops.kernels.arrays import NDArray, is_float, is_standard_number
from daskops.kernels.block import Block
from daskops.kernels.extents import without_empty
from daskops.ragged.columns import Column, ListColumn
from daskops.ragged.rows import AnyRows, ListRows

# A row's place is one integer: its block's number, and in the low bits its number in the block.
_ROW_BITS = 40
_NO_PLACES = np.empty(0, np.int64)


def _candidates(block: int, *columns: pa.Array) -> Bundle:
    """The hashes, places and contents of the rows that are the first of their kind in a block.

    Only these travel, so that many equal rows do not all meet in one block.
    """
    hashes = hash_columns(columns)
    rows = np.flatnonzero(first_of_each(columns, hashes))
    kept = chunks.take(Bundle(columns), None if len(rows) == len(hashes) else rows)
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


def _widened(block: Block) -> Block:
    return block.with_values(block.values.astype(np.float32))


def _with_arrow_type(column: Column) -> Column:
    """Arrow lacks narrow floats such as bfloat16, and float32 holds them exactly."""
    if not isinstance(column, ListColumn):
        return column
    if is_standard_number(column.type.dtype) or not is_float(column.type.dtype):
        return column
    data = streams.apply("widen", _widened, column.data)
    return ListColumn(data=data, type=replace(column.type, dtype=np.dtype(np.float32)))


def drop_duplicates(rows: AnyRows, compared: Sequence[Column]) -> AnyRows:
    """Which rows stay is found now. Otherwise Dask would hold every block until that is known."""
    if not compared:
        raise ValueError("drop_duplicates needs at least one column to compare")
    compared = [_with_arrow_type(column) for column in compared]
    count = rows.cuts.count
    arrays = [column.arrow() for column in compared]
    candidates = streams.apply("candidates", _candidates, *arrays, each=range(count))
    empty = [pa.nulls(0, column.field("").type) for column in compared]
    no_rows = Bundle((np.empty(0, np.uint64), _NO_PLACES, *empty))
    destinations = streams.apply("destinations", _by_hash, candidates, count=count)
    places = streams.apply(
        "firsts", _places_to_keep, send_rows(candidates, destinations, count, no_rows)
    )
    homes = streams.apply("destinations", _by_block, places)
    returned = send_rows(places, homes, count, Bundle([_NO_PLACES]))
    sizes, bits = zip(*collect(streams.apply("as-bits", _as_bits, returned)))
    masks = streams.apply("mask", _as_mask, streams.from_objects("bits", bits), rows.cuts.counter)
    kept = rows.moved(select.by_mask(rows.cuts, masks))
    kept.cuts.note_sizes(sizes)
    return kept.moved(recut(kept.cuts, Cuts.known(without_empty(sizes), kept.cuts.family)))


def hashes(rows: ListRows) -> da.Array:
    hashing.as_integers(np.empty(0, rows.type.dtype))  # a dtype that it lacks is refused now
    stream = streams.apply("hash", hashing.hash_rows, rows.front.data)
    return to_array(stream, rows.cuts.sizes, (), np.uint64)
