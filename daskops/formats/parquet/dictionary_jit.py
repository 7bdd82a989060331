"""The compiled loops of `dictionary`. Values come as unsigned integers."""

from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit, jit_inline

u64 = np.uint64

_GOLDEN = u64(0x9E3779B97F4A7C15)


@jit
def mark_present(values: NDArray, least: Any, is_present: NDArray) -> None:
    for i in range(len(values)):
        is_present[values.dtype.type(values[i] - least)] = True


@jit
def look_up_by_distance(values: NDArray, least: Any, table: NDArray, out: NDArray) -> None:
    for i in range(len(values)):
        out[i] = table[values.dtype.type(values[i] - least)]


@jit_inline
def _slot_of(value: Any, entries: NDArray, slots: NDArray) -> np.uint64:
    """Where a value is in a hash table, or would go. A slot has an entry's number plus one."""
    mask = u64(len(slots) - 1)
    slot = (u64(value) ^ u64(value) >> u64(32)) * _GOLDEN >> u64(40) & mask
    while slots[slot] and entries[slots[slot] - u64(1)] != value:
        slot = slot + u64(1) & mask
    return slot


@jit
def collect_distinct(values: NDArray, entries: NDArray, slots: NDArray) -> int:
    """Gives the number of distinct values, or -1 if `entries` cannot hold them."""
    found = 0
    for i in range(len(values)):
        slot = _slot_of(values[i], entries, slots)
        if not slots[slot]:
            if found == len(entries):
                return -1
            entries[found] = values[i]
            found += 1
            slots[slot] = found
    return found


@jit
def look_up_by_hash(values: NDArray, entries: NDArray, slots: NDArray, out: NDArray) -> None:
    for i in range(len(values)):
        out[i] = slots[_slot_of(values[i], entries, slots)] - 1
