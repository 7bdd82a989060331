"""The public writers. Each works block by block, on the workers."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from daskops import settings
from daskops.api.arguments import column_names
from daskops.api.collection_base import frame_of
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList
from daskops.formats.ipc.ipc_writer import ipc_encoder
from daskops.formats.parquet.parquet_writer import parquet_encoder
from daskops.formats.zarr_arrays import import_zarr
from daskops.graph.entries import Dense
from daskops.io import npy_folder, zarr_group
from daskops.io.array_folders import Arrays
from daskops.io.npy_file import write_array
from daskops.io.part_files import Encoding, Mode, Parts
from daskops.io.registry import IPC, NPY, PARQUET, ZARR
from daskops.io.write_jobs import write_later, write_now
from daskops.storage.locations import Location, StorageOptions, locate_output


def _mode(
    overwrite: object, append: bool = False, resume: bool = False, keys: Sequence[str] = ()
) -> Mode:
    if isinstance(overwrite, str) and overwrite != "partitions":
        raise ValueError(f"overwrite is True, False or 'partitions', not {overwrite!r}")
    if overwrite == "partitions" and not keys:
        raise ValueError('overwrite="partitions" needs partition_on=, in to_parquet or to_ipc')
    if append and overwrite:
        raise ValueError("pass append= or overwrite=, and not both")
    return Mode(bool(append), overwrite == "partitions", bool(resume))


def to_parquet(
    rows: TensorList | Table,
    path: Location,
    *,
    column: str | None = None,
    compression: str | None = "snappy",
    partition_on: Iterable[str] | str | None = None,
    overwrite: bool | Literal["partitions"] = False,
    append: bool = False,
    resume: bool = False,
    compute: bool = True,
    storage_options: StorageOptions = None,
) -> Any:
    """Write a folder of Parquet files, which appears whole or not at all.

    Parameters
    ----------
    rows
        A table, or a list with its kept columns. Complex values become ``struct<real, imag>``.
    path
        The folder, or its fsspec URL.
    column
        A list's name; by default the one they were read under, or else ``"values"``.
    compression
        One of pyarrow's codecs, or None.
    partition_on
        Columns whose values name folders, as in ``lang=en/``. Each block makes a file for each key
        in it, so sort by the keys first if there are many.
    overwrite
        True replaces an earlier output of daskops. A folder that holds anything else is never
        replaced. ``"partitions"`` replaces only the keys that these rows have.
    append
        Add the rows after those of an earlier output, if there is one. It must have the same
        columns, types and keys.
    resume
        If this call fails or is killed, keep its finished parts, so that the same call with
        ``resume=True`` does only the rest. If the files, the blocks or any step have changed, or
        cannot be shown to be the same, all is written again.
    compute
        False gives a lazy result, for ``dask.compute`` or its own ``compute()``. Several of those
        share one pass over the rows.
    storage_options
        Passed to fsspec.

    Returns
    -------
    Written
        How much this call wrote, or with ``compute=False`` a lazy result that gives that.

    Examples
    --------
    >>> do.to_parquet(do.tensor_list([[1, 2], [3]]), "tokens").rows
    2
    >>> _ = do.to_parquet(do.tensor_list([[4]]), "tokens", append=True)
    >>> len(do.read_parquet("tokens"))
    3
    """
    keys = column_names(partition_on or (), "partition_on")
    mode = _mode(overwrite, append, resume, keys)
    parts = Parts(frame_of(rows, "to_parquet"), column, keys)
    only_pyarrow = settings.forces_pyarrow("writer")
    encoder_for = partial(parquet_encoder, compression=compression, only_pyarrow=only_pyarrow)
    encoding = Encoding(PARQUET.suffixes[0], encoder_for, f"{compression} {only_pyarrow}")
    locate = partial(locate_output, path, PARQUET.name, bool(overwrite), storage_options)
    return parts.write(locate, encoding, mode, is_lazy=not compute)


def to_ipc(
    rows: TensorList | Table,
    path: Location,
    *,
    column: str | None = None,
    compression: str | None = None,
    partition_on: Iterable[str] | str | None = None,
    overwrite: bool | Literal["partitions"] = False,
    append: bool = False,
    resume: bool = False,
    compute: bool = True,
    storage_options: StorageOptions = None,
) -> Any:
    """Write a folder of Arrow IPC files, which appears whole or not at all.

    Parameters
    ----------
    rows, path, column, partition_on, overwrite, append, resume, compute, storage_options
        As for `to_parquet`.
    compression
        None, ``"lz4"`` or ``"zstd"``.

    Examples
    --------
    >>> do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens").values
    3
    """
    keys = column_names(partition_on or (), "partition_on")
    mode = _mode(overwrite, append, resume, keys)
    parts = Parts(frame_of(rows, "to_ipc"), column, keys)
    encode = ipc_encoder(compression)
    encoding = Encoding(IPC.suffixes[0], lambda schema: encode, str(compression))
    locate = partial(locate_output, path, IPC.name, bool(overwrite), storage_options)
    return parts.write(locate, encoding, mode, is_lazy=not compute)


def to_npy(
    rows: TensorList | Table | Dense,
    path: Location,
    *,
    overwrite: bool = False,
    compute: bool = True,
    storage_options: StorageOptions = None,
) -> Any:
    """Write ``tensor.npy`` and ``lengths.npy`` in a folder, which appears whole or not at all.

    ``is_null.npy`` is added if a row is null, and a file for each other column. Unknown sizes are
    computed first.

    Parameters
    ----------
    rows
        A list, or a table with one list column. Other columns must be numeric. Or a dask or NumPy
        array, which is written as one file for `read_array`.
    path
        The folder, or its fsspec URL. For an array, a name that ends in ``.npy``.
    overwrite
        Replace an earlier output of daskops, or for an array another such file.
    compute
        As for `to_parquet`. Unknown sizes are still computed now.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_npy(do.tensor_list([[1, 2], [3]]), "flat")
    >>> np.load("flat/tensor.npy"), np.load("flat/lengths.npy")
    (array([1, 2, 3]), array([2, 1]))
    >>> do.to_npy(do.complex_abs([3 + 4j, 1j]), "magnitudes.npy").values
    2
    """
    _mode(overwrite)
    if not isinstance(rows, TensorList | Table):
        return write_array(rows, path, overwrite, storage_options, is_lazy=not compute)
    output = locate_output(path, NPY.name, overwrite, storage_options)
    plan = partial(npy_folder.plan_npy, Arrays(frame_of(rows, "to_npy"), NPY))
    return write_now(output, plan) if compute else write_later(output, plan)


def to_zarr(
    rows: TensorList | Table,
    path: Location,
    *,
    overwrite: bool = False,
    compute: bool = True,
    storage_options: StorageOptions = None,
) -> Any:
    """Write a Zarr group with the arrays of `to_npy`. Needs the ``zarr`` extra.

    Parameters
    ----------
    rows
        A list with one ragged axis, or a table with one such column. Others must be numeric.
    path
        The folder, or its fsspec URL.
    overwrite
        Replace an earlier output of daskops.
    compute
        As for `to_npy`.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> import zarr
    >>> _ = do.to_zarr(do.tensor_list([[1, 2], [3]]), "rows.zarr")
    >>> zarr.open("rows.zarr")["lengths"][:]
    array([2, 1])
    """
    _mode(overwrite)
    frame = frame_of(rows, "to_zarr")
    output = locate_output(path, ZARR.name, overwrite, storage_options)
    import_zarr()  # its absence shows before any work
    plan = partial(zarr_group.plan_zarr, Arrays(frame, ZARR), settings.blocksize())
    return write_now(output, plan) if compute else write_later(output, plan)
