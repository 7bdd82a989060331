"""The ``filters=`` of a read: which rows pass it, and which groups of rows may."""

import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.nested_types import Path, array_at, numbers, storage_type
from daskops.columns.dotted_paths import dotted_names, find_path, no_such_column
from daskops.columns.errors import UnusableType
from daskops.filters import filter_steps
from daskops.filters.bounds import Bounds, apply_to_bounds
from daskops.filters.evaluation import apply_step, run_steps
from daskops.filters.filter_steps import Field, Literal, Step
from daskops.filters.literals import computable
from daskops.kernels.ndarrays import NDArray
from daskops.utils import printable


@contextmanager
def _explaining(problem: str, kind: type[Exception] = ValueError) -> Iterator[None]:
    try:
        yield
    except pa.ArrowMemoryError:
        raise
    except pa.ArrowException as error:
        raise kind(f"filters= {problem}: {printable(str(error).splitlines()[0])}") from None


def type_at(field: pa.Field, path: Path) -> pa.DataType:
    """The type in which a filter sees a column, or the field of its structs that a path names."""
    arrow_type = field.type
    for name in path[1:]:
        struct = storage_type(arrow_type)
        if not pa.types.is_struct(struct) or find_path(struct, name) != (name,):
            advice = no_such_column(".".join(path), dotted_names([field]))
            raise ValueError(f"filters= cannot be applied: {advice}")
        arrow_type = struct.field(name).type
    return computable(pa.nulls(0, arrow_type)).type


# An expression, or comparisons that must all hold, or lists of those of which one must.
Filters: TypeAlias = pc.Expression | Sequence[Sequence[object]]


class Filter:
    def __init__(self, filters: object) -> None:
        is_expression = isinstance(filters, pc.Expression)
        try:
            read = filter_steps.of_expression if is_expression else filter_steps.of_tuples
            steps = read(filters)  # type: ignore[arg-type]
        except (TypeError, ValueError, LookupError, OverflowError, NotImplementedError) as error:
            raise ValueError(
                "filters must be a pyarrow.compute expression, or a list of tuples such as "
                f"[('run', '>=', 7)], not {filters!r:.200} ({error})"
            ) from None
        self._steps: list[Step] = steps or []
        is_read = steps is not None
        self._unread: pc.Expression | None = None if is_read else filters
        self._token = sha256(pickle.dumps(self._steps)).hexdigest() if is_read else uuid.uuid4().hex
        fields = (step.path for step in self._steps if isinstance(step, Field))
        self.paths = list(dict.fromkeys(fields))
        """The columns that it names, and the fields inside columns."""

    def __dask_tokenize__(self) -> str:
        return self._token

    @property
    def names(self) -> list[str] | None:
        """The top-level columns that it needs; None if it may need any."""
        names = list(dict.fromkeys(path[0] for path in self.paths))
        return names if self._unread is None else None

    def fields(self, names: Sequence[str], find: Callable[[str], pa.Field]) -> pa.Schema:
        """The columns that it needs among `names`. Raises if it does not fit them."""
        needed = names if self.names is None else self.names
        if absent := [name for name in needed if name not in names]:
            raise ValueError(f"filters= cannot be applied: {no_such_column(absent[0], names)}")
        schema = pa.schema([find(name).with_name(name) for name in needed])
        for path in self.paths:
            type_at(schema.field(path[0]), path)
        with _explaining("does not fit the columns' types", UnusableType):
            # Some functions look at types only if there is a row.
            self._truths(self._steps, schema, [pa.nulls(1, field.type) for field in schema], 1)
        return schema

    def _truths(
        self, steps: Sequence[Step], schema: pa.Schema, columns: Sequence[pa.Array], count: int
    ) -> pa.Array:
        if self._unread is not None:
            import pyarrow.dataset as ds  # which imports pandas

            table = ds.dataset(pa.table(list(columns), schema=schema))
            result = table.to_table({"": self._unread}, use_threads=False)[0].combine_chunks()
        else:
            by_name = dict(zip(schema.names, columns))
            column_at = cache(lambda path: computable(array_at(by_name[path[0]], path[1:])))
            result = run_steps(steps, column_at, apply_step)
        truths = pa.repeat(result.value, count) if isinstance(result, Literal) else result
        if not pa.types.is_boolean(truths.type) and not pa.types.is_null(truths.type):
            raise TypeError(f"filters= must give bools, not {truths.type}")
        return truths

    def evaluate(self, schema: pa.Schema, columns: Sequence[pa.Array], count: int) -> NDArray:
        """Whether each row passes. One that gives null does not."""
        with _explaining(f"fails on values of {', '.join(map(repr, schema.names))}"):
            try:
                return numbers(self._truths(self._steps, schema, columns, count))[0]
            except pa.ArrowInvalid:
                if self._unread is not None:
                    raise
                return self._evaluate_in_parts(schema, columns, count)

    def _evaluate_in_parts(
        self, schema: pa.Schema, columns: Sequence[pa.Array], count: int
    ) -> NDArray:
        """A part may fail on rows that another rules out, as statistics might have."""
        rows = np.arange(count)
        waiting = deque(filter_steps.conjuncts_of(self._steps))
        failures = 0
        while waiting:
            left = [tree.take(column, rows) for column in columns]
            part = waiting.popleft()
            try:
                rows = rows[numbers(self._truths(part, schema, left, len(rows)))[0]]
                failures = 0
            except pa.ArrowInvalid:
                waiting.append(part)
                if (failures := failures + 1) == len(waiting):
                    raise
        return np.isin(np.arange(count), rows)

    def may_pass(self, bounds_of: Callable[[Path], Bounds], count: int) -> NDArray:
        """Whether any row may pass, in each of some groups of rows."""
        if self._unread is not None:
            return np.ones(count, bool)
        result = run_steps(self._steps, cache(bounds_of), partial(apply_to_bounds, count=count))
        if isinstance(result, Literal):
            result = Bounds.exactly(pa.repeat(result.value, count))
        return result.may_be(True)
