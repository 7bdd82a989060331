"""Find equal rows among Arrow arrays of any type. Null equals null, and NaN equals NaN."""

from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.encodings import without_views
from daskops.columns.arrow.nested_types import (
    conform,
    is_bool8,
    is_list,
    items_of,
    level_of,
    list_offsets,
    number_dtype,
    numbers,
    storage_of,
)
from daskops.columns.weights import fixed_row_bytes, row_bytes
from daskops.kernels import hash_functions
from daskops.kernels.block_cuts import cut_rows
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import keep_marked

_BYTES_COMPARED_AT_ONCE = 2**21


def _plain(array: pa.Array) -> pa.Array:
    """The same entries as numbers, large binary, lists, structs or nulls."""
    if is_bool8(array.type):  # any byte but 0 is true
        return storage_of(array).cast(pa.bool_()).cast(pa.int8())
    array = storage_of(array)
    arrow_type = array.type
    if pa.types.is_run_end_encoded(arrow_type):
        return _plain(pc.run_end_decode(array))
    if pa.types.is_map(arrow_type):
        return array.cast(pa.list_(arrow_type.field(0)))
    if is_list(arrow_type) or pa.types.is_struct(arrow_type) or pa.types.is_null(arrow_type):
        return array
    if number_dtype(arrow_type) is not None:
        return array
    if arrow_type.num_fields:
        raise TypeError(f"entries of the type {arrow_type} cannot be compared")
    is_fixed = fixed_row_bytes(arrow_type) is not None
    return (array.view(pa.binary(arrow_type.byte_width)) if is_fixed else array).cast(
        pa.large_binary()
    )


def _looked_up(table: NDArray, array: pa.DictionaryArray, for_null: NDArray) -> NDArray:
    """What `table` has for each row's entry in the dictionary."""
    indices = np.where(
        tree.null_mask(tree.Leaf(array.indices)), len(table), numbers(array.indices)[0].astype(int)
    )
    return np.concatenate([table, for_null])[indices]


def _words(array: pa.Array) -> NDArray:
    """An integer for each entry, the same for equal ones in any block."""
    if pa.types.is_dictionary(array.type):  # decoded, long entries could outweigh many blocks
        for_null = _words(pa.nulls(1, array.type.value_type))
        return _looked_up(_words(array.dictionary).astype(np.uint64), array, for_null)
    array = _plain(array)
    if is_list(array.type):
        return hash_functions.hash_lists(_words(items_of(array)), level_of(array))
    if number_dtype(array.type) is not None:
        words = hash_functions.as_integers(numbers(array)[0])
    elif pa.types.is_struct(array.type) and array.type.num_fields:
        words = hash_functions.hash_together([_words(field) for field in array.flatten()])
    elif array.type == pa.large_binary():
        data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
        words = hash_functions.hash_bytes(data, list_offsets(array))
    else:
        words = np.zeros(len(array), np.uint64)
    if not array.null_count:
        return words
    return np.where(tree.null_mask(tree.Leaf(array)), hash_functions.NULL, words.astype(np.uint64))


def hash_columns(columns: Sequence[pa.Array]) -> NDArray:
    return hash_functions.hash_together([_words(column) for column in columns])


def _lists_are_equal(left: pa.Array, right: pa.Array) -> NDArray:
    lengths = level_of(left).lengths
    are_equal = lengths == level_of(right).lengths
    if not are_equal.all():
        rows = np.flatnonzero(are_equal)
        are_equal[rows] = _lists_are_equal(tree.take(left, rows), tree.take(right, rows))
        return are_equal
    differs = ~_are_equal(items_of(left), items_of(right))
    return keep_marked(differs, lengths, differs)[1] == 0 if differs.any() else are_equal


def _are_equal(left: pa.Array, right: pa.Array) -> NDArray:
    left, right = _plain(left), _plain(right)
    are_equal = np.ones(len(left), bool)
    if is_list(left.type):
        are_equal = _lists_are_equal(left, right)
    elif number_dtype(left.type) is not None:
        are_equal = np.equal(
            *(hash_functions.as_integers(numbers(side)[0]) for side in (left, right))
        )
    elif left.type == pa.large_binary():
        are_equal = numbers(pc.equal(left, right))[0]
    elif pa.types.is_struct(left.type):
        for fields in zip(left.flatten(), right.flatten()):
            are_equal &= _are_equal(*fields)
    is_null = tree.null_mask(tree.Leaf(left))
    return (is_null == tree.null_mask(tree.Leaf(right))) & (is_null | are_equal)


def _decoded_bytes(column: pa.Array) -> NDArray:
    if pa.types.is_dictionary(column.type):
        return _looked_up(row_bytes(column.dictionary), column, np.zeros(1))
    return row_bytes(column)


def rows_are_equal(
    columns: Sequence[pa.Array], rows: NDArray, others: Sequence[pa.Array], other_rows: NDArray
) -> NDArray:
    """Compares a few rows at a time, since each value becomes a word of eight bytes."""
    are_equal = np.ones(len(rows), bool)
    for pair in zip(columns, others):
        # Otherwise each `take` would cast them whole.
        column, other = (conform(side, without_views(side.type)) for side in pair)
        edges = cut_rows(_decoded_bytes(column)[rows], _BYTES_COMPARED_AT_ONCE)
        for some in starmap(slice, pairwise(edges.tolist())):
            taken = tree.take(column, rows[some]), tree.take(other, other_rows[some])
            are_equal[some] &= _are_equal(*taken)
    return are_equal


def first_of_each(columns: Sequence[pa.Array], hashes: NDArray) -> NDArray:
    """Mark each row that no earlier one equals. Hashes only say which rows to compare."""
    is_first = np.zeros(len(hashes), bool)
    waiting = np.argsort(hashes, kind="stable")
    while len(waiting):
        ordered = hashes[waiting]
        leads = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        is_first[waiting[leads]] = True
        leaders = waiting[leads][np.cumsum(leads) - 1][~leads]
        waiting = waiting[~leads]
        if len(waiting):
            waiting = waiting[~rows_are_equal(columns, waiting, columns, leaders)]
    return is_first
