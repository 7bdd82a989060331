"""Row filters. pyarrow evaluates them, and judges files by their keys and groups by statistics."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import and_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskops.arrow.names import dotted_names, no_such_column
from daskops.arrow.nesting import from_numbers
from daskops.arrow.unpack import numbers
from daskops.kernels.arrays import NDArray
from daskops.kernels.text import printable

# An expression does not list the columns that it names, but it says which one it cannot find.
_NOT_FOUND = re.compile(
    r"No match for (?:FieldRef.Nested\(FieldRef.Name\((.*?)\)\)|FieldRef.Name\((.*?)\)) in", re.S
)
_NEXT_NAME = ") FieldRef.Name("

# To judge a file by its path, the other columns need types that the filter's functions accept.
_LIKELY_TYPES = (
    pa.null(),
    pa.int64(),
    pa.string(),
    pa.bool_(),
    pa.timestamp("us"),
    pa.timestamp("us", "UTC"),
    pa.list_(pa.int64()),
    pa.list_(pa.string()),
    pa.decimal128(20, 5),
    pa.duration("us"),
    pa.time64("us"),
    pa.binary(),
)
_MOST_WRONG_GUESSES = 500

FieldPath = tuple[str, ...]


def _datasets() -> Any:
    import pyarrow.dataset  # which imports pandas, so it waits until there is a filter

    return pyarrow.dataset


def _guarantee(keys: Mapping[str, pa.Scalar]) -> pc.Expression:
    facts = [
        pc.field(name) == value if value.is_valid else pc.field(name).is_null()
        for name, value in keys.items()
    ]
    return reduce(and_, facts, pc.scalar(True))


def _nested_fields(types: Mapping[FieldPath, pa.DataType]) -> list[pa.Field]:
    """The fields that have these types at these paths."""
    fields = []
    for name in dict.fromkeys(path[0] for path in types):
        below = {path[1:]: own for path, own in types.items() if path[0] == name and path[1:]}
        fields.append(pa.field(name, pa.struct(_nested_fields(below)) if below else types[name,]))
    return fields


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

    @cached_property
    def _has_numbered_columns(self) -> bool:
        return "FieldPath(" in str(self.expression)

    def _absent_from(self, schema: pa.Schema) -> FieldPath | None:
        """The first field that it names and the schema lacks. Raises if a type does not fit."""
        try:
            _datasets().dataset([], schema=schema).scanner(filter=self.expression)
        except pa.ArrowInvalid as error:
            if (absent := _NOT_FOUND.search(str(error))) is None:
                raise
            return (absent[2],) if absent[1] is None else tuple(absent[1].split(_NEXT_NAME))
        return None

    def _bind(self, find: Callable[[str], pa.Field], every: Sequence[str]) -> pa.Schema:
        """The fields that it names. `every` is what it means by a column's number."""
        fields = {name: find(name) for name in every} if self._has_numbered_columns else {}
        while path := self._absent_from(schema := pa.schema(fields.values())):
            if path[0] in fields:
                advice = no_such_column(".".join(path), dotted_names([fields[path[0]]]))
                raise ValueError(f"filters= cannot be applied: {advice}")
            fields[path[0]] = find(path[0])
        return schema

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
        """Its columns, with any types that fit for those not given; None if none are found."""
        if self._has_numbered_columns:
            return None
        waiting: list[dict[FieldPath, pa.DataType]] = [{}]
        wrong_guesses = 0
        while waiting and wrong_guesses < _MOST_WRONG_GUESSES:
            types = waiting.pop()
            schema = pa.schema(_nested_fields(types))
            try:
                path = self._absent_from(schema)
            except pa.ArrowException:
                wrong_guesses += 1
                continue
            if path is None:
                return schema
            if path not in types:
                known = typed.get(path[0]) if len(path) == 1 else None
                likely = reversed(_LIKELY_TYPES) if known is None else [known.type]
                waiting += [types | {path: own} for own in likely]
        return None

    def files_that_may_pass(
        self, schema: pa.Schema, keys: Sequence[Mapping[str, pa.Scalar]]
    ) -> list[int]:
        """Judge files by their partition keys. None is opened."""
        datasets = _datasets()
        format = datasets.IpcFileFormat()
        disk = pa.fs.LocalFileSystem()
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
