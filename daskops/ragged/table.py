"""The public face of a table: each method checks its arguments and makes one call."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops import settings
from daskops.ragged import build, collecting, indexing, list_columns, parts
from daskops.ragged.lazy import LazyRows, unwrapped
from daskops.ragged.origins import with_origin
from daskops.ragged.rows import ListRows, Rows, fields_of, find_column, lists_of
from daskops.ragged.shapes import at_least
from daskops.ragged.stored import StoredColumn
from daskops.ragged.tensor_list import TensorList


class Table(LazyRows[Rows]):
    """An immutable, lazy set of named columns, all cut into blocks at the same rows.

    Make one with `table` or `read_table`. ``t[name]`` is a `TensorList` for lists of numbers, a
    `Table` for structs and lists of them, and otherwise a dask array. ``t[[names]]`` chooses
    columns; a mask, a slice or positions choose rows; and a list of bools, or ``t[:, a:b]``,
    chooses values in every list column.

    Examples
    --------
    >>> jets = do.table({"pt": [[50.0, 20.0], [70.0]], "eta": [[0.5, 1.0], [2.0]], "run": [7, 8]})
    >>> jets[jets["pt"] > 40].compute().to_pydict()
    {'pt': [[50.0], [70.0]], 'eta': [[0.5], [2.0]], 'run': [7, 8]}
    >>> jets[jets["run"] > 7]["eta"].to_list()
    [array([2.])]
    """

    _made_by = "daskops.table()"

    @property
    def schema(self) -> pa.Schema:
        """The Arrow types with which it is computed or written."""
        return collecting.schema_of(self._rows)

    @property
    def lengths(self) -> da.Array:
        """The lengths that its list columns share. It is a ValueError if they differ."""
        outline = list_columns.shared_outline(self._rows.columns, "lengths")
        return parts.lengths_of(outline, self._rows.cuts)

    def column(self, name: str, *, fill_value: Any = None) -> da.Array:
        """Any column as a dask array, with `fill_value` for a null, as `TensorList.column`."""
        return parts.as_array(find_column(self._rows, name), self._rows.cuts, name, fill_value)

    def drop(self, *names: str) -> "Table":
        """Without these columns."""
        self._require(names)
        dropped = set(names)
        return self._only([name for name in self._rows.columns if name not in dropped])

    def rename(self, mapping: Mapping[str, str]) -> "Table":
        """With some columns under other names, given by their old ones."""
        self._require(mapping)
        names = [mapping.get(name, name) for name in self._rows.columns]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"a column's name must be a string, unlike one in {mapping!r}")
        _require_distinct(names)
        return Table(self._rows.with_columns(dict(zip(names, self._rows.columns.values()))))

    def take_along_axis(self, indices: Any, empty: Any = None) -> "Table":
        """`TensorList.take_along_axis` on every list column. Their lengths must be equal."""
        return Table(indexing.take_in_table(self._rows, unwrapped(indices), empty))

    def persist(self) -> "Table":
        """Compute the blocks and keep them in memory, the cluster's if there is one."""
        if self._rows.stored is None:
            return super().persist()
        # The structs are held whole, since their fields do not show which of them are null.
        whole = Table(self._rows.with_columns({"": self._rows.stored})).persist()
        return Table(unwrapped(whole[""]))

    def head(self, n: int = 5) -> pa.Table:
        """Compute the first rows, from as few blocks as hold them."""
        return collecting.to_arrow(self._rows, at_least(n, 0, "n"))

    def compute(self) -> pa.Table:
        """Compute every row."""
        return collecting.to_arrow(self._rows)

    def _as_column(self, value: Any) -> Any:
        return as_column(value)

    def _require(self, names: Any) -> None:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a string, not {name!r}")
            if name not in self._rows.columns:
                find_column(self._rows, name)
                raise ValueError(f"{name!r} is a field inside a column, and not a column itself")

    def _only(self, names: list[str]) -> "Table":
        _require_distinct(names)
        return Table(self._rows.with_columns({n: find_column(self._rows, n) for n in names}))

    def _take_column(self, name: str) -> "TensorList | Table | da.Array":
        column = find_column(self._rows, name)
        cuts = self._rows.cuts
        if (fields := fields_of(column)) is not None:
            stored = column if isinstance(column, StoredColumn) else None
            return Table(Rows(cuts=cuts, columns=fields, stored=stored))
        if (lists := lists_of(column, counted=True)) is not None:
            return TensorList(ListRows(cuts=cuts, columns={}, front=lists, name=name))
        array = parts.as_array(column, cuts, name)
        return with_origin(array, column, cuts) if isinstance(column, StoredColumn) else array

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._take_column(key)
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return self._only(key)
        return Table(indexing.table_item(self._rows, unwrapped(key)))

    def __contains__(self, name: object) -> bool:
        return name in self._rows.columns

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return collecting.arrow_reader(self._rows).__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("a Table is lazy and has many columns; take one, or use table.compute()")

    def __bool__(self) -> NoReturn:
        raise TypeError("a Table has no truth value; use len(table)")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Table is lazy; iterate over table.columns or daskops.batches(table, n)")

    def _ipython_key_completions_(self) -> tuple[str, ...]:
        return self.columns


def as_column(value: Any) -> Any:
    """Python's lists of lists make a list column, even if they happen to be equally long."""
    if isinstance(value, list) and any(isinstance(row, list) for row in value):
        with suppress(pa.ArrowException, OverflowError):  # complex numbers, for one
            return pa.array(value)
        return build.from_elements(value, None, None, 1, settings.blocksize())
    if isinstance(value, list) and any(isinstance(row, np.ndarray) for row in value):
        return build.from_elements(value, None, None, 1, settings.blocksize())
    return unwrapped(value)


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns would be named {twice!r}")


def wrapped(result: Any) -> Any:
    """A state as a list or a table; anything else as it is."""
    if isinstance(result, Rows):
        return TensorList(result) if isinstance(result, ListRows) else Table(result)
    return result


def rows_or_table(value: Any, function: str) -> Rows:
    if not isinstance(value, LazyRows):
        raise TypeError(
            f"{function} takes a TensorList or a Table, not {type(value).__name__}; "
            "make one with tensor_list(), table() or a reader"
        )
    return unwrapped(value)
