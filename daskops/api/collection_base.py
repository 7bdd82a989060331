"""What a `Table` and a `TensorList` have in common."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TextIO

import dask.array as da
from dask.highlevelgraph import HighLevelGraph

from daskops import settings
from daskops.api import first_rows, reprs
from daskops.api.arguments import at_least, positive_length
from daskops.columns.dotted_paths import unused_name
from daskops.compute.random_generators import Seed
from daskops.graph.cluster import check_environment
from daskops.graph.computation import rebuilt
from daskops.graph.entries import Entries
from daskops.graph.layers import graph_of, pinned
from daskops.graph.streams import Stream
from daskops.plan import block_sizes, column_assembly, row_export
from daskops.plan.frame import Frame
from daskops.plan.pickle_order import nodes_behind
from daskops.relational import duplicates, permutations, row_windows
from daskops.relational.sorts_and_groups import Sort

# The public classes, by the name of what they wrap. Their modules import this one.
PUBLIC_CLASSES: dict[str, Callable[[Any], Any]] = {}
_ORDERS = {"ascending": False, "descending": True}


def _is_name_and_order(key: object) -> bool:
    return isinstance(key, tuple | list) and [type(part) for part in key] == [str, str]


class LazyFrame:
    _made_by: str

    def __init_subclass__(cls, holds: str | None = None) -> None:
        if holds is not None:
            PUBLIC_CLASSES[holds] = cls

    def __init__(self, rows: Frame | Sort) -> None:
        if not isinstance(rows, Frame | Sort):
            raise TypeError(f"make a {type(self).__name__} with {self._made_by} or a reader")
        check_environment()
        self._rows = rows

    @property
    def _frame(self) -> Frame:
        if isinstance(rows := self._rows, Sort):
            rows = self._rows = rows.whole()
        return rows

    @property
    def _in_any_order(self) -> Frame:
        return rows.rows if isinstance(rows := self._rows, Sort) else rows

    def _start(self, count: int) -> tuple[Frame, int]:
        """A frame that begins with the first rows, and their number, once that is checked."""
        count, rows = at_least(count, 0, "n"), self._rows
        return rows.start(count) if isinstance(rows, Sort) else rows, count

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns; for a list, of the kept ones."""
        return tuple(self._in_any_order.kept)

    def with_columns(self, /, **arrays: Any) -> Self:
        """Add columns, or replace those of the same names.

        Parameters
        ----------
        **arrays
            The new columns by name. Each is a list, a table, an array with one entry a row, or a
            constant.

        Notes
        -----
        A table becomes a list of structs if all its columns are lists, and otherwise a struct. A
        dask array of times takes the zone of the column that it replaces, and times keep their zone
        when you add a duration to them.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.with_columns(n=t["x"].lengths)[["id", "n"]].compute().to_pydict()
        {'id': [2, 1], 'n': [2, 1]}
        """
        columns = {name: self._column_value(name, value) for name, value in arrays.items()}
        return type(self)(column_assembly.with_columns(self._frame, columns))

    def _column_value(self, name: str, value: Any) -> Any:
        return column_assembly.constant_or(as_column_value(value))

    def windows(self, size: int, step: int | None = None) -> Self:
        """Cut each row into windows, which become rows of their own.

        The windows of a row stop with the first that reaches its end, and an empty row gives none.
        A table's lists, which must have equal lengths, are cut alike. Other columns, and a
        list's kept ones, are repeated whole. Lengths are computed now.

        Parameters
        ----------
        size
            The most values in a window. A row's last one may be shorter.
        step
            How far each window starts after the one before; by default `size`.

        Examples
        --------
        >>> do.tensor_list([[1, 2, 3, 4], [5]]).windows(3, 2).to_list()
        [array([1, 2, 3]), array([3, 4]), array([5])]
        """
        size = positive_length(size, "size")
        step = size if step is None else positive_length(step, "step")
        return type(self)(row_windows.windows(self._frame, size, step))

    def shuffle(self, seed: Seed) -> Self:
        """All rows in a uniformly random order, which depends on the seed and their number alone.

        Every column is moved, so choose columns first. Unknown sizes are computed now.

        Parameters
        ----------
        seed
            An integer from 0 up, or a list of them. None gives a new order at each call.

        Examples
        --------
        >>> ids = do.table({"id": [1, 2, 3]}).shuffle(0)["id"].compute()
        >>> sorted(ids.tolist())
        [1, 2, 3]
        """
        return type(self)(permutations.shuffle(self._frame, seed))

    def sort_by(self, key: Any, descending: bool | Sequence[bool] = False) -> Self:
        """Sort the rows. Those with equal keys keep their order.

        Null and NaN come last in either direction. `head` and `show` of the result take one pass,
        and move no rows. Any other use first computes the keys, to cut the blocks.

        Parameters
        ----------
        key
            A column's name, a list of names, or an array of one key a row. Or pairs, as pyarrow
            takes: ``[("run", "descending")]``.
        descending
            One flag for all the keys, or one for each.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.sort_by("id").compute().to_pydict()
        {'id': [1, 2], 'x': [[2.5], [0.5, 1.5]]}
        """
        names = [key] if isinstance(key, str) else key
        if isinstance(names, list) and any(map(_is_name_and_order, names)):
            if descending is not False:
                raise TypeError("give each key's order in its pair, or in descending=, not both")
            pairs = [(name, "ascending") if isinstance(name, str) else name for name in names]
            if not all(_is_name_and_order(pair) and pair[1] in _ORDERS for pair in pairs):
                raise ValueError(f"a key's order is 'ascending' or 'descending', unlike in {key}")
            names, descending = [name for name, _ in pairs], [_ORDERS[way] for _, way in pairs]
        if isinstance(names, list | tuple) and names and isinstance(names[0], str):
            columns = {name: self._frame.find(name) for name in names}
            return type(self)(Sort(self._frame, columns, descending))
        name = unused_name("sort key", self._frame.columns)
        rows = column_assembly.with_columns(self._frame, {name: as_column_value(key)})
        others = rows.with_kept({kept: rows.columns[kept] for kept in self.columns})
        return type(self)(Sort(others, {name: rows.columns[name]}, descending))

    def drop_duplicates(self, columns: Iterable[str] | str | None = None) -> Self:
        """The first of each set of equal rows, in their order. Which those are is computed now.

        NaN equals NaN, and null equals null.

        Parameters
        ----------
        columns
            What to compare: by default all of a table's columns, or a list's values. Among a list's
            kept columns, its own name stands for its values.

        Examples
        --------
        >>> do.tensor_list([[1, 2], [3], [1, 2]]).drop_duplicates().to_list()
        [array([1, 2]), array([3])]
        """
        rows = self._frame
        if columns is None:
            compared = [rows.lists] if rows.is_list else list(rows.columns.values())
        else:
            names = [columns] if isinstance(columns, str) else columns
            compared = list(map(replace(rows, list_name=None).find, names))
        return type(self)(duplicates.drop_duplicates(rows, compared))

    def rechunk(self, blocksize: int | str = "auto") -> Self:
        """Cut into blocks of about `blocksize`. Rows are weighed now, if they must be.

        Parameters
        ----------
        blocksize
            The size to aim for in a block, in bytes or like ``"32MiB"``.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.rechunk("1MiB").lengths.npartitions
        1
        """
        return type(self)(block_sizes.rechunk(self._frame, settings.blocksize(blocksize)))

    def persist(self) -> Self:
        """Compute the blocks and keep them in memory, the cluster's if there is one.

        Examples
        --------
        >>> doubled = (do.tensor_list([[3, 1], [2]]) * 2).persist()
        >>> doubled.to_list()
        [array([6, 2]), array([4])]
        """
        return type(self)(block_sizes.persist(self._frame))

    def compute_chunk_sizes(self) -> Self:
        """The same with its sizes known. Unlike Dask's method, it leaves this one as it is.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> long = rows[rows.lengths > 1].compute_chunk_sizes()
        >>> len(long)  # computes nothing more
        1
        """
        return type(self)(block_sizes.compute_chunk_sizes(self._frame))

    def show(self, n: int = 5, *, vertical: bool | None = None, file: TextIO | None = None) -> None:
        """Print the first rows, from as few blocks as hold them, with long entries cut short.

        Parameters
        ----------
        n
            How many rows.
        vertical
            Give each column a line. By default that is so for a table too wide for the terminal.
        file
            As for ``print``.

        Examples
        --------
        >>> do.table({"id": [7, 8], "pt": [[50.5, 20.0], None]}).show()
        row  id  pt
          0  7   [50.5, 20]
          1  8   null
        """
        print(first_rows.first_rows_as_text(*self._start(n), vertical), file=file)

    def __len__(self) -> int:
        return sum(self._frame.partitioning.measure())

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return _unpickled, (nodes_behind(self._frame), self._frame)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is immutable

    # Dask's protocol for collections. A block is a bundle of that block of each column.

    @cached_property
    def _bundles(self) -> Stream:
        return pinned(row_export.all_contents(self._frame))

    def __dask_graph__(self) -> HighLevelGraph:
        return graph_of(self._bundles)

    def __dask_layers__(self) -> tuple[str]:
        return (self._bundles.name,)

    def __dask_keys__(self) -> list[tuple[str, int]]:
        return [(self._bundles.name, block) for block in range(self._bundles.count)]

    def __dask_tokenize__(self) -> tuple[object, ...]:
        types = [repr(column.type) for column in self._frame.contents()]
        return type(self).__name__, self.columns, types, self._bundles.name

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return row_export.finishing(self._frame), ()

    def __dask_postpersist__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return self._rebuilt, ()

    def _rebuilt(
        self, graph: Mapping[Any, Any], *, rename: Mapping[str, str] | None = None
    ) -> Self:
        name = (rename or {}).get(self._bundles.name, self._bundles.name)
        return type(self)(block_sizes.held_in(self._frame, rebuilt(self._bundles, name, graph)))

    # Those of arrays, since dask.compute can mix up collections whose optimisers differ.
    __dask_optimize__ = staticmethod(da.Array.__dask_optimize__)
    __dask_scheduler__ = staticmethod(da.Array.__dask_scheduler__)

    def __repr__(self) -> str:
        return reprs.as_text(self._frame)

    def _repr_html_(self) -> str:
        return reprs.as_html(self._frame)


def _unpickled(nodes: object, frame: Frame) -> Any:
    return wrapped(frame)


def wrapped(result: object) -> Any:
    """A frame as a list or a table, and entries as an array; anything else as it is."""
    if isinstance(result, Frame):
        return PUBLIC_CLASSES["list" if result.is_list else "table"](result)
    return PUBLIC_CLASSES["entries"](result) if isinstance(result, Entries) else result


def unwrapped(value: object) -> Any:
    """The frame of a list or a table; anything else as it is."""
    return value._frame if isinstance(value, LazyFrame) else value


def as_column_value(value: object) -> Any:
    """Like `unwrapped`, but an array that was taken from a table is that column again."""
    taken = getattr(getattr(value, "note", None), "taken", None)
    return taken or unwrapped(value)


def frame_of(value: object, function: str) -> Frame:
    if not isinstance(value, LazyFrame):
        raise TypeError(
            f"{function} takes a TensorList or a Table, not {type(value).__name__}; "
            "make one with tensor_list(), table() or a reader"
        )
    return unwrapped(value)
