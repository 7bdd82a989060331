"""A filter as steps on a stack of operands, so that nothing recurses on a long one."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.flatbuffers import metadata_entries
from daskops.columns.arrow.nested_types import Path
from daskops.filters.literals import Members, WrittenNumber, as_scalar

_OPERATORS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_SHAPE = "each comparison is a tuple of a name, an operator and a value"


class Field(NamedTuple):
    path: Path


class Literal(NamedTuple):
    value: pa.Scalar
    beside_decimals: pa.Scalar | None = None
    """What it means when it is compared with decimals, if that is something else."""

    def beside(self, other: pa.DataType) -> pa.Scalar:
        is_other = self.beside_decimals is not None and pa.types.is_decimal(other)
        return self.beside_decimals if is_other else self.value


class ArrowCall(NamedTuple):
    """One of Arrow's functions. It takes the last operands off the stack."""

    function: str
    arity: int
    options: pa.Buffer | None = None
    """As ``FunctionOptions.serialize`` gives them, since they cannot be pickled."""


Step: TypeAlias = Field | Literal | ArrowCall | Members


def _comparison(name: str | Sequence[str], operator: str, value: object) -> Iterator[Step]:
    path = (name,) if isinstance(name, str) else tuple(name)
    if not path or not all(isinstance(part, str) for part in path):
        raise TypeError(f"{name!r} is not a column's name")
    yield Field(path)
    if operator in ("in", "not in"):
        yield Members(value)  # type: ignore[arg-type]
        if operator == "not in":
            yield ArrowCall("invert", 1)
        return
    if operator not in _OPERATORS:
        raise ValueError(f"{operator!r} is not one of {', '.join(_OPERATORS)}, in and not in")
    if isinstance(value, pc.Expression):
        if (steps := of_expression(value)) is None:
            raise ValueError(
                f"{value} cannot stand in a tuple; make the whole filter an expression"
            )
        yield from steps
    elif isinstance(value, WrittenNumber):
        yield Literal(pa.scalar(float(value)), as_scalar(Decimal(value.text)))
    else:
        yield Literal(as_scalar(value))
    yield ArrowCall(_OPERATORS[operator], 2)


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def of_tuples(filters: Sequence[Sequence[object]]) -> list[Step]:
    """Comparisons that must all hold, or lists of those of which any one must."""
    if not _is_list(filters) or not filters or not all(map(_is_list, filters)):
        raise TypeError(_SHAPE)
    is_one_list = any(isinstance(part, str) for part in filters[0])
    steps: list[Step] = []
    for number, conjunction in enumerate([filters] if is_one_list else filters):
        if not conjunction:
            raise ValueError("a list of comparisons is empty")
        for position, comparison in enumerate(conjunction):
            if not _is_list(comparison) or len(comparison) != 3:
                raise TypeError(_SHAPE)
            steps += _comparison(*comparison)
            steps += [ArrowCall("and_kleene", 2)] if position else []
        steps += [ArrowCall("or_kleene", 2)] if number else []
    return steps


def _serialized(options: pa.Array) -> pa.Buffer:
    batch = pa.record_batch([options], [""])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _call(function: str, arity: int, options: pa.Array | None) -> Step:
    if function == "is_in" and options is not None:
        values = options.field("value_set")[0].values
        return Members(values, skips_nulls=bool(options.field("null_matching_behavior")[0].as_py()))
    return ArrowCall(function, arity, None if options is None else _serialized(options))


def _unpickled(expression: pc.Expression) -> list[Step]:
    """An IPC file's metadata lists the tree, depth first, and its columns hold the constants."""
    reader = pa.ipc.open_file(expression.__reduce__()[1][0])
    constants = reader.get_batch(0).columns
    entries = metadata_entries(reader.schema)
    steps: list[Step] = []
    arities = [0]
    options = None
    for key, value in entries:
        if key == b"call":
            arities.append(0)
            continue
        if key == b"options":
            options = constants[int(value)]
            continue
        if key == b"end":
            steps.append(_call(value.decode(), arities.pop(), options))
            options = None
        elif key == b"literal":
            steps.append(Literal(as_scalar(constants[int(value)][0])))
        elif key == b"field_ref":
            steps.append(Field((value.decode(),)))
        elif key == b"nested_field_ref":
            steps.append(Field(tuple(next(entries)[1].decode() for _ in range(int(value)))))
        else:
            raise pa.ArrowNotImplementedError(f"an expression holds a {key!r}")
        arities[-1] += 1
    return steps


@cache
def _is_pickle_understood() -> bool:
    """Whether an expression with every kind of entry is read as it was built."""
    is_null = pc.field("a", "b").is_null(nan_is_null=True)
    *first, members, last = _unpickled((is_null | (pc.field("c") < 1)) & pc.field("d").isin([2]))
    options = first[1].options if isinstance(first[1], ArrowCall) else None
    expected = [
        *(Field(("a", "b")), ArrowCall("is_null", 1, options)),
        *(Field(("c",)), Literal(as_scalar(1)), ArrowCall("less", 2), ArrowCall("or_kleene", 2)),
        Field(("d",)),
    ]
    return (
        (first, last) == (expected, ArrowCall("and_kleene", 2))
        and pc.FunctionOptions.deserialize(options) == pc.NullOptions(nan_is_null=True)
        and isinstance(members, Members)
        and members.of_type(pa.int64()).to_pylist() == [2]
    )


def of_expression(expression: pc.Expression) -> list[Step] | None:
    """None if it cannot be taken apart. pyarrow then evaluates it whole, and nothing is pruned.

    An expression has no accessors. Its documented form, Substrait, lacks comparisons of unsigned
    integers, nanoseconds and most functions. So its pickle is read, whose form is not promised.
    That is trusted only if a known expression comes out right.
    """
    try:
        steps = _unpickled(expression) if _is_pickle_understood() else None
    except Exception:  # it names columns by number, or pyarrow has changed the form in any way
        return None
    for name in {step.function for step in steps or () if isinstance(step, ArrowCall)} - {"cast"}:
        if pc.get_function(name).kind != "scalar":
            raise ValueError(f"{name} does not give a result for each row from that row alone")
    return steps


def conjuncts_of(steps: Sequence[Step]) -> list[Sequence[Step]]:
    """The parts that must all be true for the whole to be."""
    stack: list[list[int]] = []  # for each value on the stack, where its conjuncts begin and end
    for end, step in enumerate(steps, 1):
        arity = step.arity if isinstance(step, ArrowCall) else int(isinstance(step, Members))
        operands, stack = stack[len(stack) - arity :], stack[: len(stack) - arity]
        if isinstance(step, ArrowCall) and step.function in ("and", "and_kleene"):
            stack.append(operands[0] + operands[1])
        else:
            stack.append([operands[0][0] if operands else end - 1, end])
    (edges,) = stack
    return [steps[start:end] for start, end in zip(edges[::2], edges[1::2])]
