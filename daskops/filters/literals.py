"""The constants of a filter, held without rounding."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import storage_of
from daskops.filters.comparisons import MOST_DIGITS, held_exactly

_PLAINER_TYPES = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
}
_COARSE_UNITS = "Y", "M", "W", "D", "h", "m"


class WrittenNumber(float):
    """A number that was typed as text. Beside decimals, it means exactly what it says."""

    text: str

    def __new__(cls, text: str) -> "WrittenNumber":
        number = super().__new__(cls, text)
        number.text = text
        return number


def computable(array: pa.Array) -> pa.Array:
    """The same values in a type that Arrow's functions take."""
    is_bool8 = getattr(array.type, "extension_name", None) == "arrow.bool8"
    if pa.types.is_dictionary(array.type):  # Arrow cannot decode a dictionary of views
        return computable(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return computable(pc.run_end_decode(array))
    array = storage_of(array)
    if is_bool8:
        return array.cast(pa.bool_())
    if pa.types.is_decimal(array.type) and array.type.bit_width < 128:
        return array.cast(pa.decimal128(array.type.precision, array.type.scale))
    return (
        array if array.type.num_fields else array.cast(_PLAINER_TYPES.get(array.type, array.type))
    )


def as_scalar(value: object) -> pa.Scalar:
    """Like ``pa.scalar``, which drops pandas' nanoseconds and takes every integer for an int64."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = Decimal(value) if abs(value) < 10**MOST_DIGITS else float(value)
    elif isinstance(value, Decimal) and not value.is_finite():
        value = float(value)
    elif isinstance(value, dt.datetime | dt.timedelta) and hasattr(value, "asm8"):
        ticks = pa.scalar(value.asm8)  # pandas' own, as NumPy's, and in UTC if it has a zone
        is_zoned = getattr(value, "tzinfo", None) is not None
        return ticks.cast(pa.timestamp(ticks.type.unit, "UTC")) if is_zoned else ticks
    elif (
        isinstance(value, np.datetime64 | np.timedelta64)
        and np.datetime_data(value.dtype)[0] in _COARSE_UNITS
    ):
        is_date = isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in "YMWD"
        value = value.astype("M8[D]").item() if is_date else value.astype(f"{value.dtype.kind}8[s]")
    scalar = value if isinstance(value, pa.Scalar) else pa.scalar(value)
    return computable(pa.repeat(scalar, 1))[0]


def _arrays_of(values: Iterable[object]) -> list[pa.Array]:
    """An array for each type among the values. One for them all could round some."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.chunked_array(values).chunks
    if getattr(getattr(values, "dtype", None), "kind", "O") in "biuf":
        return pa.chunked_array(pa.array(values)).chunks
    if isinstance(values, str | bytes):
        raise TypeError(f"'in' takes several values, not the text {values!r}")
    by_type = defaultdict(list)
    for value in values:
        if type(value) in (str, float) or (type(value) is int and abs(value) < 2**63):
            by_type[type(value)].append(value)  # there may be millions, and scalars are slow
        else:
            scalar = as_scalar(value)
            by_type[scalar.type].append(scalar)
    return [pa.array(alike) for alike in by_type.values()]


class Members:
    """The values that ``isin`` looks for."""

    def __init__(self, values: Iterable[object], skips_nulls: bool = False) -> None:
        members = (
            list(values) if isinstance(values, Iterable) and iter(values) is values else values
        )
        arrays = [computable(array) for array in _arrays_of(members)]
        self._arrays = [array.drop_null() for array in arrays if array.null_count < len(array)]
        self._written = []
        if isinstance(members, list):
            self._written = [value.text for value in members if isinstance(value, WrittenNumber)]
        self._by_type: dict[pa.DataType, pa.Array] = {}
        self.has_null = not skips_nulls and any(array.null_count for array in arrays)
        self.has_nan = any(
            pa.types.is_floating(array.type) and pc.any(pc.is_nan(array)).as_py()
            for array in self._arrays
        )

    def of_type(self, arrow_type: pa.DataType) -> pa.Array:
        """The members that a column of this type can hold, apart from null."""
        if arrow_type not in self._by_type:
            arrays = [] if pa.types.is_null(arrow_type) else list(self._arrays)
            if pa.types.is_decimal(arrow_type):
                arrays += [pa.repeat(as_scalar(Decimal(text)), 1) for text in self._written]
            converted = [held_exactly(array, arrow_type) for array in arrays]
            self._by_type[arrow_type] = pa.concat_arrays([pa.nulls(0, arrow_type), *converted])
        return self._by_type[arrow_type]

    def contain(self, column: pa.Array) -> pa.Array:
        members = self.of_type(column.type)
        if pa.types.is_floating(column.type):  # Arrow goes by bits, which differ for -0 and 0
            zero = pa.scalar(0, column.type)
            is_member = pc.is_in(pc.add(column, zero), pc.add(members, zero))
            is_member = (
                pc.or_(is_member, pc.is_nan(column).fill_null(False)) if self.has_nan else is_member
            )
        else:
            is_member = pc.is_in(column, members)
        return pc.or_(is_member, column.is_null()) if self.has_null else is_member
