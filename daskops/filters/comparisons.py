"""Compare numbers by value and times by instant, whatever their types.

Arrow casts both sides to one type first, which rounds or fails where no type holds them both.
"""

import math
import operator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import from_numbers, nulls_of, numbers

Operand: TypeAlias = pa.Array | pa.Scalar
# A float stands only for an infinity or NaN.
Exact: TypeAlias = Fraction | float

COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
MIRRORED = {
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
}
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_A_DAY = 86_400
MOST_DIGITS = 76


class _Scale(NamedTuple):
    """What the values of a type measure."""

    quantity: str
    step: Fraction | None
    """The distance between neighbouring values, in seconds for times. None for floats."""


def _scale_of(arrow_type: pa.DataType) -> _Scale | None:
    if pa.types.is_floating(arrow_type):
        return _Scale("number", None)
    if pa.types.is_integer(arrow_type):
        return _Scale("number", Fraction(1))
    if pa.types.is_decimal(arrow_type):
        return _Scale("number", Fraction(10) ** -arrow_type.scale)
    if pa.types.is_date(arrow_type):
        is_days = pa.types.is_date32(arrow_type)
        return _Scale("date", Fraction(_SECONDS_A_DAY) if is_days else Fraction(1, 1000))
    if pa.types.is_timestamp(arrow_type):
        quantity = "instant" if arrow_type.tz else "wall clock"
    elif pa.types.is_time(arrow_type):
        quantity = "time of day"
    elif pa.types.is_duration(arrow_type):
        quantity = "duration"
    else:
        return None
    return _Scale(quantity, Fraction(1, _TICKS_A_SECOND[arrow_type.unit]))


def _measure_alike(left: pa.DataType, right: pa.DataType) -> bool:
    """A date is its midnight, which beside an instant is that of UTC."""
    scales = _scale_of(left), _scale_of(right)
    if scales[0] is None or scales[1] is None:
        return False
    quantities = {scales[0].quantity, scales[1].quantity}
    return len(quantities) == 1 or quantities in ({"date", "instant"}, {"date", "wall clock"})


def _step_of(arrow_type: pa.DataType) -> Fraction:
    scale = _scale_of(arrow_type)
    assert scale is not None and scale.step is not None
    return scale.step


def _tick_type(arrow_type: pa.DataType) -> pa.DataType:
    """The integers that a type of times is stored as; any other type as it is."""
    if not pa.types.is_temporal(arrow_type):
        return arrow_type
    return pa.int32() if arrow_type.bit_width == 32 else pa.int64()


def _exact_values(array: pa.Array) -> list[Exact]:
    """Of an array with no nulls."""
    values = array.view(_tick_type(array.type)).to_pylist()
    if pa.types.is_temporal(array.type):
        step = _step_of(array.type)
        return [ticks * step for ticks in values]
    return [Fraction(value) if math.isfinite(value) else value for value in values]


def _float_at_most(value: Exact, arrow_type: pa.DataType) -> tuple[float, bool]:
    float_type = np.dtype(f"f{arrow_type.byte_width}").type
    largest = float(np.finfo(float_type).max)
    if isinstance(value, float):
        return value, True
    if abs(value) > largest:
        return largest if value > 0 else -math.inf, False
    nearest = float_type(float(value))
    if float(nearest) > value:
        nearest = np.nextafter(nearest, float_type(-math.inf))
    return float(nearest), float(nearest) == value


def _at_most(value: Exact, arrow_type: pa.DataType) -> tuple[float | Decimal | None, bool]:
    """The type's largest value that is no more than this one, if any, and whether it is equal."""
    if pa.types.is_floating(arrow_type):
        return _float_at_most(value, arrow_type)
    if pa.types.is_decimal(arrow_type):
        highest = 10**arrow_type.precision - 1
        lowest = -highest
    else:
        limits = np.iinfo(str(_tick_type(arrow_type)))
        lowest, highest = limits.min, limits.max
    steps = value / _step_of(arrow_type)
    if not steps >= lowest:
        return None, False
    whole = math.floor(min(steps, highest))
    if pa.types.is_decimal(arrow_type):
        return Decimal(f"{whole}e{-arrow_type.scale}"), whole == steps
    return whole, whole == steps


def _as_array(values: list[float | Decimal | None], arrow_type: pa.DataType) -> pa.Array:
    return pa.array(values, _tick_type(arrow_type)).view(arrow_type)


def _with_value(comparison: str, array: pa.Array, value: Exact) -> pa.Array:
    """Against the nearest value of the array's own type, so that the array is not converted."""
    below, is_equal = _at_most(value, array.type)
    if is_equal or (below is not None and comparison in MIRRORED):
        if not is_equal:
            comparison = "less_equal" if comparison.startswith("less") else "greater"
        return pc.call_function(comparison, [array, _as_array([below], array.type)[0]])
    is_all_above = comparison.startswith("greater") and value == value
    truths = np.full(len(array), is_all_above or comparison == "not_equal")
    return from_numbers(truths, nulls_of(array))


def _floats_with_exact(comparison: str, floats: pa.Array, exact: pa.Array) -> pa.Array:
    """Rounding keeps the order, so only the pairs that it makes equal need another look."""
    floats = floats.cast(pa.float64())
    is_integer = pa.types.is_integer(exact.type)
    # By way of text, since Arrow's cast of decimals is not correctly rounded.
    rounded = (exact if is_integer else exact.cast(pa.string())).cast(pa.float64(), safe=False)
    truths, is_null = numbers(pc.call_function(comparison, [floats, rounded]))
    is_doubtful = numbers(pc.equal(floats, rounded))[0]
    if is_integer:
        is_doubtful = is_doubtful & (np.abs(numbers(floats)[0]) >= 2**53)
    ties = np.flatnonzero(is_doubtful)
    pairs = (_exact_values(side.take(from_numbers(ties))) for side in (floats, exact))
    truths[ties] = list(map(COMPARISONS[comparison], *pairs))
    return from_numbers(truths, is_null)


def _as_wide_decimals(left: pa.Array, right: pa.Array) -> list[pa.Array]:
    finest = min(_step_of(left.type), _step_of(right.type))
    if not pa.types.is_temporal(left.type):
        scale = max(getattr(side.type, "scale", 0) for side in (left, right))
        return [side.cast(pa.decimal256(MOST_DIGITS, scale)) for side in (left, right)]
    return [
        pc.multiply(
            side.view(_tick_type(side.type)).cast(pa.decimal128(20)),
            pa.scalar(Decimal(int(_step_of(side.type) / finest)), pa.decimal128(17)),
        )
        for side in (left, right)
    ]


def _with_array(comparison: str, left: pa.Array, right: pa.Array) -> pa.Array:
    types = left.type, right.type
    are_floats = [pa.types.is_floating(side) for side in types]
    if are_floats == [True, False]:
        return _floats_with_exact(comparison, left, right)
    if are_floats == [False, True]:
        return _floats_with_exact(MIRRORED.get(comparison, comparison), right, left)
    fit_int64 = all(pa.types.is_integer(side) and side != pa.uint64() for side in types)
    sides = [left, right] if all(are_floats) or fit_int64 else _as_wide_decimals(left, right)
    return pc.call_function(comparison, sides)


def compare(comparison: str, left: Operand, right: Operand) -> Operand:
    """One of the `COMPARISONS`. It is null where either side is."""
    if left.type == right.type or not _measure_alike(left.type, right.type):
        return pc.call_function(comparison, [left, right])
    if isinstance(left, pa.Scalar) and isinstance(right, pa.Scalar):
        return compare(comparison, pa.repeat(left, 1), right)[0]
    if isinstance(left, pa.Scalar):
        return compare(MIRRORED.get(comparison, comparison), right, left)
    if not isinstance(right, pa.Scalar):
        return _with_array(comparison, left, right)
    if not right.is_valid:
        return pa.nulls(len(left), pa.bool_())
    return _with_value(comparison, left, _exact_values(pa.repeat(right, 1))[0])


def held_exactly(values: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """Those of some values, none of them null, that equal a value of this type, in that type."""
    if values.type == arrow_type:
        return values
    if not _measure_alike(values.type, arrow_type):
        pc.is_in(pa.nulls(0, arrow_type), values)  # raises unless Arrow would cast them
        if pa.types.is_fixed_size_binary(arrow_type):
            values = values.filter(pc.equal(pc.binary_length(values), arrow_type.byte_width))
        elif pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            if not pa.types.is_boolean(arrow_type):  # a number is no time, and no text
                pc.equal(pa.nulls(0, arrow_type), values[:0])
            values = values.filter(pc.or_(pc.equal(values, 0), pc.equal(values, 1)))
        return values.cast(arrow_type)
    if pa.types.is_integer(values.type) and pa.types.is_integer(arrow_type):
        cast = values.cast(arrow_type, safe=False)
        return cast.filter(compare("equal", cast, values))
    nearest = (_at_most(value, arrow_type) for value in _exact_values(values))
    return _as_array([value for value, is_equal in nearest if is_equal], arrow_type)


def as_equal_values(values: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """Each value in another type, or null if that has none equal to it."""
    if values.type == arrow_type:
        return values
    if pa.types.is_null(values.type) or pa.types.is_null(arrow_type):
        return pa.nulls(len(values), arrow_type)
    if not _measure_alike(values.type, arrow_type):
        pc.equal(pa.nulls(1, arrow_type), pa.nulls(1, values.type))  # raises unless they compare
        return values.cast(arrow_type)
    if all(
        pa.types.is_integer(side) or pa.types.is_floating(side)
        for side in (values.type, arrow_type)
    ):
        cast = values.cast(arrow_type, safe=False)
        is_equal = pc.or_(
            compare("equal", cast, values), pc.and_(pc.is_nan(cast), pc.is_nan(values))
        )
        return pc.if_else(is_equal, cast, pa.nulls(len(cast), arrow_type))
    distinct = pc.unique(values).drop_null()
    nearest = [_at_most(value, arrow_type) for value in _exact_values(distinct)]
    has_equal = from_numbers(np.array([is_equal for _, is_equal in nearest], bool))
    converted = _as_array([value for value, is_equal in nearest if is_equal], arrow_type)
    return converted.take(pc.index_in(values, distinct.filter(has_equal)))
