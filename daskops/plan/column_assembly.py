"""Put lists, tables and arrays side by side, as the columns of one frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, time, timedelta
from itertools import pairwise
from numbers import Number
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops import settings
from daskops.columns import tree
from daskops.columns.errors import naming_misfits
from daskops.columns.lossless.python_values import is_pandas, to_array, to_chunks
from daskops.columns.tree import Leaf
from daskops.columns.types import ArrowType, NumpyType, arrow_entry_type
from daskops.columns.weights import row_bytes
from daskops.graph import streams
from daskops.graph.alignment import checked, line_up
from daskops.graph.entries import (
    Dense,
    as_numpy,
    counts_of,
    entries_of,
    from_array,
    inner_shape,
    own_entries,
)
from daskops.graph.kept_streams import arrive_apart
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import cut_rows, in_steps, without_empty
from daskops.kernels.ndarrays import NDArray, entry_size, require_dense
from daskops.kernels.runs import offsets_of
from daskops.plan import block_sizes, memory_columns
from daskops.plan.dask_dataframes import from_dask_dataframe, is_dask_dataframe
from daskops.plan.frame import Frame, lined_up
from daskops.plan.inputs import as_lazy
from daskops.plan.lazy_column import LazyColumn, of_arrays
from daskops.plan.pandas_tables import is_arrow


class Taken(NamedTuple):
    """One column of some frame."""

    partitioning: Partitioning
    column: LazyColumn


class Constant(NamedTuple):
    """One entry that stands in every row."""

    entry: object


_SCALARS = str | bytes | Number | date | time | timedelta | UUID | np.generic | pa.Scalar | None


def constant_or(value: object) -> object:
    """A scalar as a `Constant`, and anything else as it is."""
    is_scalar = isinstance(value, _SCALARS) or (isinstance(value, np.ndarray) and not value.ndim)
    return Constant(value) if is_scalar or is_pandas(value, "NAType") else value


# What a user may give as a column, once lists and tables have been unwrapped.
Value: TypeAlias = Taken | Dense | pa.ChunkedArray


def _what(name: str) -> str:
    return f"the column {name!r}"


def _in_memory(value: Any) -> NDArray | pa.ChunkedArray:
    """As NumPy holds it, unless that would lose its nulls, its type or a value."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return as_numpy(value)
    has_series = isinstance(value, list | tuple) and any(hasattr(v, "to_frame") for v in value)
    if is_arrow(value) or has_series:  # NumPy would make floats of a Series' integers and nulls
        return to_chunks(value)
    with suppress(TypeError, ValueError):  # Arrow may hold them, or else names the row
        if (array := as_numpy(value)).dtype.kind not in ("O" if dtype is not None else "OmM"):
            return array
    return to_chunks(value)


def _as_value(name: str, value: Any) -> Value:
    if isinstance(value, Taken):
        return value
    if isinstance(value, Frame):
        if not value.columns:
            raise ValueError(f"{_what(name)} is a table with no columns")
        return Taken(value.partitioning, value.as_one_column())
    if isinstance(value, Mapping):
        require_dense(value)  # one of SciPy's is a dict
        raise TypeError(f"{_what(name)} is a dict; make a table of it with daskops.table()")
    if is_dask_dataframe(value) and not isinstance(
        getattr(value, "dtype", np.dtype(bool)), np.dtype
    ):
        series = from_dask_dataframe(value.reset_index(drop=True), settings.blocksize())
        return Taken(series.partitioning, *series.columns.values())  # with its nulls and its type
    with naming_misfits(_what(name)):
        lazy = as_lazy(value)
        array = _in_memory(value) if lazy is None else lazy
    if not isinstance(array, pa.ChunkedArray):
        inner_shape(array, _what(name))
    return array


def _as_entry(name: str, constant: Constant) -> pa.Array:
    with naming_misfits(_what(name)):
        entry = to_array([constant.entry])
    return entry.cast(pa.large_string()) if entry.type == pa.string() else entry


def _repeated(count: int, entry: pa.Array) -> pa.Array:
    return tree.take(entry, np.zeros(count, np.int64))


def _constant_column(name: str, entry: pa.Array, partitioning: Partitioning) -> LazyColumn:
    arrays = streams.apply("constant", _repeated, partitioning.counter, entry=entry)
    return of_arrays(arrays, pa.field(name, entry.type))


def _split(arguments: Mapping[str, object]) -> tuple[dict[str, Value], dict[str, pa.Array]]:
    """The columns that have rows, and the one entry of each constant."""
    values, entries = {}, {}
    for name, value in arguments.items():
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, not {name!r}")
        if isinstance(value, Constant):
            entries[name] = _as_entry(name, value)
        else:
            values[name] = _as_value(name, value)
    return values, entries


def _known_rows(value: Value) -> int | None:
    if isinstance(value, pa.ChunkedArray):
        return len(value)
    sizes = value.partitioning.sizes if isinstance(value, Taken) else counts_of(value)
    return None if sizes is None else sum(sizes)


def _require_equal_rows(values: Mapping[str, Value]) -> None:
    counts = [(name, n) for name, value in values.items() if (n := _known_rows(value)) is not None]
    for (first, count), (other, other_count) in pairwise(counts):
        if count != other_count:
            raise ValueError(f"{_what(first)} has {count} rows and {_what(other)} {other_count}")


def _partitioning_for(arrays: Sequence[Value], blocksize: int) -> Partitioning:
    """One that suits some arrays, where there is no list or table to take it from."""
    if lazy := [array for array in arrays if isinstance(array, da.Array)]:
        rows = entries_of(lazy[0], blocksize).rows
        if rows.sizes is None:
            return replace(rows, blocksize=blocksize)
        return Partitioning.known(without_empty(rows.sizes), blocksize)
    edges = cut_rows(row_bytes(tuple(arrays)), blocksize)
    return Partitioning.known(np.diff(edges).tolist(), blocksize)


def _cut_to_fit(frame: Frame, values: Sequence[Value]) -> Frame:
    """The frame in blocks that are small enough for these arrays' entries too."""
    old = frame.partitioning
    nbytes = sum(
        value.nbytes / max(len(value), 1)
        if isinstance(value, pa.ChunkedArray)
        else entry_size(value.dtype, inner_shape(value, "a column"))
        for value in values
        if not isinstance(value, Taken)
    )
    if old.sizes is None or max(old.sizes) * nbytes <= block_sizes.TOLERATED_EXCESS * old.blocksize:
        return frame
    return frame.moved(
        block_sizes.cutting_finer(old, in_steps(old.sizes, int(old.blocksize // nbytes)))
    )


def _as_leaf(entries: NDArray) -> Leaf:
    return Leaf(as_numpy(entries))


def of_entries(entries: streams.Stream, entry: NumpyType) -> LazyColumn:
    """A column of a stream of NumPy arrays."""
    return LazyColumn.of(entry, streams.instant(streams.apply("leaf", _as_leaf, entries)))


def of_array(name: str, value: Dense | pa.ChunkedArray, partitioning: Partitioning) -> LazyColumn:
    if isinstance(value, pa.ChunkedArray):
        edges = offsets_of(partitioning.measure()).tolist()
        if len(value) != edges[-1]:
            raise ValueError(
                f"{_what(name)} has {len(value)} entries, and there are {edges[-1]} rows"
            )
        return memory_columns.of_arrow(value, pa.field(name, value.type), edges)
    entries = line_up(value, partitioning, _what(name))
    if partitioning.sizes is None and own_entries(value) is None:
        entries = checked(entries, partitioning, _what(name))
    return of_entries(entries, NumpyType(value.dtype, inner_shape(value, _what(name))))


def in_zone_of(times: LazyColumn, model: LazyColumn) -> LazyColumn:
    """NumPy's times, which count from the epoch in UTC, in the zone of another column's."""
    time_type, other = times.type, model.type
    if not isinstance(time_type, NumpyType) or time_type.dtype.kind != "M" or time_type.inner:
        return times
    zone = None if other.stored is None else getattr(other.stored.type, "tz", None)
    unit = np.datetime_data(time_type.dtype)[0]
    if zone is None or unit not in ("s", "ms", "us", "ns"):
        return times
    zoned = pa.timestamp(arrow_entry_type(time_type.dtype).unit, zone)
    return times.cast(ArrowType(pa.field("", zoned)))


def _replacing(old: LazyColumn | None, new: LazyColumn, argument: Value) -> LazyColumn:
    """Lazy times stay in the zone of the column that they replace. A dask array cannot say."""
    return in_zone_of(new, old) if old is not None and isinstance(argument, da.Array) else new


def _streams_of(frame: Frame, values: Iterable[Value]) -> Iterator[streams.Stream]:
    yield from (column.blocks.values for column in frame.contents()[:1])
    for value in values:
        if isinstance(value, Taken | da.Array):
            yield value.column.blocks.values if isinstance(value, Taken) else from_array(value)


def with_columns(frame: Frame, arguments: Mapping[str, object], name: str = "the table") -> Frame:
    """Add or replace columns. All of them follow the blocks of whichever is cut finest."""
    if not arguments:
        return frame
    replaced = frame.kept
    values, entries = _split(arguments)
    if arrive_apart(lambda: _streams_of(frame, values.values())):
        raise ValueError(
            "these columns are of a merged or shuffled Dask DataFrame, and Dask shuffles each "
            "selection by itself, so their rows would not match; select them together, as in "
            "daskops.table(frame[['a', 'b']]), or join on a key"
        )
    taken = {
        key: Frame(partitioning=value.partitioning, columns={key: value.column})
        for key, value in values.items()
        if isinstance(value, Taken)
    }
    weighed = [*values.values(), *(pa.chunked_array([entry]) for entry in entries.values())]
    named: list[tuple[str, Frame]] = [(name, _cut_to_fit(frame, weighed))]
    lined, *others = lined_up(named + [(_what(key), other) for key, other in taken.items()])
    moved = {key: other.columns[key] for key, other in zip(taken, others)}
    added = {
        key: moved[key]
        if isinstance(value, Taken)
        else _replacing(replaced.get(key), of_array(key, value, lined.partitioning), value)
        for key, value in values.items()
    }
    added |= {key: _constant_column(key, one, lined.partitioning) for key, one in entries.items()}
    return lined.with_kept({**lined.kept, **{key: added[key] for key in arguments}})


def from_mapping(arguments: Mapping[str, object], blocksize: int) -> Frame:
    values, constants = _split(arguments)
    if not values:
        advice = " that is not a constant" if constants else ""
        raise ValueError(f"a table needs at least one column{advice}")
    _require_equal_rows(values)
    columns = {**arguments, **values}
    for name, value in values.items():
        if isinstance(value, Taken):
            return with_columns(
                Frame(partitioning=value.partitioning, columns={}), columns, _what(name)
            )
    partitioning = _partitioning_for(list(values.values()), blocksize)
    return with_columns(Frame(partitioning=partitioning, columns={}), columns)
