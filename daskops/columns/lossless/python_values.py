"""Arrow arrays of Python's, NumPy's and pandas' values.

pyarrow goes by the first entry and forces the rest into its type. Here it is only given entries of
one kind at a time, level by level, and the kinds meet in casts that are checked.
"""

import array as compact
import datetime as dt
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from decimal import Decimal
from itertools import chain, compress, repeat
from operator import attrgetter, countOf, is_
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.columns import bridge, tree
from daskops.columns.arrow import array_rows as arrow_rows
from daskops.columns.arrow.nested_types import from_numbers, storage_type, with_nulls_at
from daskops.columns.errors import Misfit, counting_rows_from
from daskops.columns.lossless.arrow_casts import (
    among_items,
    cast_array,
    checked_lists,
    checked_records,
    has_items,
)
from daskops.columns.lossless.numpy_casts import cast_values, is_number
from daskops.columns.null_marks import marks_for
from daskops.columns.tree import Leaf
from daskops.columns.type_inference import unify_fields
from daskops.kernels.ndarrays import NDArray, exact_array, is_standard_number
from daskops.kernels.ragged import Level
from daskops.utils import printable

# Python's, pandas' and NumPy's, by the names of their classes.
_NULLS = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
# If pyarrow finds such a type for entries that begin with such a class, it has changed none.
_TRUSTED = {float: pa.float64(), str: pa.string(), bool: pa.bool_(), int: pa.int64()}
_SEQUENCES = list, tuple, range, deque, Set, ValuesView, compact.array
# These can be iterated, but give their characters, their keys, or no certain order.
_NOT_COLUMNS = str, bytes, Mapping, set, frozenset
# The classes whose instances are not all of one kind, and what tells the commonest apart.
_VARIED = (
    *(np.ndarray, np.datetime64, np.timedelta64, dt.datetime, dt.time, dt.timedelta, Decimal),
    *(pa.Scalar, pa.Array, pa.ChunkedArray),
)
_TRAITS: dict[type, Callable[[Any], object]] = {
    np.ndarray: attrgetter("dtype", "ndim"),
    dt.datetime: attrgetter("tzinfo"),
    dt.time: attrgetter("tzinfo"),
    Decimal: Decimal.is_finite,
}
_PLAIN_DTYPES = frozenset(map(np.dtype, np.typecodes["AllInteger"] + "efd"))
_ARROW_UNITS = "s", "ms", "us", "ns"
_INTERVAL = pa.struct(
    pa.field(name, kind, nullable=False)
    for name, kind in {"months": "int32", "days": "int32", "nanoseconds": "int64"}.items()
)


def is_pandas(value: object, *names: str) -> bool:
    """Whether it is of one of these classes of pandas, which another thread may be importing."""
    return any(
        kind.__name__ in names and kind.__module__.partition(".")[0] == "pandas"
        for kind in type(value).__mro__
    )


def _in_arrow_unit(times: NDArray) -> NDArray:
    """Arrow has no hours or months, and pyarrow would take steps of two seconds for seconds."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _ARROW_UNITS:
        is_date = times.dtype.kind == "M" and unit in ("Y", "M", "W", "D")
        unit = "D" if is_date else "ns" if unit in ("ps", "fs", "as") else "s"
    return cast_values(times, np.dtype(f"{times.dtype.kind}8[{unit}]"), False)


def _of_numpy(source: NDArray, wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    if source.dtype.hasobject or source.dtype.names:
        names = source.dtype.names
        entries = [dict(zip(names, row)) for row in source.tolist()] if names else source.tolist()
        return _of_objects(entries, wanted, is_declared)
    values = np.ma.getdata(source)
    if values.dtype.kind in "mM":
        values = _in_arrow_unit(values)
    elif is_number(values.dtype) and not is_standard_number(values.dtype):
        values = values.astype(np.float32)  # which holds all of ml_dtypes' floats
    masked = np.ma.getmaskarray(source).ravel() if np.ma.is_masked(source) else None
    array = bridge.to_arrow(Leaf(values, marks_for(values, masked)))
    if pa.types.is_timestamp(array.type) and wanted is not None:
        # NumPy has no zones, and times that had one come to it in UTC.
        array = array.view(pa.timestamp(array.type.unit, getattr(storage_type(wanted), "tz", None)))
    return array


def _level(rows: Sequence[Any]) -> Level:
    return Level(np.fromiter(map(len, rows), np.int64, len(rows)))


def _lists_of(level: Level, items: Any, wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    list_type = wanted if wanted is not None and has_items(wanted) else None
    with among_items(level.lengths):
        children = to_array(
            items, None if list_type is None else list_type.field(0).type, is_declared
        )
    if list_type is None:
        list_type = (pa.list_ if len(children) < 2**31 else pa.large_list)(children.type)
    return checked_lists(level, children, list_type)


def _of_sequences(rows: list[Any], wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    items: list[Any] = []
    for row in rows:
        items.extend(row)
    return _lists_of(_level(rows), items, wanted, is_declared)


def _of_records(records: list[Any], wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    if wanted is not None and pa.types.is_map(wanted):
        return _of_sequences([record.items() for record in records], wanted, is_declared)
    struct_type = wanted if wanted is not None and pa.types.is_struct(wanted) else None
    types = {field.name: field.type for field in struct_type or ()}
    fields = {}
    for name in dict.fromkeys(chain.from_iterable(records)):
        if not isinstance(name, str):
            row = next(row for row, record in enumerate(records) if name in record)
            raise Misfit(row, f"has the key {name!r:.80}, and a field's name must be a string")
        entries = [record.get(name) for record in records]
        fields[name] = to_array(entries, types.get(name), is_declared)
    if struct_type is None:
        struct_type = pa.struct({name: array.type for name, array in fields.items()})
    return checked_records(fields, len(records), None, struct_type)


def _of_tuples(tuples: list[Any], wanted: pa.DataType, is_declared: bool) -> pa.Array:
    """Records whose fields are given in order, as a map's pairs are."""
    if (is_other := _level(tuples).lengths != wanted.num_fields).any():
        row = int(is_other.argmax())
        raise Misfit(row, f"holds {tuples[row]!r:.80}, which does not fit {wanted}")
    members = zip(wanted, zip(*tuples))
    fields = {f.name: to_array(entries, f.type, is_declared) for f, entries in members}
    return checked_records(fields, len(tuples), None, wanted)


def _of_integers(entries: list[Any]) -> pa.Array:
    for code in "qQ":
        with suppress(OverflowError):
            return from_numbers(np.asarray(compact.array(code, entries)))
    return _by_pyarrow(list(map(Decimal, entries)))


def _by_pyarrow(entries: list[Any], arrow_type: pa.DataType | None = None) -> pa.Array:
    """Entries of one kind that has nothing inside."""
    try:
        array = pa.array(entries, arrow_type)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        if len(entries) == 1:
            problem = f"holds {entries[0]!r:.80}, which has no Arrow type"
            raise Misfit(0, printable(problem)) from None
        half = len(entries) // 2  # the search for the entry to name
        _by_pyarrow(entries[:half], arrow_type)
        with counting_rows_from(half):
            _by_pyarrow(entries[half:], arrow_type)
        raise Misfit(half, "has no Arrow type in common with the rows before it") from None
    if isinstance(array, pa.ChunkedArray):  # it is more than 2 GiB
        is_text = pa.types.is_string(array.type)
        return array.cast(pa.large_string() if is_text else pa.large_binary()).combine_chunks()
    return array


def _converted_alone(columns: list[Any]) -> list[pa.Array]:
    """Not by way of NumPy, which makes floats of integers that have a null among them."""
    arrays = []
    for row, column in enumerate(columns):
        try:
            arrays.append(to_array(column))
        except Misfit as error:
            raise Misfit(row, error.problem) from None
    return arrays


def _of_one_kind(entries: list[Any], wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    """`wanted` says how to read them, and the result may still have to be cast to it."""
    first = entries[0]
    wanted = None if wanted is None else storage_type(wanted)
    if type(first).__name__ in _NULLS:
        return pa.nulls(len(entries))
    if isinstance(first, np.generic) and not isinstance(first, str | bytes):
        return _of_numpy(np.array(entries), wanted, is_declared)
    if isinstance(first, np.ndarray) and first.ndim:
        joined = (np.ma if np.ma.isMaskedArray(first) else np).concatenate(entries)
        items = joined.tolist() if joined.dtype.kind == "U" and joined.ndim == 1 else joined
        return _lists_of(_level(entries), items, wanted, is_declared)
    if isinstance(first, np.ndarray):
        return _of_objects([entry[()] for entry in entries], wanted, is_declared)
    if isinstance(first, Mapping):
        return _of_records(entries, wanted, is_declared)
    if isinstance(first, tuple) and wanted is not None and pa.types.is_struct(wanted):
        return _of_tuples(entries, wanted, is_declared)
    if isinstance(first, tuple) and wanted == pa.month_day_nano_interval():
        parts = _of_tuples(entries, _INTERVAL, is_declared).to_pylist()
        return pa.array([tuple(part.values()) for part in parts], wanted)
    is_bytes_as_list = isinstance(first, bytes) and wanted is not None and has_items(wanted)
    if is_bytes_as_list or (isinstance(first, _SEQUENCES) and type(first) is not pa.MonthDayNano):
        return _of_sequences(entries, wanted, is_declared)
    if isinstance(first, pa.Array | pa.ChunkedArray):
        items = pa.chunked_array(chain.from_iterable(pa.chunked_array(e).chunks for e in entries))
        return _lists_of(_level(entries), items, wanted, is_declared)
    is_series = hasattr(first, "__arrow_c_stream__") and hasattr(first, "dtype")
    if is_series or is_pandas(first, "Series", "Index", "ExtensionArray"):
        return _of_objects(_converted_alone(entries), wanted, is_declared)
    if hasattr(first, "__array__") and not isinstance(first, np.generic):
        return _of_objects(list(map(exact_array, entries)), wanted, is_declared)
    return _of_scalars(entries, wanted)


def _of_scalars(entries: list[Any], wanted: pa.DataType | None) -> pa.Array:
    first = entries[0]
    if isinstance(first, int) and not isinstance(first, bool):
        return _of_integers(entries)
    if isinstance(first, complex):
        return _of_numpy(np.array(entries), None, False)
    if isinstance(first, Decimal) and not first.is_finite():
        return _by_pyarrow(list(map(float, entries)))
    if isinstance(first, Decimal) and isinstance(wanted, pa.Decimal128Type):
        with suppress(pa.ArrowInvalid):  # this pyarrow checks, and finding a type is slow
            return pa.array(entries, wanted)
    if isinstance(first, dt.time) and first.tzinfo is not None:
        raise Misfit(0, f"holds {first}, and Arrow's times of day have no zone")
    if isinstance(first, dt.timedelta) and getattr(first, "unit", None) == "ns":
        return _by_pyarrow(entries, pa.duration("ns"))
    if isinstance(first, dt.datetime) and getattr(first, "unit", None) == "ns":
        return _by_pyarrow(entries, pa.timestamp("ns", _by_pyarrow([first]).type.tz))
    return _by_pyarrow(entries)


def _kind_of(entry: Any) -> object:
    """Entries of one kind can be converted together."""
    if isinstance(entry, np.ndarray):
        is_text = entry.dtype.kind in "SU"
        return (
            type(entry),
            entry.dtype.kind if is_text else entry.dtype,
            entry.shape[1:],
            entry.ndim,
        )
    if isinstance(entry, np.datetime64 | np.timedelta64):
        return entry.dtype
    if isinstance(entry, dt.datetime | dt.time | dt.timedelta):
        has_zone = getattr(entry, "tzinfo", None) is not None
        return type(entry), has_zone, getattr(entry, "unit", None) == "ns"
    if isinstance(entry, pa.Scalar | pa.Array | pa.ChunkedArray):
        return type(entry), str(entry.type)
    return type(entry), entry.is_finite()


def _is_one_kind(entries: list[Any], first_type: type) -> bool:
    """A quick test for entries of one class, which may say no where the answer is yes."""
    if first_type is np.ndarray and entries[0].ndim > 1:
        return False
    if (trait := _TRAITS.get(first_type)) is None:
        return first_type is dt.timedelta or not issubclass(first_type, _VARIED)
    return countOf(map(trait, entries), trait(entries[0])) == len(entries)


def _rows_by_kind(entries: list[Any]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, entry in enumerate(entries):
        rows[_kind_of(entry) if isinstance(entry, _VARIED) else type(entry)].append(row)
    return list(rows.values())


def _candidates(parts: Sequence[pa.Array]) -> list[pa.DataType]:
    """The types that may hold all these arrays, the most natural first."""
    # An empty array's dtype is often float64 by accident.
    filled = [part for part in parts if not has_items(part.type) or len(part.values)]
    is_any_filled = any(part.null_count < len(part) for part in filled)
    types = [part.type for part in (filled if is_any_filled else parts) if part.type != pa.null()]
    # Bools and dates give way to numbers and times, whatever the values are.
    types.sort(key=lambda kind: pa.types.is_boolean(kind) or pa.types.is_date(kind))
    with suppress(TypeError):
        fields = [("", pa.field("", kind)) for kind in (pa.null(), *types)]
        unified = unify_fields(fields).type
        if not pa.types.is_binary(unified):  # which Arrow makes of text and bytes
            types.insert(0, unified)
    return types


def _cast_parts(
    parts: Sequence[pa.Array], rows: Sequence[NDArray], types: Sequence[pa.DataType]
) -> list[pa.Array]:
    """In the first of the types that holds them all."""
    errors = []
    for wanted in types:
        cast = []
        try:
            for part, chosen in zip(parts, rows):
                with counting_rows_from(0, chosen):
                    cast.append(cast_array(part, wanted, False))
        except Misfit as error:
            errors.append(error)
        else:
            return cast
    raise Misfit(errors[0].row, f"{errors[0].problem}, the type of other entries")


def _of_plain(entries: list[Any]) -> pa.Array | None:
    """The quick way for numbers and text, which does not look at each entry's class."""
    first = type(next((entry for entry in entries if entry is not None), None))
    if first is int:
        with suppress(TypeError, OverflowError):
            return from_numbers(np.asarray(compact.array("q", entries)))
    if first in _TRUSTED:
        with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
            array = pa.array(entries)
            if isinstance(array, pa.Array) and array.type == _TRUSTED[first]:
                return array
    return None


def _of_objects(entries: list[Any], wanted: pa.DataType | None, is_declared: bool) -> pa.Array:
    if not entries:
        return pa.nulls(0)
    if (plain := _of_plain(entries)) is not None:
        return plain
    classes = set(map(type, entries))
    if len(classes) > 1 and type(None) in classes:
        is_null = np.fromiter(map(is_, entries, repeat(None)), bool, len(entries))
        with counting_rows_from(0, np.flatnonzero(~is_null)):
            present = _of_objects(list(compress(entries, (~is_null).tolist())), wanted, is_declared)
        return with_nulls_at(present, is_null)
    is_one_kind = len(classes) == 1 and _is_one_kind(entries, *classes)
    if is_one_kind or len(by_kind := _rows_by_kind(entries)) == 1:
        return _of_one_kind(entries, wanted, is_declared)
    parts, rows = [], list(map(np.array, by_kind))
    for numbers, chosen in zip(by_kind, rows):
        with counting_rows_from(0, chosen):
            part = _of_one_kind([entries[row] for row in numbers], wanted, is_declared)
            parts.append(part if wanted is None else cast_array(part, wanted, is_declared))
    if wanted is None:
        parts = _cast_parts(parts, rows, _candidates(parts))
    places = np.empty(len(entries), np.int64)
    places[np.concatenate(rows)] = np.arange(len(entries))
    return tree.take(arrow_rows.concat(parts), places)


def _of_categorical(series: Any) -> pa.Array:
    """Its categories are objects, which pyarrow would force into the type of the first."""
    try:
        entries = to_array(series.categories)
    except Misfit:  # no row may use that one, and else it is a row that is named
        _of_numpy(np.ma.masked_array(np.asarray(series), series.isna()), None, False)
        series = series.remove_unused_categories()
        entries = to_array(series.categories)
    indices = pa.array(series.codes, mask=series.codes < 0)
    return pa.DictionaryArray.from_arrays(indices, entries, ordered=series.ordered)


def _of_pandas(series: Any, wanted: pa.DataType | None, is_declared: bool) -> Any:
    """What pandas takes to be missing, such as NaN, is null."""
    if hasattr(series.dtype, "fill_value"):  # it is sparse
        series = series.astype(series.dtype.subtype)
    if hasattr(series.dtype, "categories") and series.dtype.categories.dtype == object:
        return _of_categorical(getattr(series, "array", series))
    if series.dtype.kind == "c" or series.dtype == object:
        values = np.ma.masked_array(series.to_numpy(), np.asarray(series.isna()))
        return _of_numpy(values, wanted, is_declared)
    return pa.array(series)


def _as_arrow(source: Any, wanted: pa.DataType | None, is_declared: bool) -> Any:
    if isinstance(source, list):
        return _of_objects(source, wanted, is_declared)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return source
    if type(source) is np.ndarray and source.ndim == 1 and source.dtype in _PLAIN_DTYPES:
        return pa.array(source)
    if is_pandas(source, "Series", "Index", "Categorical") and not is_pandas(source, "MultiIndex"):
        return _of_pandas(source, wanted, is_declared)
    if hasattr(source, "__arrow_c_stream__"):
        return pa.chunked_array(source)
    is_typed = hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_array__")
    if is_typed or is_pandas(source, "DatetimeArray"):
        return pa.array(source)
    if not isinstance(source, np.ndarray) and (
        hasattr(source, "__array__") or hasattr(source, "nnz")
    ):
        source = exact_array(source)
    if isinstance(source, _NOT_COLUMNS) or not np.iterable(source):
        raise TypeError(f"it is one {type(source).__name__}, and not an entry for each row")
    if isinstance(source, np.ndarray):
        return _of_numpy(source, wanted, is_declared)
    return _of_objects(list(source), wanted, is_declared)


def to_chunks(source: Any) -> pa.ChunkedArray:
    """Any column in the type that it has. Arrow data stays in its chunks."""
    converted = _as_arrow(source, None, False)
    return converted if isinstance(converted, pa.ChunkedArray) else pa.chunked_array([converted])


def to_array(source: Any, wanted: pa.DataType | None = None, is_declared: bool = False) -> pa.Array:
    """Any column in a type, by default its own, or a `Misfit`. It may share the given memory.

    `is_declared` says that the user chose the type, so that floats may be rounded to it.
    """
    array = _as_arrow(source, wanted, is_declared)
    if isinstance(array, pa.ChunkedArray):
        parts = array.chunks or [pa.nulls(0, array.type)]
        array = parts[0] if len(parts) == 1 else arrow_rows.concat(parts)
    return array if wanted is None else cast_array(array, wanted, is_declared)
