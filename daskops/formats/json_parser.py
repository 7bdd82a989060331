"""Parse whole lines of JSON with pyarrow, and say which line is wrong, and why.

pyarrow reads any series of JSON values, trusts that text is UTF-8, and seldom names a field. So its
result is checked against the lines, and a fault is looked into again with Python's own parser.
"""

import codecs
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from daskops.columns.arrow.nested_types import leaves_of
from daskops.formats import unusual_json

_ADVICE = "pass schema= with the fields that you want, and their types"
_ONE_A_LINE = "JSON Lines has one object on each line, and no array around them"
_DEEPEST = 64
# A sample is refused if its objects times its names come to this, and nearly all would be null.
_MOST_CELLS = 2**23
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_NAME = re.compile(rb"(%s)(\s*:)?" % _STRING.pattern)


class BadLine(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        """`line` counts from 0, among those that were parsed together."""
        super().__init__(line, problem)
        self.line, self.problem = line, problem


def _without_marks(text: bytes) -> bytes:
    """Files that were joined end to end have a byte-order mark at the start of each."""
    return text.replace(b"\n" + codecs.BOM_UTF8, b"\n").removeprefix(codecs.BOM_UTF8)


def _read_in_pyarrow(text: bytes, schema: pa.Schema | None, others: str) -> pa.Table:
    if not text:
        return (schema or pa.schema([])).empty_table()
    return pj.read_json(
        pa.BufferReader(text),
        pj.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
    )


def _read_in_python(text: bytes, schema: pa.Schema | None, others: str) -> pa.Table:
    """Without a schema, the table has the lines' types, and not their rows."""
    lines = list(filter(bytes.strip, text.split(b"\n")))
    if any(map(_is_too_deep, lines)):
        raise ValueError("it is too deep")
    values, parse = list(map(unusual_json.loaded, lines)), partial(_read_in_pyarrow, others=others)
    if schema is None:
        parts = dict.fromkeys(part for value in values for part in unusual_json.fragments(value))
        return parse("\n".join(parts).encode(), None)
    rows = unusual_json.as_array(values, pa.struct(schema), parse, others == "ignore")
    return pa.Table.from_struct_array(rows)


def _read(text: bytes, schema: pa.Schema | None, others: str) -> pa.Table:
    """Raises unless each line that is not blank has become one row."""
    data = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1) if text else data
    count = int(np.count_nonzero(data[starts] == ord("{")))
    if count < len(starts):
        text = _without_marks(text)
        firsts = [line.lstrip(b" \t\r")[:1] for line in text.split(b"\n")]
        if set(firsts) - {b"", b"{"}:
            raise ValueError("it is not an object")
        count = firsts.count(b"{")
    if not count:
        return (schema or pa.schema([])).empty_table()
    if np.diff(starts, append=len(data)).max() > unusual_json.LONGEST:
        return _read_in_python(text, schema, others)
    try:
        table = _read_in_pyarrow(text, schema, others)
    except pa.ArrowInvalid:
        if not unusual_json.SIGNS.search(text):
            raise
        return _read_in_python(text, schema, others)
    if table.num_columns and table.num_rows != count:
        raise ValueError("it is not one object")
    table.validate(full=True)
    return table


def _fails(text: bytes, schema: pa.Schema | None, others: str) -> str | None:
    try:
        _read(text, schema, others)
    except ValueError as error:
        return re.sub(r"^JSON parse error: | in row \d+$", "", str(error))
    return None


def _is_too_deep(line: bytes) -> bool:
    if line.count(b"[") + line.count(b"{") <= _DEEPEST:
        return False
    data = np.frombuffer(_STRING.sub(b"", line), np.uint8) | 0x20  # brackets become braces
    is_opening = data[(data == ord("{")) | (data == ord("}"))] == ord("{")
    return bool(np.cumsum(np.where(is_opening, 1, -1)).max(initial=0) > _DEEPEST)


def _new_fields(value: Any, arrow_type: pa.DataType, path: str = "") -> Iterator[str]:
    if isinstance(value, dict) and pa.types.is_struct(arrow_type):
        for name, member in value.items():
            if arrow_type.get_field_index(name) < 0:
                yield path + name
            else:
                yield from _new_fields(member, arrow_type.field(name).type, f"{path}{name}.")
    elif isinstance(value, list) and pa.types.is_list(arrow_type):
        for item in value:
            yield from _new_fields(item, arrow_type.value_type, path)


def _problem_in(line: bytes, schema: pa.Schema | None, others: str, reason: str) -> str:
    if _is_too_deep(line):
        return f"it is nested more than {_DEEPEST} levels deep"
    try:
        value = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return "it is not UTF-8 text"
    except ValueError as error:
        return f"it is not one whole JSON object ({getattr(error, 'msg', error)}); {_ONE_A_LINE}"
    if not isinstance(value, dict):
        return f"it is not a JSON object; {_ONE_A_LINE}"
    for field in schema or ():
        if misfit := _fails(line, pa.schema([field]), "ignore"):
            return f"the field {field.name!r} is not read as {field.type} ({misfit}); {_ADVICE}"
    for name in _new_fields(value, pa.struct(schema)) if schema and others == "error" else ():
        return f"it has the field {name!r}, which the first rows lack; {_ADVICE}"
    return reason if schema else f"{reason}; {_ADVICE}"


def _parsed(text: bytes, schema: pa.Schema | None, others: str) -> pa.Table:
    try:
        return _read(text, schema, others)
    except ValueError:
        lines = text.split(b"\n")

    def fault_up_to(line: int) -> str | None:
        return _fails(b"\n".join(lines[: line + 1]), schema, others)

    first = bisect_left(range(len(lines)), True, key=lambda line: bool(fault_up_to(line)))
    raise BadLine(first, _problem_in(lines[first], schema, others, fault_up_to(first) or ""))


class Parser(NamedTuple):
    schema: pa.Schema
    ignores_others: bool
    """Whether a field that the schema lacks is passed over. If not, it is an error."""

    def __call__(self, text: bytes) -> pa.Table:
        return _parsed(text, self.schema, "ignore" if self.ignores_others else "error")


def _with_leaves(arrow_type: pa.DataType, new: Callable[[], pa.DataType]) -> pa.DataType:
    """With each type at the bottom replaced, in order."""
    if pa.types.is_struct(arrow_type) and arrow_type.num_fields:
        return pa.struct([f.with_type(_with_leaves(f.type, new)) for f in arrow_type])
    return pa.list_(_with_leaves(arrow_type.value_type, new)) if arrow_type.num_fields else new()


def inferred_schema(text: bytes) -> pa.Schema:
    """pyarrow's guess, except that text stays text, and integers up to 2**64 stay exact."""
    for number, line in enumerate(text.split(b"\n")):
        if _is_too_deep(line):  # pyarrow would run out of stack
            raise BadLine(number, _problem_in(line, None, "infer", ""))
    names = [name for name, colon in _NAME.findall(text) if colon]
    if (distinct := len(set(names))) * text.count(b"{") > max(_MOST_CELLS, 100 * len(names)):
        raise BadLine(0, f"the first rows have {distinct:,} different fields; {_ADVICE}")
    table = _parsed(text, None, "infer")
    if not table.num_columns:
        return table.schema
    leaves = [leaf for column in table.columns for leaf in leaves_of(column.combine_chunks())]
    types = [pa.string() if pa.types.is_timestamp(leaf.type) else leaf.type for leaf in leaves]

    def schema_of(types: list[pa.DataType]) -> pa.Schema:
        return pa.schema(_with_leaves(pa.struct(table.schema), iter(types).__next__))

    for index, leaf in enumerate(leaves):
        if leaf.type == pa.float64() and (leaf.to_numpy(zero_copy_only=False) >= 2.0**63).any():
            unsigned = [*types[:index], pa.uint64(), *types[index + 1 :]]
            types = types if _fails(text, schema_of(unsigned), "ignore") else unsigned
    return schema_of(types)


def _declared_type(declared: Any) -> pa.DataType:
    if isinstance(declared, dict):
        return pa.struct({name: _declared_type(member) for name, member in declared.items()})
    if isinstance(declared, list) and len(declared) == 1:
        return pa.list_(_declared_type(declared[0]))
    return pa.field("", declared).type


def declared_schema(declared: Any) -> pa.Schema:
    """A user's, checked. In a mapping, ``[type]`` stands for a list, and a dict for a struct."""
    schema = pa.schema(_declared_type(declared) if isinstance(declared, dict) else declared)
    if not schema or len(set(schema.names)) < len(schema):
        raise ValueError("schema= needs at least one column, and no name twice")
    for field in schema:
        try:
            _fails(b"{}", pa.schema([field]), "ignore")
        except pa.ArrowNotImplementedError:
            raise TypeError(
                f"JSON is not read as {field.type}, the type of {field.name!r}"
            ) from None
    return schema
