"""Look values up by index: in a table that all rows share, or each in its own row."""

import math

import numpy as np

from daskops import _core
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    as_bytes,
    as_int64,
    as_reals,
    kernel_input,
    row_of,
)
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_moves import as_positions
from daskops.kernels.runs import as_entries, is_plain


def _flat(indices: NDArray) -> NDArray:
    """In a dtype that the core takes."""
    if indices.dtype not in (np.int64, np.int32, np.uint32):
        indices = as_positions(indices)
    return kernel_input(indices)


def _checked_ids(ids: Ragged, size: int) -> NDArray:
    flat = _flat(ids.values)
    if (place := _core.first_outside(flat, size)) is not None:
        row = ids.name_row(row_of(place // math.prod(ids.values.shape[1:]), ids.lengths))
        raise IndexError(
            f"{row} holds the id {ids.values.flat[place]}, and params has {size} entries"
        )
    return flat


def take_entries(array: NDArray, positions: NDArray) -> NDArray:
    """``array[positions]`` for a vector of positions."""
    if not is_plain(array):
        return array[positions]
    out = allocate((len(positions), *array.shape[1:]), array.dtype)
    if (place := _core.gather(*as_entries(array), _flat(positions), as_bytes(out))) is not None:
        raise IndexError(f"position {positions[place]} is outside {len(array)} entries")
    return out


def gather(ids: Ragged, params: NDArray) -> Ragged:
    values = take_entries(params, _checked_ids(ids, len(params)))
    return ids.with_values(values.reshape(*ids.values.shape, *params.shape[1:]))


def embedding_bag(ids: Ragged, params: NDArray, mode: str, dtype: DType) -> NDArray:
    """`params` are not 16-bit floats, though the result may be."""
    table = as_reals(params)
    bags = _checked_ids(ids, len(params)), as_int64(ids.lengths)
    out = allocate(
        (len(ids), *params.shape[1:]), params.dtype if params.dtype.kind == "f" else dtype
    )
    results = as_bytes(out) if out.dtype == bool else as_reals(out)
    if not out.size:
        return out.astype(dtype)
    width = len(results) // len(out)
    if mode == "max":
        _core.max_bags(table, width, *bags, results)
    else:
        totals = results.view(np.uint64) if dtype.kind == "i" else results
        _core.sum_bags(table, width, *bags, mode == "mean", totals)
    if mode == "mean" and table.dtype == np.float64 and not np.isfinite(results).all():
        # A sum can overflow where its mean does not. Scaling by a power of two is exact.
        scaled = np.empty_like(results)
        _core.sum_bags(table * 2.0**-64, width, *bags, True, scaled)
        np.copyto(results, scaled * 2.0**64, where=~np.isfinite(results))
    return out.astype(dtype, copy=False)


def _outside(block: Ragged, counts: NDArray, place: int, index: int) -> IndexError:
    row = row_of(place, counts)
    length = block.lengths[row]
    advice = "" if length else "; give take_along_axis empty= for empty and null rows"
    return IndexError(f"index {index} is outside {block.name_row(row)}, of length {length}{advice}")


def _take_entries(
    block: Ragged, indices: NDArray, counts: NDArray, empty: NDArray | None
) -> NDArray:
    values = block.values
    out = allocate((len(indices), *values.shape[1:]), values.dtype)
    filler = as_bytes(values[:0] if empty is None else np.full(values.shape[1:], empty))
    runs = as_int64(block.lengths), _flat(indices), as_int64(counts)
    if (place := _core.take_within(*as_entries(values), *runs, filler, as_bytes(out))) is not None:
        raise _outside(block, counts, place, indices[place])
    return out


def take_within(block: Ragged, indices: NDArray, counts: NDArray, empty: NDArray | None) -> NDArray:
    """Index each row with its own `counts[row]` indices; an empty row gives `empty`."""
    values = block.values
    if empty is not None:  # text may have been widened for it
        values = values.astype(empty.dtype, copy=False)
    if indices.ndim == 1 and is_plain(values):
        return _take_entries(block.with_values(values), indices, counts, empty)
    # Each lane of the inner axes has indices of its own, or the values are objects.
    lanes = math.prod(indices.shape[1:])
    numbered = block.with_values(np.arange(len(values)))
    absent = None if empty is None else np.array(len(values))
    positions = _take_entries(numbered, indices.reshape(-1), counts * lanes, absent)
    if empty is not None:
        values = np.concatenate([values, np.full((1, *values.shape[1:]), empty)])
    if indices.ndim == 1:
        return values[positions]
    return np.take_along_axis(values, positions.reshape(indices.shape), axis=0)
