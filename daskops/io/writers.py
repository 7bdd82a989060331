"""The public writers. Each runs now, block by block on the workers."""

from collections.abc import Iterable
from functools import partial

from daskops import settings
from daskops.api.arguments import column_names
from daskops.api.collection_base import frame_of
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList
from daskops.formats.ipc.ipc_writer import ipc_encoder
from daskops.formats.parquet.parquet_writer import parquet_encoder
from daskops.graph.entries import Dense
from daskops.io import npy_folder, zarr_group
from daskops.io.npy_file import write_array
from daskops.io.part_files import Parts, Written
from daskops.io.registry import IPC, NPY, PARQUET, ZARR
from daskops.storage.locations import Location, StorageOptions, locate_output


def to_parquet(
    rows: TensorList | Table,
    path: Location,
    *,
    column: str | None = None,
    compression: str | None = "snappy",
    partition_on: Iterable[str] | str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Written:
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
        Replace an earlier output of daskops. A folder that holds anything else is never replaced.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> do.to_parquet(do.tensor_list([[1, 2], [3]]), "tokens").rows
    2
    """
    parts = Parts(
        frame_of(rows, "to_parquet"), column, column_names(partition_on or (), "partition_on")
    )
    only_pyarrow = settings.forces_pyarrow("writer")
    encoder_for = partial(parquet_encoder, compression=compression, only_pyarrow=only_pyarrow)
    locate = partial(locate_output, path, PARQUET.name, overwrite, storage_options)
    return parts.write(locate, PARQUET.suffixes[0], encoder_for)


def to_ipc(
    rows: TensorList | Table,
    path: Location,
    *,
    column: str | None = None,
    compression: str | None = None,
    partition_on: Iterable[str] | str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Written:
    """Write a folder of Arrow IPC files, which appears whole or not at all.

    Parameters
    ----------
    rows, path, column, partition_on, overwrite, storage_options
        As for `to_parquet`.
    compression
        None, ``"lz4"`` or ``"zstd"``.

    Examples
    --------
    >>> do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens").values
    3
    """
    parts = Parts(
        frame_of(rows, "to_ipc"), column, column_names(partition_on or (), "partition_on")
    )
    encode = ipc_encoder(compression)
    locate = partial(locate_output, path, IPC.name, overwrite, storage_options)
    return parts.write(locate, IPC.suffixes[0], lambda schema: encode)


def to_npy(
    rows: TensorList | Table | Dense,
    path: Location,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Written:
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
    if not isinstance(rows, TensorList | Table):
        return write_array(rows, path, overwrite, storage_options)
    state = frame_of(rows, "to_npy")
    return npy_folder.write_npy(state, locate_output(path, NPY.name, overwrite, storage_options))


def to_zarr(
    rows: TensorList | Table,
    path: Location,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Written:
    """Write a Zarr group with the arrays of `to_npy`. Needs the ``zarr`` extra.

    Parameters
    ----------
    rows
        A list with one ragged axis, or a table with one such column. Others must be numeric.
    path
        The folder, or its fsspec URL.
    overwrite
        Replace an earlier output of daskops.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> import zarr
    >>> _ = do.to_zarr(do.tensor_list([[1, 2], [3]]), "rows.zarr")
    >>> zarr.open("rows.zarr")["lengths"][:]
    array([2, 1])
    """
    state = frame_of(rows, "to_zarr")
    output = locate_output(path, ZARR.name, overwrite, storage_options)
    return zarr_group.write_zarr(state, output, settings.blocksize())
