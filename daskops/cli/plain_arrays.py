"""Files that hold one plain array: .npy, SigMF, audio and raw values."""

import argparse
import math
from typing import TYPE_CHECKING, Any

import daskops as do
from daskops.cli import reader_flags
from daskops.utils import aligned

if TYPE_CHECKING:  # it takes a second to import, which --help should not wait for
    import dask.array as da

# A cell has no room for more than so many values along an axis.
_MOST_VALUES_SHOWN = 30


def read(arguments: argparse.Namespace) -> "da.Array":
    return do.read_array(reader_flags.path_of(arguments), **reader_flags.array_options(arguments))


def describe(array: "da.Array") -> dict[str, Any]:
    return {
        "dtype": str(array.dtype),
        "shape": array.shape,
        "values": math.prod(array.shape),
        "bytes": math.prod(array.shape) * array.dtype.itemsize,
    }


def as_text(array: "da.Array") -> list[str]:
    facts = describe(array)
    cells = [facts["dtype"], str(facts["shape"]), f"{facts['values']:,}", f"{facts['bytes']:,}"]
    return aligned([list(facts), cells], right=(2, 3))


def _in_python(value: Any) -> Any:
    """As ``tolist``, but records keep their names, and times their units."""
    if value.ndim:
        return [_in_python(item) for item in value]
    if value.dtype.names:
        return {name: _in_python(value[name]) for name in value.dtype.names}
    return value if value.dtype.kind in "mM" else value.item()


def _with_rows(array: "da.Array") -> "da.Array":
    """An array with no axis counts as one row."""
    return array if array.ndim else array[None]


def first_rows(array: "da.Array", count: int) -> list[Any]:
    return _in_python(_with_rows(array)[:count].compute())


def first_rows_as_table(array: "da.Array", count: int) -> "do.Table":
    """Without the values that no line has room for, since one row may be larger than memory."""
    rows = _with_rows(array)
    inner = [slice(_MOST_VALUES_SHOWN)] * (rows.ndim - 1)
    return do.table({"value": rows[(slice(count), *inner)]})
