"""The public writers. Each runs now, block by block on the workers."""

from collections.abc import Mapping
from typing import Any

from daskops import settings
from daskops.io import npy, zarr_group
from daskops.io.output import Output
from daskops.io.write_parts import Written, file_schema, ipc_encoder, parquet_encoder, write_parts
from daskops.ragged.tensor_list import TensorList, rows_of


def to_parquet(
    rows: TensorList,
    path: Any,
    *,
    column: str | None = None,
    compression: str | None = "snappy",
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write a folder of Parquet files, which appears whole or not at all.

    Parameters
    ----------
    rows
        The list. Its kept columns are written too; complex values become ``struct<real, imag>``.
    path
        The folder, or its fsspec URL.
    column
        The rows' name; by default the one they were read under, or else ``"values"``.
    compression
        One of pyarrow's codecs, or None.
    overwrite
        Replace an earlier output of daskops. A folder that holds anything else is never replaced.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> do.to_parquet(do.tensor_list([[1, 2], [3]]), "tokens").rows
    2
    """
    state = rows_of(rows, "to_parquet")
    schema = file_schema(state, column)
    encode = parquet_encoder(state, schema, compression)
    return write_parts(
        state, Output(path, "parquet", overwrite, storage_options), schema, ".parquet", encode
    )


def to_ipc(
    rows: TensorList,
    path: Any,
    *,
    column: str | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write a folder of Arrow IPC files, like `to_parquet`; `compression` is None, "lz4" or "zstd".

    Examples
    --------
    >>> do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens").values
    3
    """
    state = rows_of(rows, "to_ipc")
    schema = file_schema(state, column)
    return write_parts(
        state,
        Output(path, "ipc", overwrite, storage_options),
        schema,
        ".arrow",
        ipc_encoder(compression),
    )


def to_npy(
    rows: TensorList,
    path: Any,
    *,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write ``tensor.npy`` and ``lengths.npy`` in a folder, which appears whole or not at all.

    ``is_null.npy`` is added if a row is null, and a file for each kept column, which must be
    numeric. Unknown sizes are computed first.

    Examples
    --------
    >>> _ = do.to_npy(do.tensor_list([[1, 2], [3]]), "flat")
    >>> np.load("flat/tensor.npy"), np.load("flat/lengths.npy")
    (array([1, 2, 3]), array([2, 1]))
    """
    return npy.write_npy(rows_of(rows, "to_npy"), Output(path, "npy", overwrite, storage_options))


def to_zarr(
    rows: TensorList,
    path: Any,
    *,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write a Zarr group with the arrays of `to_npy`. Needs the ``zarr`` extra.

    Examples
    --------
    >>> import zarr
    >>> _ = do.to_zarr(do.tensor_list([[1, 2], [3]]), "rows.zarr")
    >>> zarr.open("rows.zarr")["lengths"][:]
    array([2, 1])
    """
    return zarr_group.write_zarr(
        rows_of(rows, "to_zarr"),
        Output(path, "zarr", overwrite, storage_options),
        settings.blocksize(),
    )
