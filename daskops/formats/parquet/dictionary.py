"""Find a column chunk's distinct values, where they are few enough to be worth a dictionary."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskops.formats.parquet import dictionary_jit
from daskops.kernels.arrays import NDArray

# Integers within this range of one another are looked up by their distance from the least.
_WIDEST_RANGE = 2**20
# Hash tables of these sizes are tried in turn. Each is given up once it is half full.
_HASH_TABLE_SIZES = 2**13, 2**17, 2**20
# A sample of this size has about thirty repeats even if the values are a quarter of a million.
_SAMPLE_SIZE, _FEWEST_REPEATS = 4096, 8


class Dictionary(NamedTuple):
    entries: NDArray
    look_up: Callable[[NDArray, NDArray], None]
    """Takes some of the values, and writes their uint32 indices to the second array."""

    @property
    def index_width(self) -> int:
        return max((len(self.entries) - 1).bit_length(), 1)


def _bits(values: NDArray) -> NDArray:
    return values.view(f"u{values.itemsize}")


def _by_distance(values: NDArray, least: NDArray, span: int) -> Dictionary:
    is_present = np.zeros(span + 1, bool)
    origin = _bits(least)[()]
    dictionary_jit.mark_present(_bits(values), origin, is_present)
    distances = np.flatnonzero(is_present)
    table = np.empty(span + 1, np.uint32)
    table[distances] = np.arange(len(distances))
    return Dictionary(
        (distances.astype(origin.dtype) + origin).view(values.dtype),
        lambda some, out: dictionary_jit.look_up_by_distance(_bits(some), origin, table, out),
    )


def _by_hash(values: NDArray, size: int) -> Dictionary | None:
    slots = np.zeros(size, np.uint32)
    entries = np.empty(size // 2, _bits(values).dtype)
    found = dictionary_jit.collect_distinct(_bits(values), entries, slots)
    if found < 0:
        return None
    return Dictionary(
        entries[:found].view(values.dtype),
        lambda some, out: dictionary_jit.look_up_by_hash(_bits(some), entries, slots, out),
    )


def _find(values: NDArray) -> Dictionary | None:
    if values.itemsize <= 2:
        return _by_distance(values, np.zeros((), values.dtype), 256**values.itemsize - 1)
    if values.dtype.kind in "iu":
        least = np.array(values.min())
        if (span := int(values.max()) - int(least)) < min(_WIDEST_RANGE, 16 * len(values)):
            return _by_distance(values, least, span)
    # At random places, since a stride would miss the repeats of values that come in runs.
    size = min(_SAMPLE_SIZE, len(values))
    places = np.random.default_rng(0).choice(len(values), size, replace=False, shuffle=False)
    if size - len(np.unique(_bits(values)[places])) < _FEWEST_REPEATS:
        return None
    return next(filter(None, (_by_hash(values, size) for size in _HASH_TABLE_SIZES)), None)


def dictionary_of(values: NDArray, stored_width: int) -> Dictionary | None:
    """None if the values are smaller as they are, at `stored_width` bytes each."""
    found = _find(values) if len(values) else None
    if found is None:
        return None
    encoded = len(found.entries) * stored_width + len(values) * found.index_width / 8
    return found if encoded < len(values) * stored_width else None
