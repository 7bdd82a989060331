"""What a `Table` and a `TensorList` have in common."""

from typing import Any, Generic, NoReturn, Self

from daskops import settings
from daskops.graph.cluster import check_environment
from daskops.ragged import assembling, display, sizing, windowing
from daskops.ragged.rows import AnyRows, Rows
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
