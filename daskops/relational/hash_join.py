"""Join a table with one that fits in memory. The left's rows stay where they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from daskops import settings
from daskops.columns import tree
from daskops.columns.arrow.nested_types import storage_type
from daskops.columns.arrow.tensor_types import extension_of
from daskops.columns.tree import Column
from daskops.columns.types import ColumnType
from daskops.columns.weights import fixed_row_bytes
from daskops.filters.comparisons import as_equal_values
from daskops.filters.literals import computable
from daskops.graph import selections, streams
from daskops.graph.block_getter import collect_checking
from daskops.graph.computation import collect
from daskops.graph.partitioning import recut
from daskops.graph.streams import Stream
from daskops.kernels.hash_functions import NOT_FOUND
from daskops.kernels.lookups import take_entries
from daskops.kernels.ndarrays import NDArray
from daskops.plan import block_sizes
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.relational.key_index import KeyIndex, KeySet, has_exact_words, present_words
from daskops.relational.repeats import Copies, Repetition, nullable, weighed_shares, with_nulls

How = Literal["inner", "left", "semi", "anti"]
# For each row, the index has up to four slots and a few positions.
_INDEX_BYTES_A_ROW = 96
_SET_BYTES_A_ROW = 8


def _block_bytes(*weights: NDArray) -> list[float]:
    return [len(weights[0]), *(float(part.sum()) for part in weights)]


class _RightSide:
    """The right table, and a tally of what is held of it."""

    def __init__(
        self, frame: Frame, on: Sequence[str], names: Sequence[str], row_bytes: int
    ) -> None:
        """`row_bytes` is what it takes to find a row, beside its key."""
        self.frame, self._limit, self._row_bytes = frame, settings.join_limit(), row_bytes
        self._on, self._names = on, [*on, *names]
        if (rows := frame.partitioning.measured) is not None:
            self._tally([(sum(rows), *[0.0] * len(self._names))])
        weights = [
            block_sizes.row_bytes(frame.partitioning, [frame.columns[n]]) for n in self._names
        ]
        weighing = streams.apply("weigh-columns", _block_bytes, *weights)
        fitting = self._limit // frame.partitioning.blocksize
        sizes = [block[0] for block in collect_checking(weighing, fitting, self._tally)]
        frame.partitioning.note_sizes(sizes)
        self._whole = recut(frame.partitioning, frame.partitioning.with_sizes([sum(sizes)]))

    def _tally(self, blocks: Sequence[Sequence[float]]) -> None:
        """Refuse as soon as the keys of the blocks that have been weighed are too many."""
        rows, *by_column = map(sum, zip(*blocks))
        self._bytes = dict(zip(self._names, by_column))
        self._needed = {"": self._row_bytes * float(rows)}
        for name in self._on:
            self.need(name)

    def need(self, name: str) -> None:
        needed = self._needed | {f".{name}": self._bytes[name]}
        if (total := sum(needed.values())) > self._limit:
            raise ValueError(
                f"join holds the right table's needed columns in memory, and with {name!r} those "
                f"have at least {total:.3g} bytes, past the limit of {self._limit:,}; merge the "
                "two tables' to_dask_dataframe() instead, or raise daskops.limits.join in "
                "dask.config"
            )
        self._needed = needed

    def in_one_block(self, stream: Stream) -> Stream:
        """It is one key of the graph, and so goes to each worker once."""
        return self._whole.stream(stream)


def _key_type(column: LazyColumn, name: str) -> pa.DataType:
    arrow_type = column.arrow_field(name).type
    if storage_type(arrow_type).num_fields:
        raise TypeError(
            f"a key must be one number, time or text a row, and {name!r} is {arrow_type}"
        )
    return computable(pa.nulls(0, arrow_type)).type


def _require_same_meaning(left: pa.Field, right: pa.Field) -> None:
    """A library's own type, such as pandas' periods, gives the stored values another meaning."""
    kinds = [extension_of(field) for field in (left, right)]
    is_own = any(name and not name.startswith("arrow.") for name, _ in kinds)
    if is_own and kinds[0] != kinds[1]:
        first, second = (
            f"{name} {details.decode(errors='replace')}".strip() or field.type
            for (name, details), field in zip(kinds, (left, right))
        )
        raise TypeError(
            f"the key {left.name!r} is {first} on the left and {second} on the right, which "
            "cannot be compared"
        )


def _as_left_keys(keys: Sequence[pa.Array], types: Mapping[str, pa.DataType]) -> list[pa.Array]:
    converted = []
    for column, (name, wanted) in zip(keys, types.items()):
        try:
            comparable = computable(column) if len(column) else pa.nulls(0, wanted)
            converted.append(as_equal_values(comparable, wanted))
        except pa.ArrowException:
            raise TypeError(
                f"the key {name!r} is {wanted} on the left and {column.type} on the right, which "
                "cannot be compared"
            ) from None
    return converted


def _groups(index: KeyIndex, *keys: pa.Array) -> NDArray:
    return index.groups_of(list(map(computable, keys)))


def _is_found(groups: NDArray, is_wanted: bool) -> NDArray:
    return groups != NOT_FOUND if is_wanted else groups == NOT_FOUND


def _matches(groups: NDArray, index: KeyIndex, least: int) -> NDArray:
    counts = take_entries(index.sizes, groups)
    return np.maximum(counts, least, out=counts) if least else counts


def _weights(groups: NDArray, counts: NDArray, left: NDArray, by_group: NDArray) -> NDArray:
    return counts * left + take_entries(by_group, groups)


def _only_rows(groups: NDArray, index: KeyIndex) -> NDArray:
    """The right's row for each of the left's, where no key is repeated."""
    return take_entries(index.rows, take_entries(index.starts, groups))


def _right_rows(groups: NDArray, counts: NDArray, copies: Copies, index: KeyIndex) -> NDArray:
    before = int(counts[: (copies.counts > 0).argmax()].sum()) if copies.start else 0
    return index.members(groups, copies.start - before, copies.counts)


def _taken(column: Column, rows: NDArray, held_type: ColumnType) -> Column:
    if not (is_absent := rows == NOT_FOUND).any():
        return tree.take(column, rows)
    return with_nulls(tree.take(column, rows[~is_absent]), is_absent, held_type)


def _right_blocks(blocks: Blocks, right_side: _RightSide, name: str, rows: Stream) -> Blocks:
    right_side.need(name)
    held_type = right_side.frame.columns[name].type
    whole = right_side.in_one_block(blocks.values)
    return Blocks(streams.apply("join", _taken, whole, rows, held_type=held_type))


def _shares(left: Frame, index: KeyIndex, by_group: NDArray, weights: Stream) -> list[int]:
    """The left's keys are looked up now, unless no block can grow too much."""
    old = left.partitioning
    added, copies = by_group.max(), index.sizes.max()
    fits = added <= sum(fixed_row_bytes(column.type) or 8 for column in left.contents())
    if old.row_bound is not None:
        fits = fits or old.row_bound * added <= old.blocksize
    if copies <= 1 and fits:
        return [1] * old.count
    return weighed_shares(old, weights)


def _right_names(left: Frame, right: Frame, on: Sequence[str], suffix: str) -> dict[str, str]:
    """The right's other columns, by their names in the result."""
    names: dict[str, str] = {}
    for name in right.columns:
        new = name + suffix if name in left.columns else name
        if name not in on and (new in left.columns or names.setdefault(new, name) != name):
            raise ValueError(f"two columns would be named {new!r}; pass another suffix=")
    return names


def _words(key: pa.Array, types: Mapping[str, pa.DataType]) -> NDArray:
    return present_words(*_as_left_keys([key], types))


def _is_in_set(keys: KeySet, key: pa.Array, is_wanted: bool) -> NDArray:
    return keys.has(computable(key)) == is_wanted


def _filtered(
    left: Frame, right: Frame, types: Mapping[str, pa.DataType], is_wanted: bool
) -> Frame:
    """A semi- or anti-join on one number or time needs only the set of the right's keys."""
    (name,) = types
    _RightSide(right, [name], [], _SET_BYTES_A_ROW)  # it refuses too many
    words = streams.apply("keys", _words, right.columns[name].arrow(), types=types)
    shared = streams.from_objects("key-set", [KeySet(collect(words))])
    key = left.columns[name].arrow()
    mask = streams.apply("is-found", _is_in_set, shared, key, is_wanted=is_wanted)
    return left.moved(selections.by_mask(left.partitioning, mask))


def join(left: Frame, right: Frame, on: Sequence[str], how: How, suffix: str) -> Frame:
    if how not in get_args(How):
        raise ValueError(f"how must be 'inner', 'left', 'semi' or 'anti', not {how!r}")
    types = {name: _key_type(left.columns[name], name) for name in on}
    for name in on:
        _require_same_meaning(*(side.columns[name].arrow_field(name) for side in (left, right)))
    # Types are checked before any work. Those of no rows, such as an empty list's, have no say.
    rows_tried = 0 if right.partitioning.sizes and not any(right.partitioning.sizes) else 1
    _as_left_keys([pa.nulls(rows_tried, _key_type(right.columns[n], n)) for n in on], types)
    if how in ("semi", "anti") and has_exact_words(list(types.values())):
        return _filtered(left, right, types, is_wanted=how == "semi")
    names = _right_names(left, right, on, suffix) if how in ("inner", "left") else {}
    right_side = _RightSide(right, on, list(names.values()), _INDEX_BYTES_A_ROW)
    carried = [right.columns[name] for name in names.values()]
    parts = [
        block_sizes.row_bytes(right.partitioning, carried),
        *(right.columns[n].arrow() for n in on),
    ]
    row_weights, *keys = tree.concat(collect(streams.bundle("keys", parts)))
    index = KeyIndex(_as_left_keys(keys, types))
    shared = streams.from_objects("index", [index])
    groups = streams.apply("find-keys", _groups, shared, *(left.columns[n].arrow() for n in on))
    old = left.partitioning
    if how in ("semi", "anti"):
        mask = streams.apply("is-found", _is_found, groups, is_wanted=how == "semi")
        return left.moved(selections.by_mask(old, mask))
    by_group = index.totals(row_weights)
    counts = streams.apply("count-matches", _matches, groups, shared, least=int(how == "left"))
    inputs = (
        block_sizes.row_bytes(old, left.contents()),
        streams.from_objects("weights", [by_group]),
    )
    weights = streams.apply("weigh", _weights, groups, counts, *inputs)
    shares = _shares(left, index, by_group, weights)
    rows: Stream
    if index.sizes.max() > 1 or max(shares) > 1:
        repetition = Repetition(old, counts, weights, shares)
        joined = left.moved(repetition.of_rows)
        each = map(repetition.for_each_share, (groups, counts))
        rows = streams.apply("right-rows", _right_rows, *each, repetition.copies, shared)
    else:
        mask = streams.apply("is-found", _is_found, groups, is_wanted=True)
        change = selections.by_mask(old, mask) if how == "inner" else None
        joined = left.moved(change)
        rows = streams.apply("right-rows", _only_rows, groups, shared)
        rows = rows if change is None else change.stream(rows)
    added = {
        new: right.columns[name].whole_changed(
            partial(_right_blocks, right_side=right_side, name=name, rows=rows),
            nullable if how == "left" else streams.same,
        )
        for new, name in names.items()
    }
    return replace(joined.with_columns({**joined.columns, **added}), records=None)
