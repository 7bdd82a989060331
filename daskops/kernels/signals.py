"""Convolution, correlation and the discrete Fourier transform of each row."""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskops import _core
from daskops.kernels.length_groups import by_length
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import DType, NDArray, as_int64, kernel_input
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_moves import slice_rows
from daskops.kernels.runs import gather_runs, offsets_of

Transform = Callable[..., NDArray]


def convolved_lengths(block: Ragged, taps: NDArray, mode: str, **_: object) -> NDArray:
    """NumPy lets the shorter of the two slide along the longer. An empty row stays empty."""
    lengths = block.lengths
    if mode == "full":
        counts = lengths + (len(taps) - 1)
    elif mode == "same":
        counts = np.maximum(lengths, len(taps))
    else:
        counts = np.abs(lengths - len(taps)) + 1
    return np.where(lengths, counts, 0)


def _with_loop(
    values: NDArray, taps: NDArray, dtype: DType, runs: tuple[NDArray, NDArray, NDArray]
) -> NDArray:
    lengths, skips, counts = map(as_int64, runs)
    word = f"u{dtype.itemsize}" if dtype.kind == "i" else dtype  # either sign wraps alike
    values, taps = (kernel_input(x.astype(dtype, copy=False)).view(word) for x in (values, taps))
    out = allocate(counts.sum(), dtype)
    _core.convolve(values, lengths, taps, skips, counts, out.view(word))
    return out


def _in_full(rows: NDArray, taps: NDArray) -> NDArray:
    """The slow road, for dtypes that the loop lacks."""
    out = np.zeros((len(rows), rows.shape[1] + len(taps) - 1), taps.dtype)
    shorter, longer = sorted((rows, taps[None]), key=lambda side: side.shape[1])
    for shift in range(shorter.shape[1]):
        out[:, shift : shift + longer.shape[1]] += shorter[:, shift, None] * longer
    return out


def _convolved(block: Ragged, taps: NDArray, skips: NDArray, counts: NDArray) -> NDArray:
    """`counts` entries of each row's full convolution, after the first `skips`."""
    values, dtype = block.values, taps.dtype
    if dtype.char in "gG":
        lengths = convolved_lengths(block, taps, "full")
        full = allocate(lengths.sum(), dtype)
        by_length(partial(_in_full, taps=taps), values, block.lengths, full, lengths)
        return gather_runs(full, offsets_of(lengths)[:-1] + skips, counts)
    loop = partial(_with_loop, runs=(block.lengths, skips, counts))
    if dtype.kind != "c":
        # Bools are counted as floats, which cannot wrap round to False.
        has_loop = dtype.kind in "iu" or dtype.char in "fd"
        carrier = dtype if has_loop else np.dtype(np.float32)
        return loop(values, taps, carrier).astype(dtype, copy=False)
    of_parts = partial(loop, dtype=np.dtype(np.float64))
    out = allocate(counts.sum(), dtype)
    out.real = of_parts(values.real, taps.real) - of_parts(values.imag, taps.imag)
    out.imag = of_parts(values.real, taps.imag) + of_parts(values.imag, taps.real)
    return out


def convolve(
    block: Ragged, taps: NDArray, mode: str, correlates: bool, rows_come_first: bool
) -> Ragged:
    """The taps have the dtype of the result."""
    lengths = block.lengths
    counts = convolved_lengths(block, taps, mode)
    excess = convolved_lengths(block, taps, "full") - counts
    if correlates:
        # It convolves with the second operand mirrored. If that is the longer, so is the cut.
        excess += lengths < len(taps) if rows_come_first else lengths > len(taps)
        if rows_come_first:
            taps = _conjugate(taps[::-1])
        else:
            block = block.with_values(_conjugate(slice_rows(block, None, None, -1).values))
    with np.errstate(all="ignore"):
        return Ragged(_convolved(block, taps, excess // 2, counts), counts)


def _conjugate(values: NDArray) -> NDArray:
    return values.conj() if values.dtype.kind == "c" else values


def _signal_lengths(block: Ragged) -> NDArray:
    """Those of the real signals whose spectra the rows are, taken to be even as NumPy does."""
    if (is_single := (block.lengths == 1) & ~block.null_mask()).any():
        row = block.name_row(int(is_single.argmax()))
        raise ValueError(f"{row} has one value, of which np.fft.irfft makes none; pass n=")
    return np.maximum(2 * (block.lengths - 1), 0)


def transformed_lengths(block: Ragged, function: Transform, n: int | None, **_: object) -> NDArray:
    if function is np.fft.irfft and n is None:
        return _signal_lengths(block)
    lengths = block.lengths if n is None else np.where(block.lengths, n, 0)
    return np.where(lengths, lengths // 2 + 1, 0) if function is np.fft.rfft else lengths


def transform(block: Ragged, function: Transform, n: int | None, norm: str | None) -> Ragged:
    values = block.values
    lengths = transformed_lengths(block, function, n)
    dtype = function(np.ones(2, values.dtype), norm=norm).dtype
    out = allocate((lengths.sum(), *values.shape[1:]), dtype)
    shortest = 2 if function is np.fft.irfft and n is None else 1
    along_rows = partial(function, n=n, norm=norm, axis=1)
    by_length(along_rows, values, block.lengths, out, lengths, shortest)
    return Ragged(out, lengths)
