"""The table of reductions: how each one reduces rows, and how it combines whole blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskops.kernels.arrays import DType, NDArray, kernel_input, part_dtype
from daskops.kernels.memory import allocate
from daskops.kernels.runs import fill_where_empty
from daskops.kernels.within_rows import equal_length_groups


class Options(NamedTuple):
    dtype: DType  # of the result
    ddof: float = 0


class Summary(NamedTuple):
    """What a reduction over all values keeps of one block."""

    size: int
    value: Any = 0
    extra: Any = 0


@dataclass(frozen=True)
class Reduction:
    numpy: Callable[..., Any]  # gives the result's dtype, and is the definition
    rows: Callable[[NDArray, NDArray, Options], NDArray]  # anything, for an empty row
    summarise: Callable[[NDArray, Options], tuple[Any, ...]]  # flat values, never empty
    combine: Callable[[NDArray, NDArray, NDArray, Options], Any]  # sizes, values, extras
    identity: Any = None  # the result for no values, if there is one

    def result_dtype(self, dtype: DType, wanted: Any = None) -> DType:
        cast = {} if wanted is None else {"dtype": np.dtype(wanted)}
        return np.asarray(self.numpy(np.ones(1, dtype), **cast)).dtype

    def define(self, row: NDArray, axes: tuple[int, ...], options: Options) -> NDArray:
        """NumPy's answer for one row, with floats accumulated in double precision."""
        wide = row.astype(np.result_type(row, float)) if row.dtype.kind in "fc" else row
        flat = merge_axes_into_rows(wide, np.zeros(0, np.int64), axes[1:])[0]
        extra = {"ddof": options.ddof} if options.ddof else {}
        return np.asarray(self.numpy(flat, axis=0, **extra)).astype(options.dtype)


def _loops() -> Any:
    from daskops.kernels import reductions_jit

    return reductions_jit


def _flat(values: NDArray) -> NDArray:
    """Values as one run of real numbers of a type that numba has."""
    if values.dtype.kind not in "biufc" or values.dtype == np.float16:
        values = values.astype(np.float32)
    values = kernel_input(values.astype(values.dtype.newbyteorder("="), copy=False))
    return values.reshape(-1).view(np.uint8 if values.dtype == bool else part_dtype(values.dtype))


def _run(
    loop: Any, values: NDArray, flat: NDArray, lengths: NDArray, *args: Any, out: DType
) -> NDArray:
    """Call a compiled loop for a result of one item a row."""
    if lengths.sum() != len(values):
        raise ValueError("a block's lengths do not match its values")
    result = allocate((len(lengths), *values.shape[1:]), out)
    lanes = result.reshape(-1).view(part_dtype(out))
    if lanes.size:
        loop(flat, kernel_input(lengths), lanes.size // len(lengths), *args, lanes)
    return result


def _is_extended(dtype: DType) -> bool:
    return dtype.char in "gG"


def _by_numpy(function: Any, values: NDArray, lengths: NDArray, dtype: DType) -> NDArray:
    """The slow road, for dtypes that the loops lack."""
    out = np.zeros((len(lengths), *values.shape[1:]), dtype)
    for rows, positions in equal_length_groups(lengths):
        out[rows] = function(values[positions], axis=1)
    return out


def _wide(dtype: DType) -> DType:
    """The dtype to accumulate in: float32 sums of large coordinates drift."""
    if dtype.kind in "biu":
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.result_type(dtype, np.float64)


def _total(values: NDArray, lengths: NDArray, options: Options, mean: bool = False) -> NDArray:
    dtype = options.dtype
    if _is_extended(dtype) or _is_extended(values.dtype) or (mean and dtype.kind in "biu"):
        return _by_numpy(partial(np.mean if mean else np.sum, dtype=dtype), values, lengths, dtype)
    wide = _wide(dtype)
    exact = np.can_cast(values.dtype, dtype) or (mean and values.dtype.kind in "biu")
    if not exact or (values.dtype.kind == "c") != (dtype.kind == "c"):
        values = values.astype(dtype)
    out = dtype if dtype in (np.float32, np.complex64) else wide
    zero = part_dtype(wide).type(0)
    result = _run(_loops().sums, values, _flat(values), lengths, zero, mean, out=out)
    return result.astype(dtype, copy=False)


def _moments(values: NDArray, lengths: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's mean, and its sum of squared distances from that mean."""
    wide = np.result_type(values.dtype, np.float64)
    means = _total(values, lengths, Options(wide), mean=True)
    if _is_extended(wide):
        distances = np.abs(values - np.repeat(means, lengths, axis=0))
        return means, _total(distances**2, lengths, Options(distances.dtype))
    loop = _loops().squared_deviations
    squares = _run(loop, values, _flat(values), lengths, _flat(means), out=wide)
    return means, squares.real + squares.imag


def _spread(squares: Any, counts: Any, options: Options, root: bool) -> NDArray:
    variance = squares / np.maximum(counts - options.ddof, 0)
    return (np.sqrt(variance) if root else variance).astype(options.dtype)


def _spread_of_rows(values: NDArray, lengths: NDArray, options: Options, root: bool) -> NDArray:
    counts = lengths.reshape(-1, *[1] * (values.ndim - 1))
    return _spread(_moments(values, lengths)[1], counts, options, root)


def _spread_of_blocks(
    sizes: NDArray, means: NDArray, squares: NDArray, options: Options, root: bool
) -> NDArray:
    mean = (means * sizes).sum() / sizes.sum()
    between = (np.abs(means - mean) ** 2 * sizes).sum()
    return _spread(squares.sum() + between, sizes.sum(), options, root)


def _ordering(dtype: DType, largest: bool) -> list[Any]:
    """(flip, fold, shift) that turn a value's bits into a signed integer, largest for the winner.

    Integer maxima vectorise and floating ones do not. The bits are XORed with `flip` (which
    reverses the order for a minimum), a negative result is XORed with `fold` (floats are sign
    and magnitude), and `shift` is subtracted, so that negative NaNs wrap round to the top.
    """
    bits = 8 * dtype.itemsize
    sign, everything = 1 << (bits - 1), (1 << bits) - 1
    if dtype.kind == "f":
        negative_nans = (1 << np.finfo(dtype).nmant) - 1
        numbers = [0 if largest else sign, sign - 1, negative_nans]
    else:
        numbers = [(0 if dtype.kind == "i" else sign) ^ (0 if largest else everything), 0, 0]
    return list(np.array(numbers, f"u{dtype.itemsize}").view(f"i{dtype.itemsize}"))


def _has_loop(dtype: DType) -> bool:
    return dtype.kind in "biuf" and dtype.isnative and not _is_extended(dtype)


def _extreme(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    if not _has_loop(values.dtype):
        return _by_numpy(np.max if largest else np.min, values, lengths, options.dtype)
    word = np.dtype(f"i{values.dtype.itemsize}")
    bits, ordering = kernel_input(values).reshape(-1).view(word), _ordering(values.dtype, largest)
    return _run(_loops().largest_keys, values, bits, lengths, *ordering, out=word).view(
        values.dtype
    )


def _position(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    if not _has_loop(values.dtype):
        return _by_numpy(np.argmax if largest else np.argmin, values, lengths, options.dtype)
    loop = _loops().extreme_positions
    return _run(loop, values, _flat(values), lengths, largest, out=options.dtype)


def _truth(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    return _extreme(values.astype(bool, copy=False), lengths, options, largest)


def _wide_sum(values: NDArray, options: Options) -> tuple[Any]:
    if not np.can_cast(values.dtype, options.dtype):
        values = values.astype(options.dtype)
    return (values.sum(dtype=_wide(options.dtype)),)


def _picking(function: Any, rows: Any, largest: bool, identity: Any = None) -> Reduction:
    """A reduction that gives the same when applied to its own results."""
    return Reduction(
        function,
        partial(rows, largest=largest),
        lambda values, _: (function(values),),
        lambda sizes, values, *_: function(values),
        identity,
    )


def _locating(function: Any, largest: bool) -> Reduction:
    def summarise(values: NDArray, _: Options) -> tuple[Any, Any]:
        position = function(values)
        return values[position], position

    def combine(sizes: NDArray, values: NDArray, positions: NDArray, _: Options) -> Any:
        block = function(values)
        return sizes[:block].sum() + positions[block]

    return Reduction(function, partial(_position, largest=largest), summarise, combine)


def _spreading(function: Any, root: bool) -> Reduction:
    return Reduction(
        function,
        partial(_spread_of_rows, root=root),
        lambda values, _: tuple(part[0] for part in _moments(values, np.array([len(values)]))),
        partial(_spread_of_blocks, root=root),
    )


REDUCTIONS = {
    "sum": Reduction(np.sum, _total, _wide_sum, lambda _, sums, *__: sums.sum(), identity=0),
    "mean": Reduction(
        np.mean, partial(_total, mean=True), _wide_sum, lambda n, sums, *_: sums.sum() / n.sum()
    ),
    "min": _picking(np.min, _extreme, largest=False),
    "max": _picking(np.max, _extreme, largest=True),
    "any": _picking(np.any, _truth, largest=True, identity=False),
    "all": _picking(np.all, _truth, largest=False, identity=True),
    "argmin": _locating(np.argmin, largest=False),
    "argmax": _locating(np.argmax, largest=True),
    "var": _spreading(np.var, root=False),
    "std": _spreading(np.std, root=True),
}


def reduce_rows(
    name: str, values: NDArray, lengths: NDArray, options: Options, empty: NDArray | None
) -> NDArray:
    """One result a row, in new memory; `empty` for a row with no values."""
    with np.errstate(all="ignore"):
        out = REDUCTIONS[name].rows(values, lengths, options)
    if empty is not None and name != "sum":  # whose loop gives 0 already
        fill_where_empty(out, lengths, empty)
    return out


def merge_axes_into_rows(
    values: NDArray, lengths: NDArray, axes: tuple[int, ...]
) -> tuple[NDArray, NDArray]:
    """Make the inner `axes` of `values` part of the ragged axis, so that they reduce with it."""
    if not axes:
        return values, lengths
    size = math.prod(values.shape[axis] for axis in axes)
    moved = np.moveaxis(values, axes, range(1, len(axes) + 1))
    return moved.reshape(len(values) * size, *moved.shape[len(axes) + 1 :]), lengths * size


def summarise(name: str, values: NDArray, options: Options) -> Summary:
    if not values.size:
        return Summary(0)
    with np.errstate(all="ignore"):
        return Summary(values.size, *REDUCTIONS[name].summarise(values.reshape(-1), options))


def combine(name: str, summaries: list[Summary], options: Options) -> NDArray | None:
    """The reduction of all values, or None if there are none."""
    columns = [np.array(column) for column in zip(*(part for part in summaries if part.size))]
    if not columns:
        return None
    with np.errstate(all="ignore"):
        result = REDUCTIONS[name].combine(columns[0], columns[1], columns[2], options)
        return np.asarray(result).astype(options.dtype)
