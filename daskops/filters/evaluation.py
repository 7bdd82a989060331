"""What a filter's steps give on rows."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import Path
from daskops.filters.comparisons import COMPARISONS, Operand, compare
from daskops.filters.filter_steps import ArrowCall, Field, Literal, Step
from daskops.filters.literals import Members, computable

Found = TypeVar("Found")

_LOGIC = {"and_kleene", "or_kleene", "and_not_kleene", "and", "or", "xor", "and_not", "invert"}


def run_steps(
    steps: Sequence[Step],
    field: Callable[[Path], Found],
    apply: Callable[[ArrowCall | Members, list[Found | Literal]], Found | Literal],
) -> Found | Literal:
    """What is left on the stack, given what a field is and what a step makes of its operands."""
    stack: list[Found | Literal] = []
    for step in steps:
        if isinstance(step, Field):
            stack.append(field(step.path))
        elif isinstance(step, Literal):
            stack.append(step)
        else:
            first = len(stack) - (step.arity if isinstance(step, ArrowCall) else 1)
            stack[first:] = [apply(step, stack[first:])]
    return stack[0]


def _adapted(operand: Operand, types: Sequence[pa.DataType], function: str) -> Operand:
    """An operand in a type with which Arrow's arithmetic does not refuse what Python's does."""
    if pa.types.is_null(operand.type) and function in _LOGIC:
        return operand.cast(pa.bool_())
    if not pa.types.is_integer(operand.type):
        return operand
    if not isinstance(operand, pa.Scalar):
        is_rounded = pa.float64() in types and operand.type.bit_width == 64
        return operand.cast(pa.float64(), safe=False) if is_rounded else operand
    if operand.is_valid and any(map(pa.types.is_decimal, types)) and "round" not in function:
        return pa.scalar(Decimal(operand.as_py()))  # as an int64, it would add 19 digits
    is_unsigned = pa.uint64() in types and not function.startswith("subtract")
    return operand.cast(pa.uint64()) if is_unsigned and (operand.as_py() or 0) >= 0 else operand


def apply_step(
    step: ArrowCall | Members, inputs: Sequence[pa.Array | Literal]
) -> pa.Array | Literal:
    operands = [side.value if isinstance(side, Literal) else side for side in inputs]
    types = [operand.type for operand in operands]
    if isinstance(step, Members):
        (operand,) = operands
        if isinstance(operand, pa.Scalar):
            return Literal(step.contain(pa.repeat(operand, 1))[0])
        return step.contain(operand)
    if step.function in COMPARISONS:
        sides = [
            side.beside(other) if isinstance(side, Literal) else side
            for side, other in zip(inputs, reversed(types))
        ]
        result = compare(step.function, *sides)
    else:
        options = None if step.options is None else pc.FunctionOptions.deserialize(step.options)
        adapted = [_adapted(operand, types, step.function) for operand in operands]
        result = pc.call_function(step.function, adapted, options)
    if isinstance(result, pa.Scalar):
        return Literal(computable(pa.repeat(result, 1))[0])
    return computable(result)
