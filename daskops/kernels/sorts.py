"""Sort within rows: stably, with NaN last in either direction."""

from functools import partial

import numpy as np

from daskops import _core
from daskops._core import LONGEST_RANKED
from daskops.kernels.length_groups import by_length, by_padded_length
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    as_int64,
    as_words,
    is_standard_number,
    with_plain_bools,
)
from daskops.kernels.ragged import Ragged


def has_keys(values: NDArray) -> bool:
    """Whether integers of the same size can stand for the values."""
    dtype = values.dtype
    is_real = is_standard_number(dtype) and dtype.kind != "c" and dtype.char != "g"
    return values.ndim == 1 and is_real and dtype.isnative


def keys_of(values: NDArray, descending: bool = False) -> NDArray:
    """Signed integers whose ascending order is the wanted one."""
    bits = as_words(values)
    out = allocate(len(bits), bits.dtype)
    if values.dtype.kind == "f":
        _core.float_keys(bits, as_words(np.array(np.inf, values.dtype)).item(), descending, out)
        return out
    flip = np.iinfo(bits.dtype).min if values.dtype.kind == "u" else 0
    flip = ~flip if descending else flip
    return np.bitwise_xor(bits, flip, out=out) if flip else bits


def _order_of_keys(keys: NDArray) -> NDArray:
    if keys.itemsize != 4 or keys.shape[1] > 2**32:
        return np.argsort(keys, axis=1, kind="stable")
    # NumPy's vectorised sort is not stable, but with their positions no two keys are equal.
    packed = keys.astype(np.int64) << 32 | np.arange(keys.shape[1])
    packed.sort(axis=1)
    return packed & 0xFFFFFFFF


def _order_of_any(dense: NDArray, descending: bool) -> NDArray:
    dense = with_plain_bools(dense)  # NumPy sorts their bytes
    if dense.dtype.name == "bfloat16":  # which older releases of ml_dtypes sort wrongly around NaN
        dense = dense.astype(np.float32)
    if not descending:
        return np.argsort(dense, axis=1, kind="stable")
    order = dense.shape[1] - 1 - np.argsort(dense[:, ::-1], axis=1, kind="stable")[:, ::-1]
    is_nan = np.take_along_axis(dense != dense, order, axis=1)
    return np.take_along_axis(order, np.argsort(is_nan, axis=1, kind="stable"), axis=1)


def _sorted_stably(dense: NDArray, descending: bool) -> NDArray:
    return np.take_along_axis(dense, _order_of_any(dense, descending), axis=1)


def _sorted_numbers(dense: NDArray, descending: bool) -> NDArray:
    """Only the signs of zeros could show that NumPy's quick sort is not stable."""
    if dense.dtype.kind == "f":
        if as_words(dense).min() == -(2 ** (8 * dense.itemsize - 1)):
            return _sorted_stably(dense, descending)
        if descending:  # so that NaN stays last
            np.negative(dense, out=dense, where=dense == dense).sort(axis=1)
            return np.negative(dense, out=dense, where=dense == dense)
    dense.sort(axis=1)
    return dense[:, ::-1] if descending else dense


def _last(dtype: DType, descending: bool) -> NDArray:
    """A value that no other comes after."""
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min if descending else np.iinfo(dtype).max, dtype)
    return np.array(np.nan if dtype.kind == "f" else not descending, dtype)


def sort_values(values: NDArray, lengths: NDArray, descending: bool = False) -> NDArray:
    out = allocate(values.shape, values.dtype)
    if not has_keys(values):
        return by_length(
            partial(_sorted_stably, descending=descending), values, lengths, out, lengths
        )
    if lengths.min(initial=LONGEST_RANKED + 1) <= LONGEST_RANKED:
        keys = keys_of(values, descending)
        _core.sort_short_rows(keys, as_int64(lengths), as_words(values), out.view(keys.dtype))
    if lengths.max(initial=0) > LONGEST_RANKED:
        function = partial(_sorted_numbers, descending=descending)
        last = _last(values.dtype, descending)
        by_padded_length(function, values, lengths, out, LONGEST_RANKED + 1, last)
    return out


def sort(block: Ragged, descending: bool) -> Ragged:
    return block.with_values(sort_values(block.values, block.lengths, descending))


def argsort(block: Ragged, descending: bool) -> Ragged:
    values, lengths = block.values, block.lengths
    out = allocate(values.shape, np.int64)
    if not has_keys(values):
        function = partial(_order_of_any, descending=descending)
        return block.with_values(by_length(function, values, lengths, out, lengths))
    keys = keys_of(values, descending)
    _core.argsort_short_rows(keys, as_int64(lengths), out)
    if lengths.max(initial=0) > LONGEST_RANKED:
        by_length(_order_of_keys, keys, lengths, out, lengths, LONGEST_RANKED + 1)
    return block.with_values(out)
