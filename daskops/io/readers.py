"""The public readers."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
from numpy.typing import DTypeLike

from daskops import settings
from daskops.api.arguments import ShapeLike, as_dtype, at_least, column_names, partial_shape
from daskops.api.table import Table, table_of
from daskops.api.tensor_list import TensorList
from daskops.filters.filter import Filter, Filters
from daskops.formats.format import Format
from daskops.formats.json_parser import declared_schema
from daskops.formats.stored.list_options import ListOptions
from daskops.io import (
    array_folders,
    data_files,
    delta_tables,
    json_lines,
    list_from_table,
    npy_folder,
    scan,
    zarr_group,
)
from daskops.io.catalog import Catalog, MissingColumns
from daskops.io.list_from_table import ListChoice
from daskops.io.registry import IPC, NPY, PARQUET, ZARR
from daskops.plan.dask_dataframes import is_dask_dataframe
from daskops.plan.pandas_tables import is_arrow
from daskops.storage.delta_snapshots import snapshot_of
from daskops.storage.locations import Location, Locations, StorageOptions, each_path

_LIST_OPTIONS = "dtype", "complex", "fill_value", "element_shape", "ragged_rank"
_ARRAY_READERS = {NPY: npy_folder.read_npy, ZARR: zarr_group.read_zarr}


def _choice(column: str | None, keep: Iterable[str] | str, options: ListOptions) -> ListChoice:
    if not isinstance(column, str | None):
        raise TypeError(f"column= is one name, not {column!r}; read_table reads several")
    return ListChoice(column, column_names(keep, "keep"), options)


def _list_options(
    dtype: DTypeLike | None = None,
    complex: bool | None = None,
    fill_value: object = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int | None = None,
) -> ListOptions:
    return ListOptions(
        dtype=None if dtype is None else as_dtype(dtype).newbyteorder("="),
        complex=None if complex is None else bool(complex),
        fill_value=fill_value,
        element_shape=partial_shape(element_shape),
        ragged_rank=None if ragged_rank is None else at_least(ragged_rank, 1, "ragged_rank"),
    )


def _options_by_column(
    column_options: Mapping[str, Mapping[str, Any]] | None,
) -> dict[str, ListOptions]:
    for name, options in (column_options or {}).items():
        if not isinstance(options, Mapping) or options.keys() - _LIST_OPTIONS:
            raise TypeError(
                f"column_options[{name!r}] must be a dict with some of the keys "
                f"{', '.join(_LIST_OPTIONS)}, not {options!r}"
            )
    return {name: _list_options(**options) for name, options in (column_options or {}).items()}


def _filter(filters: Filters | None, missing_columns: str) -> Filter | None:
    if missing_columns not in ("error", "null"):
        raise ValueError(f"missing_columns must be 'error' or 'null', not {missing_columns!r}")
    return None if filters is None else Filter(filters)


def _read_list(
    format: Format,
    path: Locations,
    column: str | None,
    *,
    keep: Iterable[str] | str,
    options: ListOptions,
    filters: Filters | None,
    missing_columns: MissingColumns,
    blocksize: int | str,
    known_sizes: bool,
    storage_options: StorageOptions,
) -> TensorList:
    choice = _choice(column, keep, options)
    size = settings.blocksize(blocksize)
    row_filter = _filter(filters, missing_columns)
    files = data_files.find_files(path, format, storage_options)
    names = None if column is None else choice.names(column)
    catalog = Catalog(
        data_files=files,
        format=format,
        names=names,
        row_filter=row_filter,
        missing_columns=missing_columns,
    )
    name = catalog.only_list_column(options.complex, choice.keep) if column is None else column
    frame = scan.scan_files(
        catalog, choice.names(name), {name: options}, row_filter, size, known_sizes, required=name
    )
    return TensorList(list_from_table.chosen(frame, name, choice))


def read_table(
    path: Locations,
    columns: Iterable[str] | str | None = None,
    *,
    filters: Filters | None = None,
    column_options: Mapping[str, Mapping[str, Any]] | None = None,
    missing_columns: MissingColumns = "error",
    schema: pa.Schema | Mapping[str, Any] | None = None,
    version: int | None = None,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
    storage_options: StorageOptions = None,
) -> Table:
    """Read Parquet, Arrow IPC, JSON Lines, Delta Lake, or an npy or Zarr output, lazily.

    The format is detected. The other arguments are those of `read_parquet`.

    Parameters
    ----------
    columns
        Names, dotted paths into structs, or Hive partition keys; by default all. Blocks are sized
        for these together, so name them if they are a small part of a wide file.
    column_options
        For a list column by name, any of `read_parquet`'s ``dtype``, ``complex``, ``fill_value``,
        ``element_shape`` and ``ragged_rank``. By default, every level of lists is kept.
    schema
        For JSON Lines, the fields to read and their types; by default those of the first rows. In
        a dict, a type may be a name such as ``"int32"``, ``[type]`` for a list, or another dict.
    version
        For Delta Lake, an earlier version of the table.

    Notes
    -----
    In a folder or a glob, hidden files, checksums, notes and ``.json`` are ignored. A file with an
    unknown suffix is read if it begins as Parquet or Arrow does. One that plainly has rows which
    would be missed, such as ``b.parquet.gz`` or an unfinished download, is an error. Any other is
    skipped with a warning. Of Hugging Face's ``save_to_disk``, only the files in ``state.json`` are
    read.

    An output of daskops is refused unless it is whole. To save what is left of one, name its parts
    one at a time.

    The folders of Hudi and Iceberg tables are refused, since their files may hold deleted rows. So
    is a folder inside a Delta table. You may list such a table's files, as ``file_uris()`` does.
    They are read if its log shows that they are current, with no deletion vector and no column
    mapping. Its keys then have the log's types, but bytes and timestamps with a zone stay text.

    The ``key=value`` folders below a path are columns. So are those inside a glob or a list of
    paths, up to the table's own folder, if all the files have them. With the path ``out/day=1``,
    ``day`` is read only if you name it. So is ``year`` with ``year=2025/people``, unless a file has
    that column.

    Another tool's key is int64 if all its values are integers of up to 18 digits, and no two
    spellings such as ``7`` and ``007`` would merge. Otherwise it is text.
    ``__HIVE_DEFAULT_PARTITION__`` is null. ``NULL`` is text, except over the files of DuckDB 1.4
    and earlier, which spelled null so.

    Examples
    --------
    >>> _ = do.to_parquet(do.table({"run": [6, 7], "pt": [[1.5], [2.5, 3.5]]}), "events")
    >>> do.read_table("events", filters=[("run", ">=", 7)])["pt"].to_list()
    [array([2.5, 3.5])]
    """
    names = None if columns is None else column_names(columns, "columns")
    options = _options_by_column(column_options)
    size = settings.blocksize(blocksize)
    row_filter = _filter(filters, missing_columns)
    listings = data_files.listed_or_delta(path, storage_options)
    is_json = isinstance(listings, list) and data_files.holds_json_lines(listings)
    if schema is not None and not is_json:
        raise ValueError("schema= is for JSON Lines; other files have their own")
    if not isinstance(listings, list):
        snapshot = snapshot_of(
            *listings, None if version is None else at_least(version, 0, "version")
        )
        frame = delta_tables.read_delta(snapshot, names, row_filter, size, known_sizes)
        return Table(scan.as_table(frame, options))
    if version is not None:
        raise ValueError("version= is for the folder of a Delta Lake table")
    if is_json:
        declared = None if schema is None else declared_schema(schema)
        texts = data_files.json_files(listings)
        frame = json_lines.read_json_lines(texts, declared, names, row_filter, size)
        return Table(scan.as_table(frame, options))
    format = data_files.array_format(listings[0]) if len(listings) == 1 else None
    files = None if format else data_files.data_files(listings, None)
    if files is not None and len(files.files) == 1:
        format = data_files.format_of(files.files[0])
    if format is not None and format.opener is None:
        if options:
            raise ValueError(
                f"column_options= is for Parquet and Arrow IPC, and this is {format.name}"
            )
        folder = array_folders.open_folder(each_path(path)[0], format, storage_options)
        rows = _ARRAY_READERS[format](folder, size)
        return Table(array_folders.as_table(folder, rows, names, row_filter, known_sizes))
    assert files is not None
    wanted = None if names is None else [*names, *options]
    catalog = Catalog(
        data_files=files,
        format=format,
        names=wanted,
        row_filter=row_filter,
        missing_columns=missing_columns,
    )
    frame = scan.scan_files(catalog, names, options, row_filter, size, known_sizes)
    return Table(scan.as_table(frame, options))


def table(data: Any, *, blocksize: int | str = "auto") -> Table:
    """Make a table of a dict of lists, tables and arrays, or of an object with Arrow's interface.

    Parameters
    ----------
    data
        A dict's columns must have equally many rows, and take the blocks of the lists among them. A
        Dask DataFrame stays lazy, with a block for each partition, though its object columns are
        looked at now, for their types.
    blocksize
        The size to aim for in a block, for data that is in memory.

    Notes
    -----
    A Dask DataFrame's index becomes columns if it has a name. A column of objects, or of unknown
    categories, takes the type of the first partition that has values. If a later partition does not
    fit that, give the column a ``pd.ArrowDtype``.

    Examples
    --------
    >>> ids = do.tensor_list([[1, 2], [3]])
    >>> do.table({"ids": ids, "size": ids.lengths}).compute().to_pydict()
    {'ids': [[1, 2], [3]], 'size': [2, 1]}
    """
    return table_of(data, settings.blocksize(blocksize))


def read_parquet(
    path: Locations,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: DTypeLike | None = None,
    complex: bool | None = None,
    fill_value: object = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int = 1,
    filters: Filters | None = None,
    missing_columns: MissingColumns = "error",
    blocksize: int | str = "auto",
    known_sizes: bool = True,
    storage_options: StorageOptions = None,
) -> TensorList:
    """Read a list column of Parquet files, lazily.

    Parameters
    ----------
    path
        A file, folder, glob, fsspec URL or list of them. A list keeps its order; otherwise
        files come in natural order, ``part.2`` before ``part.10``.
    column
        Optional when one column qualifies. A dotted path reaches into structs: ``muons.pt``.
    keep
        Other columns or Hive partition keys, which follow their rows from then on.
    dtype
        What to cast to. A value that would change by more than rounding is an error.
    complex
        True also reads integer structs, a last axis of 2 or interleaved values as complex.
    fill_value
        Stands for a null value inside a row. Without it that is NaN, or an error in integers.
    element_shape
        A row's shape, None or -1 for unknown. It is checked; flat rows are reshaped to it.
    ragged_rank
        How many levels of lists may vary in length. Lists below those must all be equally long.
    filters
        A ``pyarrow.compute`` expression, or tuples such as ``[("run", ">=", 7)]``. It may name
        any column or partition key, and what paths or statistics rule out is not read.
    missing_columns
        ``"null"`` fills a column with nulls in the files that lack it.
    blocksize
        The decoded size to aim for in a block, in bytes or like ``"32MiB"``.
    known_sizes
        False skips counting the rows that `filters` leaves, until something needs their number.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_parquet(do.tensor_list([[1, 2], [3]]), "tokens")
    >>> do.read_parquet("tokens").to_list()
    [array([1, 2]), array([3])]
    """
    return _read_list(
        PARQUET,
        path,
        column,
        keep=keep,
        options=_list_options(dtype, complex, fill_value, element_shape, ragged_rank),
        filters=filters,
        missing_columns=missing_columns,
        blocksize=blocksize,
        known_sizes=known_sizes,
        storage_options=storage_options,
    )


def read_ipc(
    path: Locations,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: DTypeLike | None = None,
    complex: bool | None = None,
    fill_value: object = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int = 1,
    filters: Filters | None = None,
    missing_columns: MissingColumns = "error",
    blocksize: int | str = "auto",
    known_sizes: bool = True,
    storage_options: StorageOptions = None,
) -> TensorList:
    """Read a list column of Arrow IPC files or streams, lazily.

    A large batch is read a block at a time if it is uncompressed and on a disk, and else whole.

    Parameters
    ----------
    path, column, keep, dtype, complex, fill_value, element_shape, ragged_rank
        As for `read_parquet`.
    filters, missing_columns, blocksize, known_sizes, storage_options
        As for `read_parquet`.

    Examples
    --------
    >>> _ = do.to_ipc(do.tensor_list([[1j, 2], [3]]), "bursts")
    >>> do.read_ipc("bursts").dtype
    dtype('complex128')
    """
    return _read_list(
        IPC,
        path,
        column,
        keep=keep,
        options=_list_options(dtype, complex, fill_value, element_shape, ragged_rank),
        filters=filters,
        missing_columns=missing_columns,
        blocksize=blocksize,
        known_sizes=known_sizes,
        storage_options=storage_options,
    )


def from_arrow(
    data: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: DTypeLike | None = None,
    complex: bool | None = None,
    fill_value: object = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int = 1,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
) -> TensorList:
    """Take a list column from anything with the Arrow C interface.

    The data is read now and held in memory, shared with the original where its layout allows.

    Parameters
    ----------
    data
        A pyarrow, pandas, Polars or DuckDB object, or any other with that interface.
    column, keep, dtype, complex, fill_value, element_shape, ragged_rank, blocksize
        As for `read_parquet`.
    known_sizes
        Has no effect: the sizes of data in memory are always known.

    Examples
    --------
    >>> import pyarrow as pa
    >>> do.from_arrow(pa.array([[1, 2], None, [3]])).to_list()
    [array([1, 2]), None, array([3])]
    """
    options = _list_options(dtype, complex, fill_value, element_shape, ragged_rank)
    choice, size = _choice(column, keep, options), settings.blocksize(blocksize)
    if not is_arrow(data):
        raise TypeError(
            f"from_arrow takes an object with the Arrow C interface, not {type(data).__name__}; "
            "see tensor_list for arrays and from_dataframe for Dask DataFrames"
        )
    return TensorList(list_from_table.of_arrow(data, choice, size))


def from_dataframe(
    frame: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: DTypeLike | None = None,
    complex: bool | None = None,
    fill_value: object = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int = 1,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
) -> TensorList:
    """Take an Arrow-backed or object column of a Dask DataFrame.

    Parameters
    ----------
    frame
        A Dask DataFrame.
    column, keep, dtype, complex, fill_value, element_shape, ragged_rank, blocksize
        As for `read_parquet`.
    known_sizes
        True computes the partitions now, to learn their sizes. False computes only as many as it
        takes to learn the types, and makes each partition one block.

    Examples
    --------
    >>> import dask.dataframe as dd, pandas as pd, pyarrow as pa
    >>> lists = pd.Series([[1, 2], [3]], dtype=pd.ArrowDtype(pa.list_(pa.int64())))
    >>> do.from_dataframe(dd.from_pandas(pd.DataFrame({"x": lists}), 2), "x").to_list()
    [array([1, 2]), array([3])]
    """
    options = _list_options(dtype, complex, fill_value, element_shape, ragged_rank)
    choice, size = _choice(column, keep, options), settings.blocksize(blocksize)
    if not is_dask_dataframe(frame):
        raise TypeError(
            f"from_dataframe takes a Dask DataFrame, not {type(frame).__name__}; see from_arrow"
        )
    return TensorList(list_from_table.of_dataframe(frame, choice, size, known_sizes))


def read_npy(
    path: Location, *, blocksize: int | str = "auto", storage_options: StorageOptions = None
) -> TensorList:
    """Read the folder that `to_npy` wrote, with its null marks and kept columns.

    Parameters
    ----------
    path
        The folder, or its fsspec URL.
    blocksize
        The size to aim for in a block, in bytes or like ``"32MiB"``.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_npy(do.tensor_list([[1, 2], None, [3]]), "flat")
    >>> do.read_npy("flat").to_list()
    [array([1, 2]), None, array([3])]
    """
    folder = array_folders.open_folder(path, NPY, storage_options)
    return TensorList(
        array_folders.as_list(folder, npy_folder.read_npy(folder, settings.blocksize(blocksize)))
    )


def read_zarr(
    path: Location, *, blocksize: int | str = "auto", storage_options: StorageOptions = None
) -> TensorList:
    """Read the group that `to_zarr` wrote, with its null marks and kept columns.

    Parameters
    ----------
    path
        The folder, or its fsspec URL.
    blocksize
        The size to aim for in a block, in bytes or like ``"32MiB"``.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_zarr(do.tensor_list([[1, 2], [3]]), "rows.zarr")
    >>> do.read_zarr("rows.zarr").to_list()
    [array([1, 2]), array([3])]
    """
    folder = array_folders.open_folder(path, ZARR, storage_options)
    rows = zarr_group.read_zarr(folder, settings.blocksize(blocksize))
    return TensorList(array_folders.as_list(folder, rows))
