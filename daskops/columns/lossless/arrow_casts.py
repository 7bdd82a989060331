"""Casts of Arrow arrays that lose nothing. Arrow's own "safe" ones parse, round and truncate."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import (
    conform,
    from_numbers,
    is_bool8,
    is_list,
    items_of,
    level_of,
    make_lists,
    make_struct,
    nulls_of,
    number_dtype,
    numbers,
    storage_of,
)
from daskops.columns.errors import Misfit
from daskops.columns.lossless.numpy_casts import cast_numbers
from daskops.kernels.ndarrays import NDArray, row_of
from daskops.kernels.ragged import Level
from daskops.utils import printable

_TESTS = {
    "number": (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "bytes": (
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_binary_view,
        pa.types.is_fixed_size_binary,
    ),
    "instant": (lambda kind: pa.types.is_timestamp(kind) and kind.tz is not None,),
    "wall clock": (pa.types.is_timestamp, pa.types.is_date),
    "time of day": (pa.types.is_time,),
    "duration": (pa.types.is_duration,),
}


def _quantity(arrow_type: pa.DataType) -> str | None:
    """What a type's values are. No value is cast to another quantity."""
    matches = (name for name, tests in _TESTS.items() if any(test(arrow_type) for test in tests))
    return next(matches, None)


def has_items(arrow_type: pa.DataType) -> bool:
    return is_list(arrow_type) or pa.types.is_map(arrow_type)


@contextmanager
def among_items(lengths: NDArray) -> Iterator[None]:
    """Make a `Misfit` of an item one of the list that holds it."""
    try:
        yield
    except Misfit as error:
        raise Misfit(row_of(error.row, lengths), error.problem) from None


def _misfit(array: pa.Array, row: int, wanted: pa.DataType) -> Misfit:
    try:
        value = array[row].as_py()
    except (ValueError, OverflowError):  # a time that Python cannot hold
        value = array[row].value
    shown = printable(repr(value) if isinstance(value, str) else str(value))
    quantity = _quantity(array.type)
    if quantity == "text" and is_list(wanted):
        reason = "a text where a list belongs"
    elif quantity is None or quantity != _quantity(wanted):
        reason = f"which does not fit {wanted}"
    elif isinstance(value, float) and _is_too_large(value, wanted):
        reason = f"which is too large for {wanted}"
    else:
        reason = f"which would lose data as {wanted}"
    return Misfit(row, f"holds {shown:.80} ({array.type}), {reason}")


def _is_too_large(value: float, wanted: pa.DataType) -> bool:
    return pa.types.is_floating(wanted) and abs(value) > float(
        np.finfo(f"f{wanted.byte_width}").max
    )


def _first_value(array: pa.Array) -> int:
    is_null = nulls_of(array)
    return 0 if is_null is None else int(is_null.argmin())


def _as_floats(decimals: pa.Array, wanted: pa.DataType) -> pa.Array:
    # By way of text, since Arrow's cast of decimals is not correctly rounded.
    return decimals.cast(pa.string()).cast(pa.float64()).cast(wanted)


def _narrowed(decimals: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Arrow checks digits only after it has dropped the high bits, so they are checked first."""
    digits = (wanted.precision, wanted.scale) if pa.types.is_decimal(wanted) else (20, 0)
    widest = decimals.cast(pa.decimal256(76, decimals.type.scale))
    return widest.cast(pa.decimal256(*digits)).cast(wanted)


def _cast_decimals(array: pa.Array, wanted: pa.DataType) -> pa.Array | None:
    """A float and a decimal are the same value if either can be had from the other, as 0.1 can."""
    if pa.types.is_floating(array.type):
        doubles = array.cast(pa.float64())
        cast = _narrowed(doubles.cast(pa.decimal256(76, wanted.scale)), wanted)
        return cast if _as_floats(cast, array.type).cast(pa.float64()).equals(doubles) else None
    if pa.types.is_floating(wanted):
        cast = _as_floats(array, wanted)
        with suppress(pa.ArrowInvalid):
            back = cast.cast(pa.float64()).cast(pa.decimal256(76, array.type.scale))
            if _narrowed(back, array.type).equals(array):
                return cast
        # With many places, the float nearest to 0.1 comes back with digits of its own.
        pairs = zip(array.to_pylist(), numbers(cast)[0])
        is_same = all(d is None or d in (Decimal(str(f)), Decimal(float(f))) for d, f in pairs)
        return cast if is_same else None
    if pa.types.is_boolean(wanted):
        return _cast_plain(_narrowed(array, pa.int8()), wanted, False)
    if not pa.types.is_decimal(array.type):
        integers = array.cast(pa.int8()) if pa.types.is_boolean(array.type) else array
        array = integers.cast(pa.decimal128(20, 0))
    return _narrowed(array, wanted)


def _cast_plain(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array | None:
    """Within one quantity. None if a value would change."""
    quantity = _quantity(wanted)
    try:
        if pa.types.is_decimal(array.type) or pa.types.is_decimal(wanted):
            return _cast_decimals(array, wanted)
        is_integers = pa.types.is_integer(array.type) and pa.types.is_integer(wanted)
        if is_integers or quantity in ("text", "bytes"):  # these Arrow does check
            return array.cast(wanted)
        if (dtype := number_dtype(wanted)) is not None:
            values, is_null = numbers(array)
            values, changed = cast_numbers(values, dtype, "f" if is_declared else "")
            return from_numbers(values, is_null) if changed is None or not changed.any() else None
        cast = array.cast(wanted)
        return cast if cast.cast(array.type).equals(array) else None
    except pa.ArrowInvalid:
        return None


def _cast_leaves(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    if _quantity(wanted) is None or _quantity(array.type) != _quantity(wanted):
        raise _misfit(array, _first_value(array), wanted)
    if (cast := _cast_plain(array, wanted, is_declared)) is not None:
        return cast

    def fails_by(row: int) -> bool:
        return _cast_plain(array[: row + 1], wanted, is_declared) is None

    # Arrow does not say which value it refuses, so the shortest start that fails is searched for.
    raise _misfit(array, bisect_left(range(len(array) - 1), True, key=fails_by), wanted)


def require_no_null(array: pa.Array, field: pa.Field, is_absent: NDArray | None = None) -> None:
    """Where a field is declared to have none. Entries whose record `is_absent` do not count."""
    if not field.nullable and (is_null := nulls_of(array)) is not None:
        is_null = is_null if is_absent is None else is_null & ~is_absent
        if is_null.any():
            problem = f"has nulls, and {field.name!r} is declared not null"
            raise Misfit(int(is_null.argmax()), problem)


def checked_lists(level: Level, items: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Lists of items that have been cast already."""
    with among_items(level.lengths):
        require_no_null(items, wanted.field(0))
    if pa.types.is_fixed_size_list(wanted):
        is_other = (level.lengths != wanted.list_size) & ~level.null_mask()
        if is_other.any():
            row = int(is_other.argmax())
            raise Misfit(row, f"has length {level.lengths[row]}, which does not fit {wanted}")
    return make_lists(level, items, wanted)


def checked_records(
    fields: dict[str, pa.Array], count: int, is_null: NDArray | None, wanted: pa.DataType
) -> pa.Array:
    """Records of fields that have been cast already. One that is not given is null."""
    for name, array in fields.items():
        if name not in wanted.names and array.null_count < len(array):
            raise Misfit(_first_value(array), f"has a field that the schema lacks: {name!r}")
    children = [fields[f.name] if f.name in fields else pa.nulls(count, f.type) for f in wanted]
    for child, field in zip(children, wanted):
        require_no_null(child, field, is_null)
    return make_struct(children, wanted, count, is_null)


def _cast_lists(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    level, items, item_type = level_of(array), items_of(array), wanted.field(0).type
    if pa.types.is_map(array.type) and pa.types.is_map(wanted):  # their fields' names mean nothing
        items = pa.StructArray.from_arrays(items.flatten(), item_type.names)
    with among_items(level.lengths):
        items = cast_array(items, item_type, is_declared)
    return checked_lists(level, items, wanted)


def _cast_records(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    types = {field.name: field.type for field in wanted}
    fields = {
        name: cast_array(child, types.get(name, child.type), is_declared)
        for name, child in zip(array.type.names, array.flatten())
    }
    if len(fields) < array.type.num_fields:
        raise _misfit(array, _first_value(array), wanted)
    return checked_records(fields, len(array), nulls_of(array), wanted)


def _cast_to_dictionary(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        with suppress(Misfit):  # no row may use that entry, and else it is a row that is named
            entries = cast_array(array.dictionary, wanted.value_type, False)
            return conform(pa.DictionaryArray.from_arrays(array.indices, entries), wanted)
    return conform(cast_array(array, wanted.value_type, is_declared), wanted)


def _cast_to_extension(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    name = getattr(array.type, "extension_name", None)
    if name == wanted.extension_name and array.type.storage_type == wanted.storage_type:
        # They differ in what gives the storage its meaning: a tensor's shape, a period's frequency.
        raise _misfit(array, _first_value(array), wanted)
    storage = pa.bool_() if is_bool8(wanted) else wanted.storage_type
    return conform(cast_array(array, storage, is_declared), wanted)


def cast_array(array: pa.Array, wanted: pa.DataType, is_declared: bool) -> pa.Array:
    """The same values in another type, or a `Misfit`. An array of that type is not looked at.

    `is_declared` says that the user chose the type, so that floats may be rounded to it.
    A dictionary keeps its indices if the wanted ones are too narrow for it.
    """
    have = array.type
    if have == wanted or (array.null_count == len(array) and not pa.types.is_dictionary(have)):
        return conform(array, wanted)
    if isinstance(wanted, pa.BaseExtensionType):
        return _cast_to_extension(array, wanted, is_declared)
    if pa.types.is_dictionary(wanted):
        return _cast_to_dictionary(array, wanted, is_declared)
    if pa.types.is_run_end_encoded(wanted):
        values = cast_array(array, wanted.value_type, is_declared)
        return pc.run_end_encode(values, run_end_type=wanted.run_end_type)
    if pa.types.is_run_end_encoded(have):
        return cast_array(pc.run_end_decode(array), wanted, is_declared)
    if is_bool8(have):
        return cast_array(from_numbers(*numbers(array)), wanted, is_declared)
    if (plain := storage_of(array)) is not array:
        return cast_array(plain, wanted, is_declared)
    if has_items(have) and has_items(wanted):
        return _cast_lists(array, wanted, is_declared)
    is_complex = pa.types.is_struct(wanted) and wanted.names == ["real", "imag"]
    if is_complex and number_dtype(have) is not None:
        zeros = from_numbers(np.zeros(len(array), bool))
        array = make_struct([array, zeros], wanted, len(array), nulls_of(array))
    if pa.types.is_struct(array.type) and pa.types.is_struct(wanted):
        return _cast_records(array, wanted, is_declared)
    return _cast_leaves(array, wanted, is_declared)
