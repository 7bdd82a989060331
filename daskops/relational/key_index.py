"""Find the rows of one table that have the keys of another's. A null key matches nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.equality import first_of_each, hash_columns, rows_are_equal
from daskops.columns.arrow.nested_types import nulls_of, number_dtype, numbers
from daskops.columns.arrow.sort_keys import Keys
from daskops.kernels import hash_functions
from daskops.kernels.hash_functions import NOT_FOUND
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import united_nulls
from daskops.kernels.runs import offsets_of, run_positions

# Up to this many keys, a set spends memory on a hash table.
_MOST_KEYS_HASHED = 2**18


def _exact_words(keys: Keys) -> NDArray | None:
    """A word for each key that no other key has, if they are single numbers or times."""
    first, *others = keys
    if pa.types.is_temporal(first.type) and first.type.bit_width <= 64:
        first = first.view(pa.int64() if first.type.bit_width == 64 else pa.int32())
    if others or number_dtype(first.type) is None:
        return None
    integers = hash_functions.as_integers(numbers(first)[0])
    return integers.view(np.uint64) if integers.itemsize == 8 else integers.astype(np.uint64)


def has_exact_words(types: Sequence[pa.DataType]) -> bool:
    return _exact_words([pa.nulls(0, key_type) for key_type in types]) is not None


def present_words(key: pa.Array) -> NDArray:
    """The exact words of the keys that are not null."""
    words = _exact_words([key])
    assert words is not None
    return words if (is_null := nulls_of(key)) is None else words[~is_null]


class KeySet:
    """Tells only whether a key is there. A large one is its sorted words, and takes no more."""

    def __init__(self, words: Sequence[NDArray]) -> None:
        self._words = np.concatenate(words)
        self._words.sort()
        is_small = len(self._words) <= _MOST_KEYS_HASHED
        self._table = hash_functions.table_of(self._words) if is_small else None

    def has(self, key: pa.Array) -> NDArray:
        words = _exact_words([key])
        assert words is not None
        if self._table is not None:
            is_there = hash_functions.look_up(self._table, words) != NOT_FOUND
        else:  # in order, each search finds in the cache what the one before has touched
            order = np.argsort(words)
            wanted = words[order]
            is_there = np.empty(len(words), bool)
            is_there[order] = (
                self._words.take(self._words.searchsorted(wanted), mode="clip") == wanted
            )
        return is_there if (is_null := nulls_of(key)) is None else is_there & ~is_null

    def __sizeof__(self) -> int:
        return self._words.nbytes + (0 if self._table is None else self._table.nbytes)


@dataclass(frozen=True)
class _Distinct:
    """Keys that all differ, in the order of their words."""

    table: NDArray
    """From a word to the first key that has it."""
    keys: Sequence[pa.Array]
    """Only needed if the words are hashes, and else empty."""
    next_alike: NDArray
    """For each of those, the next with the same hash."""

    def find(self, keys: Keys) -> NDArray:
        words = _exact_words(keys)
        slots = hash_functions.look_up(self.table, hash_columns(keys) if words is None else words)
        if (is_null := united_nulls(list(map(nulls_of, keys)))) is not None:
            slots[is_null] = NOT_FOUND
        doubtful = np.flatnonzero(slots != NOT_FOUND) if words is None else slots[:0]
        while len(doubtful):
            doubtful = doubtful[~rows_are_equal(keys, doubtful, self.keys, slots[doubtful])]
            slots[doubtful] = self.next_alike[slots[doubtful]]
            doubtful = doubtful[slots[doubtful] != NOT_FOUND]
        return slots


def _distinct(keys: Keys) -> tuple[_Distinct, int]:
    if has_exact_words([key.type for key in keys]):
        words = np.unique(present_words(keys[0]))
        return _Distinct(hash_functions.table_of(words), [], np.empty(0, np.int64)), len(words)
    hashes = hash_columns(keys)
    rows = np.flatnonzero(first_of_each(keys, hashes))
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    words = hashes[rows]
    next_alike = np.full(len(rows), NOT_FOUND)
    alike = np.flatnonzero(words[1:] == words[:-1])
    next_alike[alike] = alike + 1
    taken = [tree.take(column, rows) for column in keys]
    return _Distinct(hash_functions.table_of(words), taken, next_alike), len(rows)


class KeyIndex:
    """A table's rows, in groups of one key. The last group, which `NOT_FOUND` picks, has none."""

    def __init__(self, keys: Keys) -> None:
        self._distinct, count = _distinct(keys)
        groups = self.groups_of(keys)
        rows = np.flatnonzero(groups != NOT_FOUND)
        self.rows = np.append(rows[np.argsort(groups[rows], kind="stable")], NOT_FOUND)
        """Group after group, each in the table's order, and then `NOT_FOUND`."""
        self.sizes = np.bincount(groups[rows], minlength=count + 1)
        self.starts = np.where(self.sizes, offsets_of(self.sizes)[:-1], len(rows))

    def groups_of(self, keys: Keys) -> NDArray:
        """The group of each key, which must have the types of the table's."""
        return self._distinct.find(keys)

    def totals(self, by_row: NDArray) -> NDArray:
        """What a number for each of the table's rows adds up to in each group."""
        running = np.concatenate([[0], np.cumsum(by_row[self.rows[:-1]])])
        return running[self.starts + self.sizes] - running[self.starts]

    def members(self, groups: NDArray, skipped: int, counts: NDArray) -> NDArray:
        """So many rows of each group, after skipping some of the first that gives any."""
        starts = self.starts[groups]
        if skipped:
            starts[(counts > 0).argmax()] += skipped
        return self.rows[run_positions(starts, counts)]

    def __sizeof__(self) -> int:
        arrays = self.rows, self.sizes, self.starts, self._distinct.table, *self._distinct.keys
        return sum(array.nbytes for array in arrays)
