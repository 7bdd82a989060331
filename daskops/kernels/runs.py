"""Copy runs of values between arrays: the one move behind taking, slicing, padding and packing."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from daskops.kernels.arrays import NDArray, entry_size, kernel_input
from daskops.kernels.memory import allocate


def offsets_of(lengths: npt.ArrayLike) -> NDArray:
    """Where each row starts, followed by where the last one ends."""
    lengths = np.asarray(lengths, np.int64)
    offsets = allocate(len(lengths) + 1, np.int64)
    offsets[0] = 0
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _loops() -> Any:
    from daskops.kernels import runs_jit

    return runs_jit


def is_plain(array: NDArray) -> bool:
    """Whether its entries can be moved as bytes, and have any."""
    return bool(array.size) and not array.dtype.hasobject and array.dtype.kind != "T"


def as_words(*arrays: NDArray) -> tuple[list[NDArray], int]:
    """Contiguous arrays of like entries as unsigned integers, and how many make an entry."""
    size = entry_size(arrays[0].dtype, arrays[0].shape[1:])
    word = math.gcd(size, 8)  # every processor that numba supports can load one from any address
    return [array.reshape(-1).view(np.uint8).view(f"u{word}") for array in arrays], size // word


def _counts(counts: NDArray) -> NDArray:
    return kernel_input(counts.astype(np.int64, copy=False))


def run_positions(
    starts: NDArray, counts: NDArray, step: int = 1, dtype: npt.DTypeLike = np.int64
) -> NDArray:
    """The index of every value of every run."""
    out = allocate(counts.sum(), dtype)
    _loops().count_up(_counts(starts), _counts(counts), step, out)
    return out


def copy_runs(
    source: NDArray, source_starts: NDArray, out: NDArray, out_starts: NDArray, counts: NDArray
) -> None:
    """Copy `counts[i]` values along axis 0 for each run i, into the contiguous `out`."""
    if not out.size or not source.size:
        return
    if not is_plain(source):
        out[run_positions(out_starts, counts)] = source[run_positions(source_starts, counts)]
        return
    (here, there), words = as_words(kernel_input(source), out)
    starts = _counts(source_starts), _counts(out_starts)
    _loops().copy_runs(here, starts[0], there, starts[1], _counts(counts), words)


def gather_runs(source: NDArray, starts: NDArray, counts: NDArray) -> NDArray:
    """The runs, end to end."""
    out = allocate((counts.sum(), *source.shape[1:]), source.dtype)
    if is_plain(out):
        (here, there), words = as_words(kernel_input(source), out)
        _loops().gather_runs(here, _counts(starts), _counts(counts), words, there)
    elif out.size:
        out[...] = source[run_positions(starts, counts)]
    return out


def interleave(first: NDArray, second: NDArray, out: NDArray) -> NDArray:
    """Fill `out` from two vectors in turn, in one pass where NumPy takes two."""
    word = f"u{out.itemsize}"
    parts = [kernel_input(part.astype(out.dtype, copy=False)) for part in (first, second)]
    _loops().interleave(parts[0].view(word), parts[1].view(word), out.view(word))
    return out


def repeat(entries: NDArray, counts: NDArray) -> NDArray:
    """``np.repeat`` along axis 0."""
    if not is_plain(entries) or len(entries) != len(counts):
        return np.repeat(entries, counts, axis=0)
    out = allocate((counts.sum(), *entries.shape[1:]), entries.dtype)
    (here, there), words = as_words(kernel_input(entries), out)
    _loops().repeat(here, _counts(counts), words, there)
    return out


def keep_marked(values: NDArray, lengths: NDArray, mask: NDArray) -> tuple[NDArray, NDArray]:
    """The values that a vector of bools marks, and how many of them each run has."""
    marks = kernel_input(mask).view(np.uint8)
    counts = allocate(len(lengths), np.int64)
    total = _loops().count_marked(marks, _counts(lengths), counts)
    if total == len(values) == len(mask):
        return values, lengths
    if not is_plain(values) or len(values) != len(mask):
        return values[mask], counts
    out = allocate((total + 1, *values.shape[1:]), values.dtype)
    (here, there), words = as_words(kernel_input(values), out)
    _loops().keep_marked(here, marks, words, there)
    return out[:total], counts


def fill_where_empty(out: NDArray, lengths: NDArray, value: NDArray) -> None:
    """Set the entry of each run of no values, in the contiguous `out`."""
    if out.size:
        entry = np.full((1, *out.shape[1:]), value, out.dtype)
        (there, here), _ = as_words(out, entry)
        _loops().fill_where_empty(_counts(lengths), here, there)
