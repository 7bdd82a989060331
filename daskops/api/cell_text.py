"""One entry of a column as a short line of text. Only as much is looked at as there is room for.

The text should keep within `max_width`. Numbers and times are never cut, and a list always shows
its first item, so it may be a little wider.
"""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.columns.tree import Column, Leaf, List
from daskops.kernels.ndarrays import NDArray
from daskops.utils import printable, width_of

# Gives an entry's text, for some width.
Cell = Callable[[int], str]

_NULL, _MORE = "null", "..."
_FEWEST_CHARACTERS, _LONGEST_FIELD_NAME = 6, 24
_MOST_BYTES_A_CHARACTER = 4


def listed(cells: Iterator[Cell], count: int, max_width: int) -> str:
    """As many of `count` entries as fit, with commas between them."""
    texts: list[str] = []
    for index, cell in enumerate(cells):
        own_max_width = max_width if index == count - 1 else max_width - len(f", {_MORE}")
        text = cell(own_max_width)
        if texts and width_of(text) > own_max_width:
            break
        texts.append(text)
        max_width -= width_of(text) + len(", ")
    return ", ".join(texts if len(texts) == count else [*texts, _MORE])


def _list(item: Callable[[int, int], str], count: int, max_width: int, brackets: str = "[]") -> str:
    cells = (partial(item, index) for index in range(count))
    return brackets[0] + listed(cells, count, max_width - len(brackets)) + brackets[1]


def _record(names: Sequence[str], member: Callable[[int, int], str], max_width: int) -> str:
    def named(index: int, max_width: int) -> str:
        name = names[index]
        is_long = len(name) > _LONGEST_FIELD_NAME
        label = printable(name[:_LONGEST_FIELD_NAME]) + (f"{_MORE}: " if is_long else ": ")
        return label + member(index, max_width - width_of(label))

    return _list(named, len(names), max_width, "{}")


def _quoted(text: str | bytes, max_width: int) -> str:
    """Python's spelling, which escapes whatever could steer a terminal."""
    kept = text[: max(max_width, _FEWEST_CHARACTERS + len(_MORE)) + 1]
    is_short = len(text) <= _FEWEST_CHARACTERS + len(_MORE)
    if len(kept) == len(text) and (is_short or width_of(repr(kept)) <= max_width):
        return repr(kept)
    while len(kept) > _FEWEST_CHARACTERS and width_of(repr(kept)) + len(_MORE) > max_width:
        kept = kept[:-1]
    spelled = repr(kept)
    return spelled[:-1] + _MORE + spelled[-1]


def _number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | complex | np.inexact) else str(value)


def _numpy_entry(value: Any, marks: NDArray | None, max_width: int) -> str:
    """`marks` is the entry's line of a `Leaf`'s null marks."""
    if value is None or (marks is not None and marks[0]):
        return _NULL
    if isinstance(value, np.ndarray) and value.ndim:

        def item(index: int, max_width: int) -> str:
            lines = None if marks is None else marks[1:].reshape(len(value), -1)
            return _numpy_entry(value[index], None if lines is None else lines[index], max_width)

        return _list(item, len(value), max_width)
    if marks is not None and marks.any():  # half of a complex number
        parts = [None if gone else part for part, gone in zip((value.real, value.imag), marks[1:])]
        return _record(("real", "imag"), lambda i, r: _numpy_entry(parts[i], None, r), max_width)
    if isinstance(value, np.void) and value.dtype.names:
        return _record(value.dtype.names, lambda i, r: _numpy_entry(value[i], None, r), max_width)
    if isinstance(value, np.datetime64 | np.timedelta64):  # `item` would drop their units
        return str(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bytes):
        return _quoted(value, max_width)
    if isinstance(value, int | float | complex | np.inexact):
        return _number(value)
    return printable(reprlib.repr(value))


def _extension_entry(scalar: pa.ExtensionScalar, max_width: int) -> str:
    if isinstance(scalar.type, pa.FixedShapeTensorType):
        items = scalar.value.values
        is_numbers = pa.types.is_integer(items.type) or pa.types.is_floating(items.type)
        if is_numbers and not items.null_count:
            return _numpy_entry(scalar.to_numpy(), None, max_width)
    if scalar.type.extension_name == "arrow.uuid":
        return str(scalar.as_py())
    return _arrow_entry(scalar.value, max_width)


def _map_entry(pairs: pa.StructArray, max_width: int) -> str:
    def pair(index: int, max_width: int) -> str:
        label = _arrow_entry(pairs[index][0], max_width // 2) + ": "
        return label + _arrow_entry(pairs[index][1], max_width - width_of(label))

    return _list(pair, len(pairs), max_width, "{}")


def _arrow_entry(scalar: pa.Scalar | None, max_width: int) -> str:
    if scalar is None or not scalar.is_valid:
        return _NULL
    if isinstance(scalar, pa.ExtensionScalar):
        return _extension_entry(scalar, max_width)
    if isinstance(scalar, pa.DictionaryScalar | pa.UnionScalar | pa.RunEndEncodedScalar):
        return _arrow_entry(scalar.value, max_width)
    if isinstance(scalar, pa.MapScalar):
        return _map_entry(scalar.values, max_width)
    if isinstance(scalar, pa.ListScalar):
        items = scalar.values
        return _list(lambda i, r: _arrow_entry(items[i], r), len(items), max_width)
    if isinstance(scalar, pa.StructScalar):
        names = scalar.type.names
        if names == ["real", "imag"]:
            real, imag = (scalar[i] for i in range(2))
            if all(part.is_valid and pa.types.is_floating(part.type) for part in (real, imag)):
                return _number(complex(real.as_py(), imag.as_py()))
        return _record(names, lambda i, r: _arrow_entry(scalar[i], r), max_width)
    if isinstance(scalar, pa.BinaryScalar):
        enough = (max(max_width, 0) + 2 * _FEWEST_CHARACTERS) * _MOST_BYTES_A_CHARACTER
        start = bytes(memoryview(scalar.as_buffer())[:enough])
        is_text = isinstance(scalar, pa.StringScalar)
        return _quoted(start.decode(errors="replace") if is_text else start, max_width)
    try:
        return printable(_number(scalar.as_py()))
    except (ValueError, OverflowError):  # a time that Python's own types cannot hold
        return printable(f"{scalar.value} as {scalar.type}")


def _entry(column: Column, index: int, max_width: int) -> str:
    if isinstance(column, Leaf):
        if isinstance(column.values, pa.Array):
            return _arrow_entry(column.values[index], max_width)
        marks = None if column.is_null is None else np.atleast_1d(column.is_null[index])
        return _numpy_entry(column.values[index], marks, max_width)
    if column.is_null is not None and column.is_null[index]:
        return _NULL
    if isinstance(column, List):
        child, start = column.child, int(column.lengths[:index].sum())
        return _list(
            lambda i, r: _entry(child, start + i, r), int(column.lengths[index]), max_width
        )
    fields = list(column.fields.values())
    return _record(list(column.fields), lambda i, r: _entry(fields[i], index, r), max_width)


def cells_of(blocks: Sequence[Column]) -> list[Cell]:
    """One for each row of some blocks."""
    return [partial(_entry, block, row) for block in blocks for row in range(len(block))]


def cells_of_elements(elements: Sequence[Any]) -> list[Cell]:
    """One for each NumPy array or scalar, or None."""
    return [partial(_numpy_entry, element, None) for element in elements]
