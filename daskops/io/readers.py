"""The public readers."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from daskops import settings
from daskops.arrow.target import Request
from daskops.io import array_folders, dataframe, in_memory, npy, zarr_group
from daskops.io.discover import find_files
from daskops.io.ipc_source import open_ipc
from daskops.io.read_graph import read_files
from daskops.ragged.shapes import as_dtype, partial_shape
from daskops.ragged.tensor_list import TensorList


def _request(
    column: str | None,
    keep: Iterable[str] | str,
    dtype: Any,
    complex: bool | None,
    fill_value: Any,
    element_shape: Any,
) -> Request:
    names = (keep,) if isinstance(keep, str) else tuple(dict.fromkeys(keep))
    if not all(isinstance(name, str) for name in (*names, "" if column is None else column)):
        raise TypeError(
            f"column= is one name and keep= a list of names, not {column!r} and {keep!r}"
        )
    dtype = None if dtype is None else as_dtype(dtype).newbyteorder("=")
    return Request(
        column,
        names,
        dtype,
        None if complex is None else bool(complex),
        fill_value,
        partial_shape(element_shape),
    )


def read_parquet(
    path: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: Any = None,
    complex: bool | None = None,
    fill_value: Any = None,
    element_shape: Any = None,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
    storage_options: Mapping[str, Any] | None = None,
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
    blocksize
        The decoded size to aim for in a block, in bytes or like ``"32MiB"``.
    known_sizes
        False skips counting values, unless a row group has to be split.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_parquet(do.tensor_list([[1, 2], [3]]), "tokens")
    >>> do.read_parquet("tokens").to_list()
    [array([1, 2]), array([3])]
    """
    from daskops.io.parquet_source import open_parquet  # imports numba

    request, size = (
        _request(column, keep, dtype, complex, fill_value, element_shape),
        settings.blocksize(blocksize),
    )
    opener = partial(open_parquet, limits=settings.limits(), pyarrow_only=settings.forces_pyarrow())
    files = find_files(path, "parquet", storage_options)
    return TensorList(read_files("read-parquet", files, opener, request, size, known_sizes))


def read_ipc(
    path: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: Any = None,
    complex: bool | None = None,
    fill_value: Any = None,
    element_shape: Any = None,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> TensorList:
    """Read a list column of Arrow IPC files or streams, lazily, with `read_parquet`'s arguments.

    Uncompressed local files are memory-mapped, and not copied where their layout allows.

    Examples
    --------
    >>> _ = do.to_ipc(do.tensor_list([[1j, 2], [3]]), "bursts")
    >>> do.read_ipc("bursts").dtype
    dtype('complex128')
    """
    request, size = (
        _request(column, keep, dtype, complex, fill_value, element_shape),
        settings.blocksize(blocksize),
    )
    opener = partial(open_ipc, limits=settings.limits(), memory_map=settings.maps_memory())
    files = find_files(path, "ipc", storage_options)
    return TensorList(read_files("read-ipc", files, opener, request, size, known_sizes))


def from_arrow(
    data: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: Any = None,
    complex: bool | None = None,
    fill_value: Any = None,
    element_shape: Any = None,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
) -> TensorList:
    """Take a list column from anything with the Arrow C interface, with `read_parquet`'s arguments.

    That covers pyarrow, pandas, Polars and DuckDB objects. The data is read now and held in
    memory, shared with the original where its layout allows, so sizes are always known.

    Examples
    --------
    >>> import pyarrow as pa
    >>> do.from_arrow(pa.array([[1, 2], None, [3]])).to_list()
    [array([1, 2]), None, array([3])]
    """
    request = _request(column, keep, dtype, complex, fill_value, element_shape)
    return TensorList(in_memory.from_arrow(data, request, settings.blocksize(blocksize)))


def from_dataframe(
    frame: Any,
    column: str | None = None,
    *,
    keep: Iterable[str] | str = (),
    dtype: Any = None,
    complex: bool | None = None,
    fill_value: Any = None,
    element_shape: Any = None,
    blocksize: int | str = "auto",
    known_sizes: bool = True,
) -> TensorList:
    """Take an Arrow-backed or object column of a Dask DataFrame, with `read_parquet`'s arguments.

    The partitions are computed once now, to learn types and sizes. With ``known_sizes=False``
    only the first that has values is, and each partition becomes one block.

    Examples
    --------
    >>> import dask.dataframe as dd, pandas as pd, pyarrow as pa
    >>> lists = pd.Series([[1, 2], [3]], dtype=pd.ArrowDtype(pa.list_(pa.int64())))
    >>> do.from_dataframe(dd.from_pandas(pd.DataFrame({"x": lists}), 2), "x").to_list()
    [array([1, 2]), array([3])]
    """
    request = _request(column, keep, dtype, complex, fill_value, element_shape)
    return TensorList(
        dataframe.from_dataframe(frame, request, settings.blocksize(blocksize), known_sizes)
    )


def read_npy(
    path: Any, *, blocksize: int | str = "auto", storage_options: Mapping[str, Any] | None = None
) -> TensorList:
    """Read the folder that `to_npy` wrote, with its null marks and kept columns.

    Examples
    --------
    >>> _ = do.to_npy(do.tensor_list([[1, 2], None, [3]]), "flat")
    >>> do.read_npy("flat").to_list()
    [array([1, 2]), None, array([3])]
    """
    return TensorList(
        npy.read_npy(
            array_folders.open_folder(path, "npy", storage_options), settings.blocksize(blocksize)
        )
    )


def read_zarr(
    path: Any, *, blocksize: int | str = "auto", storage_options: Mapping[str, Any] | None = None
) -> TensorList:
    """Read the group that `to_zarr` wrote, with its null marks and kept columns.

    Examples
    --------
    >>> _ = do.to_zarr(do.tensor_list([[1, 2], [3]]), "rows.zarr")
    >>> do.read_zarr("rows.zarr").to_list()
    [array([1, 2]), array([3])]
    """
    folder = array_folders.open_folder(path, "zarr", storage_options)
    return TensorList(zarr_group.read_zarr(folder, settings.blocksize(blocksize)))
