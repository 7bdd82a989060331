"""What ``rows[key]`` means."""

import operator
from typing import Any

import dask.array as da
import numpy as np

from daskops.ragged import parts, select, within
from daskops.ragged.align import as_dense
from daskops.ragged.rows import Rows


def _is_integer(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _choose_rows(rows: Rows, key: Any) -> Rows:
    if isinstance(key, slice):
        return select.by_slice(rows, key)
    array = as_dense(key)
    if array.ndim == 1 and array.dtype == bool:
        return select.by_mask(rows, array)
    if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size):
        return select.by_indices(rows, np.asarray(array))
    if array.dtype.kind in "biu":
        raise IndexError(f"rows are chosen by a 1-D array, not one of shape {array.shape}")
    advice = f"; a kept column is rows.column({key!r})" if isinstance(key, str) else ""
    raise TypeError(f"rows are chosen by integers, slices or masks, not {array.dtype}{advice}")


def _expand(key: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """The key with an entry for every axis."""
    dots = [i for i, part in enumerate(key) if part is Ellipsis]
    missing = rank - sum(part is not None and part is not Ellipsis for part in key)
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a list with {rank} axes, counting the rows'")
    at = dots[0] if dots else len(key)
    return (*key[:at], *[slice(None)] * missing, *key[at + 1 :])


def getitem(rows: Rows, key: Any) -> Rows | da.Array:
    if isinstance(key, Rows):
        return within.by_mask(rows, key) if key.dtype == bool else within.take_many(rows, key, None)
    which, along, *inner = _expand(key if isinstance(key, tuple) else (key,), 2 + len(rows.inner))
    if which is None or not (isinstance(along, slice) or _is_integer(along)):
        raise IndexError(
            "the ragged axis takes a slice or an integer, and new axes go after it; "
            "use take_along_axis for other positions"
        )
    if isinstance(which, da.Array | np.ndarray) and which.ndim == 0 and which.dtype.kind in "iu":
        which = int(which)
    single = _is_integer(which)
    if not (single or isinstance(which, slice)) and any(map(np.ndim, inner)):
        raise IndexError(
            "NumPy would pair these two lists of positions; index in two steps instead"
        )
    rows = select.one_row(rows, operator.index(which)) if single else _choose_rows(rows, which)
    rows = within.by_inner_key(rows, tuple(inner))
    if isinstance(along, slice):
        rows = within.by_slice(rows, along)
        return parts.values(rows) if single else rows
    taken = within.take_one(rows, along, None)
    return taken[0] if single else taken
