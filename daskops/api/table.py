"""The public face of a table: each method checks its arguments and makes one call."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import dask.array as da
import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from daskops import settings
from daskops.api.arguments import at_least, column_names
from daskops.api.collection_base import LazyFrame, as_column_value, unwrapped, wrapped
from daskops.api.column_arrays import column_array
from daskops.api.tensor_list import TensorList
from daskops.columns.errors import naming_misfits
from daskops.columns.lossless.python_values import to_chunks
from daskops.compute import list_components, memory_lists
from daskops.compute.lengths import shared_lengths
from daskops.compute.random_generators import Seed, Seeding, Watched
from daskops.filters.filter import Filter, Filters
from daskops.plan import column_assembly, dask_dataframes, memory_columns, pandas_tables, row_export
from daskops.plan.frame import Frame, list_columns
from daskops.plan.number_lists import is_numbers
from daskops.relational import explosion, hash_join, row_filters, subscripts
from daskops.relational.batch_functions import BatchFunction, Setup, map_batches
from daskops.relational.hash_join import How


class Table(LazyFrame, holds="table"):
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
        return row_export.schema_of(self._in_any_order)

    @property
    def lengths(self) -> da.Array:
        """The lengths that its list columns share. It is a ValueError if they differ."""
        shared = shared_lengths(list_columns(self._frame), "lengths")
        return wrapped(list_components.lengths_of(shared, self._frame.partitioning))

    def column(self, name: str, *, fill_value: object = None) -> da.Array:
        """A column as a dask array.

        Parameters
        ----------
        name
            The column.
        fill_value
            Stands for a null. Without it that is NaN, NaT or None, or an error in integers.

        Examples
        --------
        >>> do.table({"n": [4, None]}).column("n", fill_value=-1).compute()
        array([ 4, -1])
        """
        return column_array(self._frame.partitioning, self._frame.find(name), name, fill_value)

    def drop(self, *names: str) -> "Table":
        """Without these columns.

        Parameters
        ----------
        *names
            The columns to leave out.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.drop("x").columns
        ('id',)
        """
        self._require(names)
        dropped = set(names)
        return self._only([name for name in self._frame.columns if name not in dropped])

    def rename(self, mapping: Mapping[str, str]) -> "Table":
        """With some columns under other names.

        Parameters
        ----------
        mapping
            The new names, by the old ones.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.rename({"x": "energy"}).columns
        ('id', 'energy')
        """
        self._require(mapping)
        names = [mapping.get(name, name) for name in self._frame.columns]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"a column's name must be a string, unlike one in {mapping!r}")
        _require_distinct(names)
        return Table(self._frame.with_columns(dict(zip(names, self._frame.columns.values()))))

    def take_along_axis(self, indices: Any, empty: object = None) -> "Table":
        """`TensorList.take_along_axis` on every list column. Their lengths must be equal.

        Parameters
        ----------
        indices
            A `TensorList` of positions in each row, or an array of one position a row.
        empty
            What one position in an empty row gives; by default NaN for floats, and an error for
            integers.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.take_along_axis(t["x"].argsort(descending=True)).compute().to_pydict()
        {'id': [2, 1], 'x': [[1.5, 0.5], [2.5]]}
        """
        return Table(subscripts.take_in_table(self._frame, unwrapped(indices), empty))

    def filter(self, expression: Filters) -> "Table":
        """The rows for which a condition holds, as a reader's ``filters=`` chooses them.

        Parameters
        ----------
        expression
            A ``pyarrow.compute`` expression, or a list of ``(name, operator, value)`` that must all
            hold, or a list of such lists of which one must.

        Notes
        -----
        Numbers compare by value, so the float ``0.1`` equals neither ``np.float32(0.1)`` nor
        ``Decimal("0.1")``. NaN is unequal to everything, but ``in`` and ``isin`` find NaN, and None
        finds null.

        Times compare by instant, and one with a zone against one without is a TypeError. pyarrow's
        expressions drop the nanoseconds of a pandas ``Timestamp``, so give that in a tuple.

        If files store a column in different types, it is first converted to the type in which it is
        read. If a column and a ``key=value`` folder have one name, the column is used.

        An expression that names a column by its number is evaluated by pyarrow, under pyarrow's
        rules, and lets a reader skip nothing.

        Examples
        --------
        >>> do.table({"run": [6, 7, 8]}).filter([("run", "in", [6, 8])]).compute().to_pydict()
        {'run': [6, 8]}
        """
        if isinstance(expression, da.Array | np.ndarray | TensorList):
            raise TypeError("filter takes an expression or tuples; for a mask, use table[mask]")
        return Table(self._frame.moved(row_filters.passing(self._frame, Filter(expression))))

    def explode(
        self, columns: Iterable[str] | str | None = None, *, keep_empty: bool = False
    ) -> "Table":
        """A row for each item of some list columns, with the other columns repeated.

        `group_rows` undoes it.

        Parameters
        ----------
        columns
            The list columns, by default all. Their lengths must agree.
        keep_empty
            Give an empty or null list one row, with a null. By default it gives none.

        Examples
        --------
        >>> do.table({"id": [1, 2], "x": [[0.5, 1.5], []]}).explode().compute().to_pydict()
        {'id': [1, 1], 'x': [0.5, 1.5]}
        """
        names = None if columns is None else self._named(columns, "columns")
        return Table(explosion.explode(self._frame, names, bool(keep_empty)))

    def join(
        self, other: Any, on: Iterable[str] | str, how: How = "inner", suffix: str = "_right"
    ) -> "Table":
        """Match rows with those of a table that fits in memory, in this order and then that one's.

        Parameters
        ----------
        other
            A `Table`, or anything that `table` takes. Its keys are read now. Its needed columns
            are held once a worker, up to ``daskops.limits.join``.
        on
            The key's column, or several. Numbers match by value, and a null matches nothing.
        how
            ``"inner"``; ``"left"``, which gives nulls where nothing matches; or ``"semi"`` and
            ``"anti"``, which only keep the rows that match, or that do not.
        suffix
            Added to a name of the other's that this table has too.

        Examples
        --------
        >>> labels = {"id": [2, 1], "kind": ["e", "mu"]}
        >>> do.table({"id": [1, 2, 3]}).join(labels, "id", "left").compute().to_pydict()
        {'id': [1, 2, 3], 'kind': ['mu', 'e', None]}
        """
        right = table_of(other, self._frame.partitioning.blocksize)
        keys = right._named(self._named(on, "on"), "on")
        if not isinstance(suffix, str):
            raise TypeError(f"suffix= is a string, not {suffix!r}")
        return Table(hash_join.join(self._frame, right._frame, keys, how, suffix))

    def map_batches(
        self,
        f: Callable[..., Any],
        *,
        schema: pa.Schema | Mapping[str, pa.DataType] | None = None,
        setup: Callable[[], Any] | None = None,
        seed: Seed = None,
        batch_rows: int | None = None,
    ) -> "Table":
        """A table of what ``f(batch)`` returns for each ``pyarrow.RecordBatch``.

        Parameters
        ----------
        f
            Returns a batch, a table or a dict of columns, with any number of rows.
        schema
            What results are cast to, without loss. With it, `f` runs once for each row in a job.
            Without it, `f` is also tried on the first rows now.
        setup
            Runs once in each process, and its result is `f`'s second argument.
        seed
            With it, `f` gets ``rng=``, a NumPy generator for that batch. Sizes are computed now.
        batch_rows
            The most rows in a batch; by default a whole block. A task makes 16 batches, so this
            also bounds the memory of a function that returns much more than it is given.

        Notes
        -----
        `f` may return the same buffer each time. Called inside ``dask.annotate(resources=...)``, it
        runs only on workers that have those resources. When you compute a dask array of its
        results, Dask's optimiser drops other annotations and does not count the resources in use,
        unless ``optimization.fuse.active`` is False on the scheduler.

        Examples
        --------
        >>> def encode(batch):
        ...     return {"bytes": [list(text.encode()) for text in batch["text"].to_pylist()]}
        >>> do.table({"text": ["hi", "!"]}).map_batches(encode)["bytes"].to_list()
        [array([104, 105]), array([33])]
        """
        if not callable(f) or not (setup is None or callable(setup)):
            raise TypeError("map_batches needs a function, and so does setup=")
        wanted = None if schema is None else pa.schema(schema)
        if wanted is not None:
            if not wanted.names:
                raise ValueError("schema= needs at least one column")
            _require_distinct(wanted.names)
        call = BatchFunction(
            function=Watched(f),
            setup=None if setup is None else Setup(Watched(setup)),
            seeding=Seeding.of(seed),
            batch_rows=None if batch_rows is None else at_least(batch_rows, 1, "batch_rows"),
            schema=wanted,
            is_declared=wanted is not None,
        )
        return Table(map_batches(self._frame, call))

    def to_dask_dataframe(self) -> Any:
        """A lazy Dask DataFrame with Arrow's dtypes, and a partition for each block.

        Dask's peer-to-peer shuffle cannot move list columns, so on a cluster merge them with
        ``shuffle_method="tasks"``. Dictionary columns are decoded, since Dask would miscount them.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.to_dask_dataframe()["id"].compute().tolist()
        [2, 1]
        """
        return dask_dataframes.to_dask_dataframe(self._frame)

    def head(self, n: int = 5) -> pa.Table:
        """Compute the first rows, from as few blocks as hold them.

        Parameters
        ----------
        n
            How many rows.

        Examples
        --------
        >>> t = do.table({"id": [2, 1], "x": [[0.5, 1.5], [2.5]]})
        >>> t.head(1).to_pydict()
        {'id': [2], 'x': [[0.5, 1.5]]}
        """
        return row_export.to_arrow(*self._start(n))

    def compute(self) -> pa.Table:
        """Compute every row, as a ``pyarrow.Table`` in memory.

        Examples
        --------
        >>> do.table({"id": [2, 1]}).compute().to_pydict()
        {'id': [2, 1]}
        """
        return row_export.to_arrow(self._frame)

    def _column_value(self, name: str, value: Any) -> Any:
        return _table_value(name, value)

    def _require(self, names: Any) -> None:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a string, not {name!r}")
            if name not in self._frame.columns:
                self._frame.find(name)
                raise ValueError(f"{name!r} is a field inside a column, and not a column itself")

    def _named(self, columns: Iterable[str] | str, argument: str) -> list[str]:
        if not (names := list(column_names(columns, argument))):
            raise ValueError(f"{argument}= needs at least one column")
        self._require(names)
        return names

    def _only(self, names: list[str]) -> "Table":
        _require_distinct(names)
        return Table(self._frame.with_columns({n: self._frame.find(n) for n in names}))

    def _take_column(self, name: str) -> "TensorList | Table | da.Array":
        column = self._frame.find(name)
        partitioning = self._frame.partitioning
        if column.fields():
            return Table(Frame.of_records(partitioning, column))
        if is_numbers(column):
            return TensorList(Frame.of_list(partitioning, column, name))
        return column_array(partitioning, column, name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._take_column(key)
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return self._only(key)
        return Table(subscripts.table_item(self._frame, unwrapped(key)))

    def __contains__(self, name: object) -> bool:
        return name in self._frame.columns

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return row_export.arrow_reader(self._frame).__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> NoReturn:
        raise TypeError("a Table is lazy and has many columns; take one, or use table.compute()")

    def __bool__(self) -> NoReturn:
        raise TypeError("a Table has no truth value; use len(table)")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Table is lazy; iterate over table.columns or daskops.batches(table, n)")

    def _ipython_key_completions_(self) -> tuple[str, ...]:
        return self.columns


def table_of(data: Any, blocksize: int) -> Table:
    if isinstance(data, TensorList):
        return data.to_table()
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        columns = {name: _table_value(name, value) for name, value in data.items()}
        return Table(column_assembly.from_mapping(columns, blocksize))
    if dask_dataframes.is_dask_dataframe(data):
        return Table(dask_dataframes.from_dask_dataframe(data, blocksize))
    if not pandas_tables.is_arrow(data):
        raise TypeError(
            "table takes a dict of columns, a Dask DataFrame or an object with the Arrow C "
            f"interface, not {type(data).__name__}"
        )
    return Table(memory_columns.frame_of_arrow(pandas_tables.as_table(data, None, None), blocksize))


def _table_value(name: str, value: Any) -> Any:
    """Python's lists of lists make a list column, even if they happen to be equally long."""
    kinds = set(map(type, value)) if isinstance(value, list) else ()
    with naming_misfits(f"the column {name!r}"):
        if any(issubclass(kind, list) for kind in kinds):
            return to_chunks(value)
        if any(issubclass(kind, np.ndarray) for kind in kinds):
            return memory_lists.from_elements(value, None, None, 1, settings.blocksize())
    return column_assembly.constant_or(as_column_value(value))


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns would be named {twice!r}")
