"""Read .npy files, SigMF recordings, audio and raw values as one dask array."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import dask.array as da
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from daskops import settings
from daskops.api.arguments import at_least, optional_dtype
from daskops.api.dask_array import Array
from daskops.graph.array_grids import (
    Box,
    Chunks,
    contiguous_steps,
    from_boxes,
    position_of,
    shape_of,
)
from daskops.graph.entries import Entries
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Mapped
from daskops.io.array_files import StoredArray, open_arrays
from daskops.kernels.block_cuts import in_steps
from daskops.kernels.ndarrays import NDArray
from daskops.storage.locations import Locations, StorageOptions
from daskops.storage.path_listings import list_paths
from daskops.utils import printable


class _BlockReader:
    """Reads boxes of some arrays that are joined along axis 0. Each is contiguous in one file."""

    def __init__(self, arrays: Sequence[StoredArray]) -> None:
        self._arrays = arrays
        self._first_rows = list(accumulate((array.shape[0] for array in arrays[:-1]), initial=0))

    def __call__(self, box: Box) -> NDArray:
        corner = tuple(side.start for side in box)
        index = 0
        if corner:
            index = bisect_right(self._first_rows, corner[0]) - 1
            corner = (corner[0] - self._first_rows[index], *corner[1:])
        array = self._arrays[index]
        order = slice(None, None, -1 if array.is_fortran else 1)
        shape = shape_of(box)
        values = array.read(position_of(corner[order], array.shape[order]), math.prod(shape))
        return values.reshape(shape, order="F" if array.is_fortran else "C")


def _chunks(arrays: Sequence[StoredArray], blocksize: int) -> Chunks:
    """Cuts that suit the longest of the arrays give contiguous blocks in the others too."""
    longest = max(arrays, key=lambda array: array.shape)
    if not longest.shape:
        return ()
    lengths = [array.shape[0] for array in arrays]
    order = slice(None, None, -1 if longest.is_fortran else 1)
    steps = contiguous_steps(longest.shape[order], longest.dtype.itemsize, blocksize)[order]
    extents = [lengths, *([size] for size in longest.shape[1:])]
    return tuple(map(in_steps, extents, steps))


def _as_dask(arrays: Sequence[StoredArray], blocksize: int) -> da.Array:
    """For arrays that are stored in one order."""
    name = f"read-array-{tokenize([array.token for array in arrays], blocksize)}"
    read, chunks, dtype = _BlockReader(arrays), _chunks(arrays, blocksize), arrays[0].dtype
    if not chunks or any(len(sizes) > 1 for sizes in chunks[1:]):
        return from_boxes(name, read, chunks, dtype)
    inner = arrays[0].shape[1:]
    edges = pairwise(accumulate(chunks[0], initial=0))
    boxes = [(slice(*edge), *(slice(0, size) for size in inner)) for edge in edges]
    stream = Mapped(
        name=name, count=len(boxes), function=read, arguments=boxes, reader="read-array"
    )
    return Array.of(Entries(stream, Partitioning.known(chunks[0], blocksize), dtype, inner))


def _require_alike(arrays: Sequence[StoredArray]) -> None:
    first = arrays[0]
    have_scales = any(array.has_scale for array in arrays)
    for array in arrays if len(arrays) > 1 else ():
        if not array.shape:
            problem = "it has no axis, so it cannot be joined to other files"
        elif array.dtype != first.dtype or (have_scales and array.kind != first.kind):
            problem = f"it holds {array.kind}, but {first.file.label} holds {first.kind}"
        elif array.shape[1:] != first.shape[1:]:
            problem = (
                f"its shape {array.shape} does not continue the shape {first.shape} of "
                f"{first.file.label} along axis 0"
            )
        else:
            continue
        raise ValueError(f"{array.file.label}: {printable(problem)}")


def read_array(
    path: Locations,
    *,
    dtype: DTypeLike | None = None,
    offset: int = 0,
    blocksize: int | str = "auto",
    storage_options: StorageOptions = None,
) -> da.Array:
    """Read .npy, WAV or FLAC files, SigMF recordings or raw values, lazily, as one dask array.

    Its chunks are known, each is read by itself, and its byte order is the machine's. A pickle is
    never read. Integers are not scaled, SigMF's complex ones become complex floats, and several
    channels become a second axis.

    Parameters
    ----------
    path
        A file, folder, glob or fsspec URL, or a list of them. Files are joined along axis 0. Either
        file of a SigMF recording stands for both.
    dtype
        The type of raw values, such as ``"complex64"``, ``">i2"`` or ``"(2,)i2"`` for pairs. It
        casts nothing: a file that tells its own dtype must agree with it. It also gives the byte
        order of a recording whose datatype lacks one.
    offset
        How many bytes to skip at the start of each raw file. Without it, a file that plainly has a
        header, as HDF5 does, is refused.
    blocksize
        The largest size of a chunk, in bytes or like ``"32MiB"``.
    storage_options
        Passed to fsspec.

    Notes
    -----
    In a folder or a glob, notes, backups and sidecars such as ``.json``, ``.xml`` and ``.hdr`` are
    passed over. Raw files must share a suffix with the rest, and an unfinished file such as
    ``b.npy.part`` is an error. A folder from Dask's ``to_npy_stack`` is read if it was stacked
    along axis 0.

    All that follows an `offset` is read as values. In a WAV file they end where its samples do, and
    an offset inside its header is an error.

    SigMF recordings are joined only if their datatypes agree, apart from byte order. One that
    requires an extension is refused. ``core:sha512`` is not checked, since no task reads a whole
    file.

    WAV and FLAC need ``soundfile``. Such files are joined only if their encodings and their rates
    agree. 24 bits become int32, and 8 bits in a WAV file are uint8, with silence at 128.

    Reductions share one pass unless the array has to be cut along an inner axis. That is so if one
    entry of axis 0 is larger than a block, or a large file is in Fortran order.

    Examples
    --------
    >>> np.array([3 + 4j, 5 + 12j], "complex64").tofile("capture.bin")
    >>> do.complex_abs(do.read_array("capture.bin", dtype="complex64")).compute()
    array([ 5., 13.], dtype=float32)
    """
    raw_dtype = optional_dtype(dtype)
    if raw_dtype is not None and (raw_dtype.hasobject or not raw_dtype.itemsize):
        raise TypeError(f"dtype= must give each value a fixed size, which {raw_dtype} does not")
    offset = at_least(offset, 0, "offset")
    size = settings.blocksize(blocksize)
    arrays = open_arrays(list_paths(path, storage_options), raw_dtype, offset)
    _require_alike(arrays)
    with_rows = [array for array in arrays if array.shape[:1] != (0,)] or arrays[:1]
    runs = groupby(with_rows, key=lambda array: array.is_fortran)
    parts = [_as_dask(list(run), size) for _, run in runs]
    return parts[0] if len(parts) == 1 else da.concatenate(parts)
