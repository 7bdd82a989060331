"""Know a stored column again when it comes back as the dask array that it was taken as.

NumPy has no time zones, decimals or null integers, so the array alone could not be written as the
column was.
"""

from typing import NamedTuple

import dask.array as da

from daskops.graph.cuts import Cuts
from daskops.ragged.rows import Rows
from daskops.ragged.stored import StoredColumn

_ATTRIBUTE = "_daskops_origin"


class _Origin(NamedTuple):
    name: str
    """The array's. Assigning to its entries changes that."""
    rows: Rows


def with_origin(array: da.Array, column: StoredColumn, cuts: Cuts) -> da.Array:
    rows = Rows(cuts=cuts, columns={"": column}, stored=column)
    setattr(array, _ATTRIBUTE, _Origin(array.name, rows))
    return array


def origin_of(array: da.Array) -> Rows | None:
    """A table whose `stored` column is the one that this very array was taken from, if any."""
    origin: _Origin | None = getattr(array, _ATTRIBUTE, None)
    return origin.rows if origin and origin.name == array.name else None
