"""Treat each row as a set: its distinct values, and where other values are among them.

Every dtype is compared by integer keys, in which zeros of either sign are equal and NaN is last.
"""

import numpy as np

from daskops import _core
from daskops.kernels.memory import allocate, copied
from daskops.kernels.ndarrays import NDArray, as_bytes, as_int64, is_standard_number, row_of
from daskops.kernels.ragged import Ragged
from daskops.kernels.runs import keep_marked, offsets_of, repeat
from daskops.kernels.sorts import has_keys, keys_of, sort_values


def _present(block: Ragged) -> tuple[NDArray, NDArray]:
    """Its values and lengths, without the zeros that stand in null rows of a fixed length."""
    if block.is_null is None or not block.lengths[block.is_null].any():
        return block.values, block.lengths
    return keep_marked(block.values, block.lengths, repeat(~block.is_null, block.lengths))


def _fits_32_bits(integers: NDArray) -> bool:
    return int(integers.max(initial=0)) < 2**31 and int(integers.min(initial=0)) >= -(2**31)


def _comparable(*arrays: NDArray) -> list[NDArray]:
    """In one dtype. NumPy would round int64 with uint64, so those become their two halves."""
    arrays = tuple(a if is_standard_number(a.dtype) else a.astype(np.float32) for a in arrays)
    dtype = np.result_type(*arrays)
    are_integers = all(array.dtype.kind in "iu" for array in arrays)
    if are_integers and dtype.itemsize == 8 and all(map(_fits_32_bits, arrays)):
        return [copied(array, np.int32) for array in arrays]  # they are sorted twice as fast
    if are_integers and dtype.kind == "f":
        wide = (array.astype(f"{array.dtype.kind}8") for array in arrays)
        return [(array >> 32) + 1j * (array & 0xFFFFFFFF) for array in wide]
    return [array.astype(dtype, copy=False) for array in arrays]


def _keys(*arrays: NDArray) -> list[NDArray]:
    """Where bits cannot serve, as for complex numbers, a value's key is its rank among all."""
    alike = _comparable(*arrays)
    if has_keys(alike[0]):
        return [keys_of(array) for array in alike]
    ordered = np.sort(np.concatenate(alike))
    return [as_int64(np.searchsorted(ordered, array)) for array in alike]


def _with_previous(compare: np.ufunc, keys: NDArray, lengths: NDArray, first: bool) -> NDArray:
    """Each key compared with the one before it. The first of each row gives `first`."""
    marks = allocate(len(keys) + 1, bool)
    compare(keys[1:], keys[:-1], out=marks[1 : len(keys)])
    marks[offsets_of(lengths)] = first
    return marks[:-1]


def _can_be_nan(values: NDArray) -> bool:
    return values.dtype.kind not in "biu"


def unique(block: Ragged) -> Ragged:
    values, lengths = _present(block)
    ordered = sort_values(_comparable(values)[0], lengths)
    is_new = _with_previous(np.not_equal, ordered, lengths, True)
    if _can_be_nan(ordered) and (is_nan := np.isnan(ordered)).any():
        is_new &= ~is_nan | _with_previous(np.not_equal, is_nan, lengths, True)
    distinct, counts = keep_marked(ordered, lengths, is_new)
    return Ragged(
        distinct if distinct.dtype == values.dtype else copied(distinct, values.dtype), counts
    )


def isin(block: Ragged, other: Ragged) -> Ragged:
    values, lengths = _present(other)
    keys, queries = _keys(values, block.values)
    out = allocate(len(queries), bool)
    runs = as_int64(lengths), queries, as_int64(block.lengths)
    _core.sorted_contain(sort_values(keys, lengths), *runs, as_bytes(out))
    if _can_be_nan(values):
        out &= block.values == block.values
    return block.with_values(out)


def searchsorted(block: Ragged, other: Ragged, side: str) -> Ragged:
    values, lengths = _present(block)
    keys, queries = _keys(values, other.values)
    if (is_falling := _with_previous(np.less, keys, lengths, False)).any():
        row = block.name_row(row_of(int(is_falling.argmax()), lengths))
        raise ValueError(f"searchsorted needs sorted rows, and {row} is not; sort() them first")
    out = allocate(len(queries), np.int64)
    runs = as_int64(lengths), queries, as_int64(other.lengths)
    _core.sorted_places(keys, *runs, side == "right", out)
    return other.with_values(out)
