"""Take and join the entries of Arrow arrays of any type: what `tree` does at such a leaf."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.encodings import joinable, trimmed, without_views
from daskops.columns.arrow.nested_types import (
    HELD,
    conform,
    from_numbers,
    items_of,
    level_of,
    make_lists,
    numbers_of,
)
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Level
from daskops.kernels.runs import gather_runs, offsets_of


def _is_list_of_numbers(array: pa.Array) -> bool:
    if not (pa.types.is_list(array.type) or pa.types.is_large_list(array.type)):
        return False
    item = array.type.value_type
    return (pa.types.is_integer(item) or pa.types.is_floating(item)) and not array.values.null_count


def _take_lists(lists: pa.Array, rows: NDArray) -> pa.Array:
    """Copies whole runs, where Arrow's take would list every value's position first."""
    items = items_of(lists)
    lengths, is_null = level_of(lists)
    words = numbers_of(items, np.dtype(f"u{items.type.byte_width}"))
    taken = from_numbers(gather_runs(words, offsets_of(lengths)[rows], lengths[rows]))
    level = Level(lengths[rows], None if is_null is None else is_null[rows])
    return make_lists(level, taken.view(items.type), lists.type)


def _take_plain(array: pa.Array, rows: NDArray) -> pa.Array:
    if _is_list_of_numbers(array):
        return _take_lists(array, rows)
    try:
        return pc.take(array, from_numbers(rows), memory_pool=HELD)
    except pa.ArrowNotImplementedError:  # run-end encoding
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_arrays([array.slice(run[0] if len(run) else 0, len(run)) for run in runs])


def take(array: pa.Array, rows: slice | NDArray) -> pa.Array:
    if isinstance(rows, slice):
        return concat([array[rows]])
    plain = conform(array, without_views(array.type))
    return conform(trimmed(_take_plain(plain, rows)), array.type)


def concat(arrays: Sequence[pa.Array]) -> pa.Array:
    """In memory of its own: a pickled slice would carry its whole parent.

    Its dictionaries get wider indices if they must.
    """
    # Not a set, since an extension type that is written in Python may have no hash.
    types = [kind for kind, _ in groupby(array.type for array in arrays)]
    narrowest = min(types, key=lambda kind: kind == joinable(kind))
    plain = [trimmed(conform(array, joinable(narrowest))) for array in arrays]
    try:
        together = pa.concat_arrays(plain, HELD)
    except pa.ArrowIndexError:  # an empty slice in it lies past the end of its buffers
        together = pa.concat_arrays([pc.take(part, np.arange(len(part))) for part in plain], HELD)
    return conform(together, narrowest)
