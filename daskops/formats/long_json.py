"""Parse a line of JSON that is too long for pyarrow, which since version 27 stops at a megabyte.

Python takes the line apart. Its numbers stay as they are spelled and go to pyarrow in short lines,
so they are converted just as those of any other line are.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

LONGEST = 999_000
_VALUES_A_LINE = 1000


class _Number(str):
    __slots__ = ()


def loaded(line: bytes) -> Any:
    numbers: dict[str, Any] = dict.fromkeys(["parse_int", "parse_float", "parse_constant"], _Number)
    return json.loads(line.decode(), **numbers)


def _short_lists(scalars: list[Any]) -> Iterator[str]:
    for start in range(0, len(scalars), _VALUES_A_LINE):
        some = scalars[start : start + _VALUES_A_LINE]
        yield f"[{','.join(v if isinstance(v, _Number) else json.dumps(v) for v in some)}]"


def fragments(value: Any) -> Iterator[str]:
    """Short JSON texts that together show the same types."""
    if isinstance(value, dict):
        yield "{}"
        for name, member in value.items():
            yield from (f"{{{json.dumps(name)}:{text}}}" for text in fragments(member))
    elif isinstance(value, list):
        yield "[]"
        yield from _short_lists([item for item in value if isinstance(item, _Number)])
        others = (item for item in value if not isinstance(item, _Number))
        yield from dict.fromkeys(f"[{text}]" for item in others for text in fragments(item))
    else:
        yield '""' if type(value) is str else next(_short_lists([value]))[1:-1]


def as_array(
    values: list[Any],
    arrow_type: pa.DataType,
    parse: Callable[[bytes, pa.Schema], pa.Table],
    ignores_others: bool,
) -> pa.Array:
    """A column of what `loaded` gives. `parse` takes short lines."""

    def present(kind: type) -> list[Any]:
        if not all(value is None or type(value) is kind for value in values):
            raise ValueError("it has a value of another kind")
        return [value or kind() for value in values]

    if pa.types.is_struct(arrow_type):
        records, names = present(dict), {field.name for field in arrow_type}
        if not ignores_others and any(record.keys() - names for record in records):
            raise ValueError("it has a new field")
        members = [
            as_array([record.get(f.name) for record in records], f.type, parse, ignores_others)
            for f in arrow_type
        ]
        is_null = pa.array([value is None for value in values], pa.bool_())
        return pa.StructArray.from_arrays(members, fields=list(arrow_type), mask=is_null)
    if pa.types.is_list(arrow_type):
        lists = present(list)
        items = [item for own in lists for item in own]
        child = as_array(items, arrow_type.value_type, parse, ignores_others)
        offsets = pa.array(np.cumsum([0, *map(len, lists)]), pa.int32())
        is_null = pa.array([value is None for value in values], pa.bool_())
        return pa.ListArray.from_arrays(offsets, child, arrow_type, mask=is_null)
    if arrow_type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        present(str)
        return pa.array(values, arrow_type)
    lines = "".join(f'{{"v":{text}}}\n' for text in _short_lists(values))
    table = parse(lines.encode(), pa.schema({"v": pa.list_(arrow_type)}))
    return table["v"].combine_chunks().flatten()
