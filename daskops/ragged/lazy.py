"""What a `Table` and a `TensorList` have in common."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NoReturn, Self

from daskops import settings
from daskops.graph.cluster import check_environment
from daskops.ragged import assembling, display, duplicates, moving, ordering, sizing, windowing
from daskops.ragged.rows import AnyRows, ListRows, Rows, find_column
from daskops.ragged.shapes import at_least


class LazyRows(Generic[AnyRows]):
    _made_by: str

    def __init__(self, rows: AnyRows) -> None:
        if not isinstance(rows, Rows):
            raise TypeError(f"make a {type(self).__name__} with {self._made_by} or a reader")
        check_environment()
        self._rows = rows

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns; for a list, of the kept ones."""
        return tuple(self._rows.columns)

    def with_columns(self, /, **arrays: Any) -> Self:
        """Add or replace columns: lists, tables, or arrays with one entry a row."""
        given = {name: self._as_column(value) for name, value in arrays.items()}
        return type(self)(assembling.with_columns(self._rows, given))

    def _as_column(self, value: Any) -> Any:
        return unwrapped(value)

    def windows(self, size: int, step: int | None = None) -> Self:
        """More rows: ``row[i : i + size]`` for every `step`-th i, until one reaches the row's end.

        `step` is `size` by default, and an empty row gives none. A table's lists, which must have
        equal lengths, are cut alike. Other columns, and kept ones, are repeated. Lengths are
        computed now.
        """
        size = at_least(size, 1, "size")
        step = size if step is None else at_least(step, 1, "step")
        return type(self)(windowing.windows(self._rows, size, step))

    def shuffle(self, seed: Any) -> Self:
        """All rows in a uniformly random order, which depends on the seed and their number alone.

        Every column is moved, so choose columns first. Unknown sizes are computed now.
        """
        return type(self)(moving.shuffle(self._rows, seed))

    def sort_by(self, key: Any, descending: bool | Sequence[bool] = False) -> Self:
        """Sort the rows stably by a column's name, a list of names, or an array of one key a row.

        `descending` may have a flag for each name. Null and NaN come last in either direction. The
        keys are computed now, to cut the blocks.
        """
        names = [key] if isinstance(key, str) else key
        if isinstance(names, list | tuple) and names and isinstance(names[0], str):
            columns = {name: find_column(self._rows, name) for name in names}
            return type(self)(ordering.sort_by(self._rows, columns, descending))
        name = "sort key"
        while name in self.columns:
            name += "_"
        rows = assembling.with_columns(self._rows, {name: unwrapped(key)})
        others = rows.with_columns({own: rows.columns[own] for own in self.columns})
        return type(self)(ordering.sort_by(others, {name: rows.columns[name]}, descending))

    def drop_duplicates(self, columns: Iterable[str] | str | None = None) -> Self:
        """The first of each set of equal rows, in their order. Which those are is computed now.

        Only `columns` are compared: by default all of a table's, or a list's values. Among a
        list's kept columns, its own name stands for its values. NaN equals NaN, and null null.
        """
        rows = self._rows
        front = {rows.name: rows.front.changed()} if isinstance(rows, ListRows) else {}
        if columns is None:
            compared = list((front or rows.columns).values())
        else:
            named = rows.with_columns({**front, **rows.columns})
            names = [columns] if isinstance(columns, str) else columns
            compared = [find_column(named, name) for name in names]
        return type(self)(duplicates.drop_duplicates(rows, compared))

    def rechunk(self, blocksize: int | str = "auto") -> Self:
        """Cut into blocks of about `blocksize`. Rows are weighed now, if they must be."""
        return type(self)(sizing.rechunk(self._rows, settings.blocksize(blocksize)))

    def persist(self) -> Self:
        """Compute the blocks and keep them in memory, the cluster's if there is one."""
        return type(self)(sizing.persist(self._rows))

    def compute_chunk_sizes(self) -> Self:
        """The same with its sizes known. Unlike Dask's method, it leaves this one as it is."""
        return type(self)(sizing.compute_chunk_sizes(self._rows))

    def __len__(self) -> int:
        return sum(self._rows.cuts.known_sizes("len()"))

    def __dask_graph__(self) -> NoReturn:
        # Without this, dask.compute would hand it back as it is, still lazy.
        raise TypeError(
            f"a {type(self).__name__} is not a Dask collection; call its own .compute() or "
            ".persist(), or give Dask the arrays that are taken from it"
        )

    def __repr__(self) -> str:
        return display.as_text(self._rows)

    def _repr_html_(self) -> str:
        return display.as_html(self._rows)


def unwrapped(value: Any) -> Any:
    """The state of a list or a table; anything else as it is."""
    return value._rows if isinstance(value, LazyRows) else value
