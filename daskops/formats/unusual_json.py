"""Parse the lines of JSON that pyarrow, since version 27, refuses.

Those are longer than a megabyte, or have NaN, an infinity, an integer beyond 64 bits, or half a
surrogate pair. Python takes them apart. Ordinary numbers stay as they are spelled and go to pyarrow
in short lines, so they are converted just as those of any other line are.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

LONGEST = 999_000
SIGNS = re.compile(rb"NaN|Infinity|\d{19}|\\u[dD][89a-fA-F]")
_VALUES_A_LINE = 1000


class _Number(str):
    __slots__ = ()


def _integer(text: str) -> _Number | float:
    return _Number(text) if len(text) < 19 or -(2**63) <= int(text) < 2**64 else float(text)


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("it has a field twice")
    return record


def loaded(line: bytes) -> Any:
    """Only the unusual numbers become floats."""
    return json.loads(
        line.decode(), parse_int=_integer, parse_float=_Number, object_pairs_hook=_record
    )


def _spelled(scalar: Any) -> str:
    """An unusual number is spelled as some float, for its type."""
    if isinstance(scalar, float):
        return "0.5"
    return scalar if isinstance(scalar, _Number) else json.dumps(scalar)


def _short_lists(scalars: list[Any]) -> Iterator[str]:
    for start in range(0, len(scalars), _VALUES_A_LINE):
        some = scalars[start : start + _VALUES_A_LINE]
        yield f"[{','.join(map(_spelled, some))}]"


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
        yield '""' if type(value) is str else _spelled(value)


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
        try:
            return pa.array(values, arrow_type)
        except UnicodeEncodeError:
            raise ValueError("it has half a surrogate pair, which is no character") from None
    if not pa.types.is_floating(arrow_type) and any(isinstance(v, float) for v in values):
        raise ValueError("NaN, infinities and integers beyond 64 bits are read only as floats")
    lines = "".join(f'{{"v":{text}}}\n' for text in _short_lists(values))
    table = parse(lines.encode(), pa.schema({"v": pa.list_(arrow_type)}))
    array = table["v"].combine_chunks().flatten()
    if not pa.types.is_floating(arrow_type):
        return array
    unusual = pa.array([v if isinstance(v, float) else None for v in values], arrow_type)
    return pc.coalesce(unusual, array)
