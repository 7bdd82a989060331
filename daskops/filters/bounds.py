"""What a filter's steps may give on groups of rows, when only bounds on their values are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import conform, from_numbers, numbers
from daskops.filters.comparisons import COMPARISONS, Operand, compare
from daskops.filters.evaluation import apply_step
from daskops.filters.filter_steps import ArrowCall, Literal
from daskops.filters.literals import Members, computable
from daskops.kernels.ndarrays import NDArray


@dataclass(frozen=True)
class Bounds:
    """What one column may hold in each of some groups of rows. Each array has an entry a group."""

    low: Operand
    """No value is less than this. It is null where that is unknown, or there is no value."""
    high: Operand
    has_values: NDArray
    """Whether the group may have something other than null and NaN."""
    has_nulls: NDArray
    has_nans: NDArray

    @classmethod
    def unknown(cls, count: int) -> "Bounds":
        return cls(pa.nulls(count), pa.nulls(count), *np.ones((3, count), bool))

    @classmethod
    def exactly(cls, values: pa.Array) -> "Bounds":
        """Of groups whose rows all have one value."""
        is_null = _marks(values.is_null())
        is_nan = np.zeros(len(values), bool)
        if pa.types.is_floating(values.type):
            is_nan = _marks(pc.is_nan(values))
            values = _null_where(is_nan, values)
        return cls(values, values, ~(is_null | is_nan), is_null, is_nan)

    @classmethod
    def concat(cls, parts: Sequence["Bounds"], arrow_type: pa.DataType) -> "Bounds":
        """Of all the parts' groups, in a type that their columns are read as."""
        parts = [part._read_as(arrow_type) for part in parts]
        return cls(
            pa.concat_arrays([part.low for part in parts]),
            pa.concat_arrays([part.high for part in parts]),
            np.concatenate([part.has_values for part in parts]),
            np.concatenate([part.has_nulls for part in parts]),
            np.concatenate([part.has_nans for part in parts]) & pa.types.is_floating(arrow_type),
        )

    def _read_as(self, arrow_type: pa.DataType) -> "Bounds":
        try:
            low, high = conform(self.low, arrow_type), conform(self.high, arrow_type)
        except pa.ArrowException:
            low = high = pa.nulls(len(self.low), arrow_type)
        return replace(self, low=low, high=high)

    def is_constant(self) -> NDArray:
        """Whether all of a group's rows are sure to be `low`, which may be null."""
        is_one_value = np.zeros(len(self.low), bool)
        if not pa.types.is_null(self.low.type) and not self.low.type.num_fields:
            is_one_value = _marks(pc.equal(self.low, self.high)) & ~self.has_nulls
        if pa.types.is_floating(self.low.type):  # bounds do not tell the sign of a zero
            is_one_value &= numbers(self.low)[0] != 0
        return (is_one_value | ~self.has_values) & ~self.has_nans

    def may_be(self, truth: bool) -> NDArray:
        """Of bounds on bools."""
        limit = self.high if truth else self.low
        if not pa.types.is_boolean(limit.type):
            return self.has_values
        return self.has_values & _marks(pc.equal(limit, truth), unknown=True)


def _marks(truths: pa.Array, unknown: bool = False) -> NDArray:
    values, is_null = numbers(truths)
    return values | is_null if unknown and is_null is not None else values


def _null_where(is_null: NDArray, values: pa.Array) -> pa.Array:
    return values.take(from_numbers(np.arange(len(values)), is_null))


def _truths(may_be_true: NDArray, may_be_false: NDArray, may_be_null: NDArray) -> Bounds:
    is_null = ~(may_be_true | may_be_false)
    low, high = from_numbers(~may_be_false, is_null), from_numbers(may_be_true, is_null)
    return Bounds(low, high, ~is_null, may_be_null, np.zeros(len(is_null), bool))


def _of_literal(value: pa.Scalar, count: int) -> Bounds:
    one = Bounds.exactly(pa.repeat(value, 1))
    marks = (np.repeat(flag, count) for flag in (one.has_values, one.has_nulls, one.has_nans))
    return Bounds(one.low[0], one.high[0], *marks)


def _compared(comparison: str, left: Bounds, right: Bounds) -> Bounds:
    def may(relation: str, one: Operand, other: Operand) -> NDArray:
        if pa.types.is_null(one.type) or pa.types.is_null(other.type):
            return left.has_values & right.has_values
        return left.has_values & right.has_values & _marks(compare(relation, one, other), True)

    may_overlap = may("less_equal", left.low, right.high) & may("less_equal", right.low, left.high)
    # A pair of numbers for each way in which two values can stand, and where they may stand so.
    cases = [
        ((0, 1), may("less", left.low, right.high)),
        ((0, 0), may_overlap),
        ((1, 0), may("greater", left.high, right.low)),
        ((0, np.nan), left.has_nans | right.has_nans),
    ]
    holds = COMPARISONS[comparison]
    may_be_true = reduce(np.logical_or, (where for pair, where in cases if holds(*pair)))
    may_be_false = reduce(np.logical_or, (where for pair, where in cases if not holds(*pair)))
    return _truths(may_be_true, may_be_false, left.has_nulls | right.has_nulls)


def _among(members: Members, column: Bounds) -> Bounds:
    count = len(column.low)
    may_hit = may_miss = np.ones(count, bool)
    if not pa.types.is_null(column.low.type):
        wanted = members.of_type(column.low.type)
        ranks = pc.rank(pa.concat_arrays([column.low, column.high, wanted]), tiebreaker="dense")
        low, high, member_ranks = np.split(numbers(ranks)[0], [count, 2 * count])
        member_ranks = np.sort(member_ranks)
        is_unknown = _marks(pc.or_(column.low.is_null(), column.high.is_null()))
        may_hit = is_unknown | (
            member_ranks.searchsorted(low) < member_ranks.searchsorted(high, "right")
        )
        may_miss = is_unknown | (low != high) | ~may_hit
    may_be_true, may_be_false = (
        column.has_values & may_values
        | column.has_nulls & (members.has_null == truth)
        | column.has_nans & (members.has_nan == truth)
        for truth, may_values in [(True, may_hit), (False, may_miss)]
    )
    return _truths(may_be_true, may_be_false, np.zeros(count, bool))


def _inverted(operand: Bounds) -> Bounds:
    return _truths(operand.may_be(False), operand.may_be(True), operand.has_nulls)


def _both(left: Bounds, right: Bounds) -> Bounds:
    left_passes, right_passes = (side.may_be(True) | side.has_nulls for side in (left, right))
    return _truths(
        left.may_be(True) & right.may_be(True),
        left.may_be(False) | right.may_be(False),
        left.has_nulls & right_passes | right.has_nulls & left_passes,
    )


def _tested_for_null(step: ArrowCall, column: Bounds) -> Bounds:
    """``is_null`` or ``is_valid``."""
    never = np.zeros(len(column.has_nulls), bool)
    if step.function == "is_valid":
        return _truths(column.has_values | column.has_nans, column.has_nulls, never)
    nan_is_null = bool(_marks(apply_step(step, [from_numbers(np.array([np.nan]))]))[0])
    may_be_null = column.has_nulls | column.has_nans & nan_is_null
    return _truths(may_be_null, column.has_values | column.has_nans & (not nan_is_null), never)


def _widened(step: ArrowCall, column: Bounds) -> Bounds | None:
    """The bounds after a cast, if it is one between numbers that keeps them and their order."""
    low: pa.Array = apply_step(step, [column.low])
    high = apply_step(step, [column.high])
    kinds = pa.types.is_integer, pa.types.is_floating
    old, new = column.low.type, low.type
    is_wider = any(is_kind(old) and is_kind(new) for is_kind in kinds) and np.can_cast(
        old.to_pandas_dtype(), new.to_pandas_dtype()
    )
    if is_wider or (pa.types.is_integer(old) and pa.types.is_floating(new)):
        return replace(column, low=low, high=high)
    return None


def _folded(step: ArrowCall | Members, operands: Sequence[Bounds | Literal]) -> Bounds:
    """Any function, in the groups in which all its operands are constant."""
    columns = [operand for operand in operands if isinstance(operand, Bounds)]
    is_constant = reduce(np.logical_and, (column.is_constant() for column in columns))
    if not is_constant.any() or any(pa.types.is_null(column.low.type) for column in columns):
        return Bounds.unknown(len(is_constant))
    chosen = from_numbers(is_constant)
    constants = [
        operand if isinstance(operand, Literal) else operand.low.filter(chosen)
        for operand in operands
    ]
    places = from_numbers(np.cumsum(is_constant) - 1, ~is_constant)
    known = Bounds.exactly(computable(apply_step(step, constants)).take(places))
    return replace(
        known,
        has_values=known.has_values | ~is_constant,
        has_nans=known.has_nans | ~is_constant & pa.types.is_floating(known.low.type),
    )


def _bounded(step: ArrowCall | Members, operands: Sequence[Bounds | Literal], count: int) -> Bounds:
    types = [side.value.type if isinstance(side, Literal) else side.low.type for side in operands]
    first = operands[0]
    if isinstance(step, Members):
        assert isinstance(first, Bounds)
        return _among(step, first)
    if step.function in COMPARISONS:
        sides = (
            _of_literal(side.beside(other), count) if isinstance(side, Literal) else side
            for side, other in zip(operands, reversed(types))
        )
        return _compared(step.function, *sides)
    if step.function in ("and_kleene", "or_kleene", "invert"):
        truths = [
            Bounds.exactly(pa.repeat(side.value, count)) if isinstance(side, Literal) else side
            for side in operands
        ]
        if step.function == "or_kleene":
            return _inverted(_both(*map(_inverted, truths)))
        return _inverted(*truths) if step.function == "invert" else _both(*truths)
    if isinstance(first, Bounds) and step.function in ("is_null", "is_valid"):
        return _tested_for_null(step, first)
    if isinstance(first, Bounds) and step.function == "cast":
        return _widened(step, first) or _folded(step, operands)
    return _folded(step, operands)


def apply_to_bounds(
    step: ArrowCall | Members, operands: Sequence[Bounds | Literal], count: int
) -> Bounds | Literal:
    try:
        if all(isinstance(operand, Literal) for operand in operands):
            return apply_step(step, operands)
        return _bounded(step, operands, count)
    except pa.ArrowException:  # the rows themselves will show whether that is an error
        return Bounds.unknown(count)
