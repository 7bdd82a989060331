"""The one door by which users' arrays come in. What is lazy or mapped stays so."""

import mmap
import os
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from daskops import settings
from daskops.graph import streams
from daskops.graph.entries import Dense, as_numpy
from daskops.graph.layers import array_graph
from daskops.kernels.ndarrays import DType, NDArray, Shape, entry_size, read_only, require_dense
from daskops.plan.dask_dataframes import partitions_of

# A smaller mapped array costs less to read than a graph for it would.
_SMALLEST_LEFT_MAPPED = 2**16


class _MappedFile(NamedTuple):
    """Where an array is in a file, so that another process can map it too."""

    path: str
    inode: int
    offset: int
    dtype: DType
    shape: Shape
    strides: Shape


def _mapped_again(place: _MappedFile) -> "_Sliced":
    try:
        data = np.memmap(place.path, np.uint8, "r")
    except OSError as error:
        raise OSError(error.errno, f"{error}; every worker must see a memmap's file") from None
    return _Sliced(np.ndarray(place.shape, place.dtype, data, place.offset, place.strides), place)


class _Sliced:
    """Shows Dask only the slices of an array, which it would otherwise copy, or hash, whole."""

    def __init__(self, array: Any, place: _MappedFile | None = None) -> None:
        self._array, self._place = array, place
        self.shape, self.dtype, self.ndim = tuple(array.shape), array.dtype, len(array.shape)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        block = as_numpy(self._array[key])
        # A view of a mapping would change with its file.
        return read_only(block if _whole_mapping(block) is None else block.copy())

    def __reduce__(self) -> tuple[Callable[..., "_Sliced"], tuple[object, ...]]:
        if self._place is not None and _inode_at(self._place.path) == self._place.inode:
            return _mapped_again, (self._place,)
        if isinstance(self._array, np.ndarray) or _can_be_pickled(self._array):
            return _Sliced, (self._array,)
        return _Sliced, (self[(slice(None),) * self.ndim],)  # an HDF5 dataset, for one


def _can_be_pickled(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (TypeError, ValueError, NotImplementedError, AttributeError, pickle.PicklingError):
        return False
    return True


def _inode_at(path: str) -> int | None:
    return os.stat(path).st_ino if os.path.exists(path) else None


def _whole_mapping(array: NDArray) -> NDArray | None:
    """The array that was made straight on a mapping, if this one is a view of such."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    owner = array.base.obj if isinstance(array.base, memoryview) else array.base
    return array if isinstance(owner, mmap.mmap) else None


def _place_in_file(array: NDArray, whole: NDArray) -> _MappedFile | None:
    if not isinstance(whole, np.memmap) or whole.filename is None or whole.mode == "c":
        return None
    path = os.fspath(whole.filename)
    if (inode := _inode_at(path)) is None:
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return _MappedFile(path, inode, offset, array.dtype, array.shape, array.strides)


def _in_blocks(array: _Sliced, stored_chunks: object = None) -> da.Array:
    """Blocks are whole chunks of a chunked store, and else whole rows where those are small."""
    chunks: Any = -1
    if not array.dtype.hasobject and array.dtype.itemsize and all(array.shape):
        limit = settings.blocksize()
        has_chunks = isinstance(stored_chunks, tuple) and len(stored_chunks) == array.ndim
        takes_rows = not has_chunks and entry_size(array.dtype, array.shape[1:]) <= limit
        chunks = da.core.normalize_chunks(
            {0: "auto"} if takes_rows else "auto",
            array.shape,
            limit=limit,
            dtype=array.dtype,
            previous_chunks=stored_chunks if has_chunks else None,
        )
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, chunks, name=False, asarray=False, fancy=False, meta=meta)


def _numpy_dtype(dtype: Any) -> DType:
    dtype = dtype.categories.dtype if dtype == "category" else dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind not in "SU" else np.dtype(object)


def _of_dataframe(frame: Any, assumes_nulls: bool) -> da.Array:
    """pandas' own dtypes for numbers become NumPy's: floats, if they must hold nulls as NaN."""
    from dask.dataframe.utils import make_meta

    table = frame.to_frame(name=0) if frame.ndim == 1 else frame
    pandas_dtypes = dict(table.dtypes)
    dtypes = {name: _numpy_dtype(dtype) for name, dtype in pandas_dtypes.items()}
    with_nulls = [
        name
        for name, dtype in dtypes.items()
        if dtype.kind in "biu" and not isinstance(pandas_dtypes[name], np.dtype)
    ]
    if with_nulls and not assumes_nulls:
        has_null = table[with_nulls].isna().any().compute()
        with_nulls = [name for name in with_nulls if has_null[name]]
    dtypes |= dict.fromkeys(with_nulls, np.dtype(np.float64))
    typed = frame.astype(dtypes[0] if frame.ndim == 1 else dtypes)
    stream = streams.apply("to-numpy", np.asarray, partitions_of(typed), token="")
    name, meta = f"values-{streams.digest(stream.name)}", np.asarray(make_meta(typed))
    chunks = ((np.nan,) * stream.count, *((size,) for size in meta.shape[1:]))
    return da.Array(array_graph(name, stream, meta.ndim), name, chunks, meta=meta)


def as_lazy(value: Any, *, assumes_nulls: bool = False) -> da.Array | None:
    """A dask array of a value that is lazy or mapped, holding none of it. None for any other.

    The dtype of pandas' nullable integers depends on whether there is a null, so they are searched
    now. A caller for whom floats would do as well spares that with `assumes_nulls`.
    """
    if isinstance(value, da.Array):
        return value
    if hasattr(value, "to_dask_array"):
        return _of_dataframe(value, assumes_nulls)
    if isinstance(value, np.ndarray):
        whole = _whole_mapping(value) if value.nbytes >= _SMALLEST_LEFT_MAPPED else None
        if whole is None or isinstance(value, np.ma.MaskedArray):
            return None
        return _in_blocks(_Sliced(np.asarray(value), _place_in_file(value, whole)))
    if hasattr(value, "tocsr") and not hasattr(value, "__array_function__"):
        require_dense(value)  # SciPy's, which would pass for an array in a file
    is_sliceable = getattr(value, "shape", ()) and hasattr(value, "__getitem__")
    is_in_memory = hasattr(value, "__array_function__") or hasattr(value, "to_frame")
    if not is_sliceable or is_in_memory or not isinstance(getattr(value, "dtype", None), np.dtype):
        return None
    if hasattr(value, "dims") and getattr(value, "chunks", None) is not None:  # xarray, on Dask
        return as_lazy(value.data)
    return _in_blocks(
        _Sliced(value), getattr(value, "shards", None) or getattr(value, "chunks", None)
    )


def as_dense(value: object) -> Dense:
    lazy = as_lazy(value)
    return as_numpy(value) if lazy is None else lazy
