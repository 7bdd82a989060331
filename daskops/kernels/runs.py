"""Copy runs of items between arrays: the one move behind taking, slicing, padding and packing."""

import math

import numpy as np
import numpy.typing as npt

from daskops.kernels.arrays import NDArray, kernel_input
from daskops.kernels.memory import allocate


def offsets_of(lengths: npt.ArrayLike) -> NDArray:
    """Where each row starts, followed by where the last one ends."""
    lengths = np.asarray(lengths, np.int64)
    offsets = allocate(len(lengths) + 1, np.int64)
    offsets[0] = 0
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def run_positions(starts: NDArray, counts: NDArray, step: int = 1) -> NDArray:
    """The index of every item of every run."""
    offsets = offsets_of(counts)
    return np.repeat(starts - offsets[:-1] * step, counts) + np.arange(offsets[-1]) * step


def copy_runs(
    source: NDArray, source_starts: NDArray, out: NDArray, out_starts: NDArray, counts: NDArray
) -> None:
    """Copy `counts[i]` items along axis 0 for each run i, into the contiguous `out`."""
    if not out.size or not source.size:
        return
    if source.dtype.hasobject or source.dtype.kind == "T":
        out[run_positions(out_starts, counts)] = source[run_positions(source_starts, counts)]
        return
    from daskops.kernels import runs_jit

    size = source.nbytes // len(source)
    word = math.gcd(source.dtype.alignment, 8)
    runs_jit.copy_runs(
        kernel_input(source).reshape(-1).view(f"u{word}"),
        kernel_input(source_starts),
        out.reshape(-1).view(f"u{word}"),
        kernel_input(out_starts),
        kernel_input(counts),
        size // word,
    )


def gather_runs(source: NDArray, starts: NDArray, counts: NDArray) -> NDArray:
    """The runs, end to end."""
    offsets = offsets_of(counts)
    out = allocate((offsets[-1], *source.shape[1:]), source.dtype)
    copy_runs(source, starts, out, offsets[:-1], counts)
    return out


def interleave(first: NDArray, second: NDArray, out: NDArray) -> NDArray:
    """Fill `out` from two vectors in turn, in one pass where NumPy takes two."""
    from daskops.kernels import runs_jit

    word = f"u{out.itemsize}"
    parts = [kernel_input(part.astype(out.dtype, copy=False)) for part in (first, second)]
    runs_jit.interleave(parts[0].view(word), parts[1].view(word), out.view(word))
    return out


def repeat(entries: NDArray, counts: NDArray) -> NDArray:
    """``np.repeat`` along axis 0."""
    return np.repeat(entries, counts, axis=0)
