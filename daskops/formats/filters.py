"""Row filters. pyarrow evaluates them, and judges files by their keys and groups by statistics."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskops.arrow.names import no_such_column
from daskops.arrow.nesting import from_numbers
from daskops.arrow.unpack import numbers
from daskops.kernels.arrays import NDArray
from daskops.kernels.text import printable

# An expression does not list the columns that it names, but it says which one it cannot find.
_NOT_FOUND = re.compile(
    r"No match for (?:FieldRef.Nested\()?FieldRef.Name\((.*?)\) (?:in|Fie)", re.S
)


def _datasets() -> Any:
    import pyarrow.dataset  # which imports pandas, so it waits until there is a filter

    return pyarrow.dataset


def _guarantee(keys: Mapping[str, pa.Scalar]) -> pc.Expression:
    facts = [
        pc.field(name) == value if value.is_valid else pc.field(name).is_null()
        for name, value in keys.items()
    ]
    return reduce(and_, facts, pc.scalar(True))


@dataclass(frozen=True)
class Filter:
    expression: pc.Expression
    keys: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """The values of one file's partition keys."""

    @classmethod
    def of(cls, filters: Any) -> "Filter":
        try:
            return cls(pq.filters_to_expression(filters))
        except (TypeError, ValueError, LookupError) as error:
            raise ValueError(
                "filters must be a pyarrow.compute expression, or a list of tuples such as "
                f"[('run', '>=', 7)], not {filters!r} ({error})"
            ) from None

    def for_file(self, keys: Mapping[str, pa.Scalar]) -> "Filter":
        return replace(self, keys=keys)

    def _bind(self, find: Callable[[str], pa.Field], every: Sequence[str] | None) -> pa.Schema:
        """The fields that it names. `every` is what it means by a column's number."""
        if "FieldPath(" in str(self.expression):
            if every is None:
                raise pa.ArrowInvalid("it names a column by number")
            fields = {name: find(name) for name in every}
        else:
            fields = {}
        while True:
            schema = pa.schema(fields.values())
            try:
                _datasets().dataset([], schema=schema).scanner(filter=self.expression).to_table()
                return schema
            except pa.ArrowInvalid as error:
                absent = _NOT_FOUND.search(str(error))
                if absent is None or absent[1] in fields:
                    raise
                fields[absent[1]] = find(absent[1])

    def fields(self, names: Sequence[str], find: Callable[[str], pa.Field]) -> pa.Schema:
        """The columns that it needs among `names`. Raises if it does not fit them."""

        def known(name: str) -> pa.Field:
            if name not in names:
                raise ValueError(f"filters= cannot be applied: {no_such_column(name, names)}")
            return find(name)

        try:
            schema = self._bind(known, names)
            self.evaluate(schema, [pa.nulls(0, own.type) for own in schema], 0)
        except pa.ArrowException as error:
            reason = printable(str(error).splitlines()[0])
            kind = ValueError if isinstance(error, pa.ArrowInvalid) else TypeError
            raise kind(f"filters= does not fit the columns' types: {reason}") from None
        return schema

    def loose_schema(self, typed: Mapping[str, pa.Field]) -> pa.Schema | None:
        """Its columns, with those that are not given typed null; None if it needs their types."""
        try:
            return self._bind(lambda name: typed.get(name, pa.field(name, pa.null())), None)
        except pa.ArrowException:
            return None

    def files_that_may_pass(
        self, schema: pa.Schema, keys: Sequence[Mapping[str, pa.Scalar]]
    ) -> list[int]:
        """Judge files by their partition keys. None is opened."""
        datasets = _datasets()
        format, disk = datasets.IpcFileFormat(), pa.fs.LocalFileSystem()
        fragments = [
            format.make_fragment(str(i), disk, _guarantee(own)) for i, own in enumerate(keys)
        ]
        dataset = datasets.FileSystemDataset(fragments, schema, format)
        return sorted(int(fragment.path) for fragment in dataset.get_fragments(self.expression))

    def may_pass(self, only_footer: bytes, schema: pa.Schema, group_count: int) -> NDArray:
        """Whether the statistics of each row group of a Parquet file allow a row to pass."""
        keys = {name: value for name, value in self.keys.items() if name not in schema.names}
        schema = pa.schema([*schema, *((name, value.type) for name, value in keys.items())])
        fragment = (
            _datasets()
            .ParquetFileFormat()
            .make_fragment(pa.py_buffer(only_footer), partition_expression=_guarantee(keys))
        )
        try:
            passing = fragment.subset(self.expression, schema).row_groups
        except pa.ArrowException:  # it is judged by its rows, once all the files' types are known
            return np.ones(group_count, bool)
        return np.isin(np.arange(group_count), [group.id for group in passing])

    def evaluate(self, schema: pa.Schema, columns: Sequence[pa.Array], count: int) -> NDArray:
        """Whether each row passes. One that gives null does not."""
        table = pa.Table.from_arrays([*columns], schema=schema)
        if not columns:
            table = pa.table({"": from_numbers(np.zeros(count, bool))})
        result = _datasets().dataset(table).to_table({"passes": self.expression}, use_threads=False)
        if not pa.types.is_boolean(result[0].type) and not pa.types.is_null(result[0].type):
            raise TypeError(f"filters= must give bools, not {result[0].type}")
        return np.concatenate([np.empty(0, bool), *(numbers(own)[0] for own in result[0].chunks)])
