"""The table of reductions: how each one reduces rows, and how it combines whole blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from daskops import _core
from daskops.kernels.length_groups import by_length
from daskops.kernels.memory import allocate, copied
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    as_int64,
    as_reals,
    as_words,
)
from daskops.kernels.runs import fill_where_empty, keep_marked
from daskops.kernels.sorts import has_keys, sort_values


class Options(NamedTuple):
    dtype: DType
    """That of the result."""
    ddof: float = 0
    q: float | None = None
    """Which quantile is wanted."""
    method: str = "linear"
    empty: NDArray | None = None
    """What a row with no values gives, for the loops that can see to that as they go."""

    def for_numpy(self) -> dict[str, Any]:
        if self.q is not None:
            return {"q": self.q, "method": self.method}
        return {"ddof": self.ddof} if self.ddof else {}


class Summary(NamedTuple):
    """What a reduction over all values keeps of one block."""

    size: int
    value: Any = 0
    extra: Any = 0


@dataclass(frozen=True, kw_only=True)
class Reduction:
    numpy: Callable[..., Any]
    """The definition, which also gives the result's dtype."""
    rows: Callable[[NDArray, NDArray, Options], NDArray]
    """Takes values and lengths. It may give anything for an empty row."""
    summarise: Callable[[NDArray, Options], tuple[Any, ...]] | None = None
    """Reduces axis 0 of some values, at least one. None if it needs all the values at once."""
    combine: Callable[[NDArray, NDArray, NDArray, Options], Any] | None = None
    """Takes the fields of the blocks' summaries."""
    identity: Any = None
    """The result for no values, if there is one."""
    for_nan: float | None = None
    """What NaN is replaced by, if NaN is skipped."""
    drops_nan: bool = False
    """Whether NaN is skipped by taking it out, since no number can stand for it."""

    def options_for(
        self, dtype: DType, wanted: DTypeLike | None = None, **parameters: Any
    ) -> Options:
        options = Options(dtype, **parameters)
        keywords = options.for_numpy() if options.q is not None else {}
        keywords |= {} if wanted is None else {"dtype": np.dtype(wanted)}
        return options._replace(dtype=np.asarray(self.numpy(np.ones(1, dtype), **keywords)).dtype)

    def define(self, row: NDArray, axes: tuple[int, ...], options: Options) -> NDArray:
        """NumPy's answer for one row, with floats accumulated in double precision."""
        in_floats = row.dtype.kind in "fc" or (row.dtype.kind == "i" and options.dtype.kind == "f")
        wide = row.astype(np.result_type(row, float)) if in_floats else row
        flat = merge_axes_into_rows(wide, np.zeros(0, np.int64), axes[1:])[0]
        return np.asarray(self.numpy(flat, axis=0, **options.for_numpy())).astype(options.dtype)


def _run(
    loop: Callable[..., None], values: NDArray, lengths: NDArray, *more: object, out: DType
) -> NDArray:
    """Call a compiled loop for a result of one value a row."""
    result = allocate((len(lengths), *values.shape[1:]), out)
    numbers = as_reals(result)
    if numbers.size:
        loop(as_reals(values), numbers.size // len(lengths), as_int64(lengths), *more, numbers)
    return result


def _as_totals(dtype: DType) -> DType:
    """Sums of signed integers wrap as those of unsigned ones do."""
    return np.dtype(np.uint64) if dtype.kind == "i" else dtype


def _is_extended(dtype: DType) -> bool:
    return dtype.char in "gG"


def _by_numpy(
    function: Callable[..., Any], values: NDArray, lengths: NDArray, dtype: DType
) -> NDArray:
    """The slow road, for dtypes that the loops lack."""
    out = np.zeros((len(lengths), *values.shape[1:]), dtype)
    return by_length(partial(function, axis=1), values, lengths, out, np.ones(len(out), np.int64))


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
    result = _run(_core.sums, values, lengths, mean, out=_as_totals(out)).view(out)
    return result.astype(dtype, copy=False)


def _moments(values: NDArray, lengths: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's mean, and its sum of squared distances from that mean."""
    wide = np.result_type(values.dtype, np.float64)
    means = _total(values, lengths, Options(wide), mean=True)
    if _is_extended(wide):
        distances = np.abs(values - np.repeat(means, lengths, axis=0))
        return means, _total(distances**2, lengths, Options(distances.dtype))
    squares = _run(_core.squared_deviations, values, lengths, as_reals(means), out=wide)
    return means, squares.real + squares.imag


def _spread(squares: Any, counts: Any, options: Options, root: bool, least: float) -> NDArray:
    """`least` is the divisor where `ddof` leaves none: 0 in ``np.var``, NaN in ``np.nanvar``."""
    variance = squares / np.where(counts > options.ddof, counts - options.ddof, least)
    return (np.sqrt(variance) if root else variance).astype(options.dtype)


def _spread_of_rows(
    values: NDArray, lengths: NDArray, options: Options, root: bool, least: float
) -> NDArray:
    counts = lengths.reshape(-1, *[1] * (values.ndim - 1))
    return _spread(_moments(values, lengths)[1], counts, options, root, least)


def _spread_of_blocks(
    sizes: NDArray, means: NDArray, squares: NDArray, options: Options, root: bool, least: float
) -> NDArray:
    mean = (means * sizes).sum(0) / sizes.sum()
    between = (np.abs(means - mean) ** 2 * sizes).sum(0)
    return _spread(squares.sum(0) + between, sizes.sum(), options, root, least)


def _ordering(dtype: DType, largest: bool) -> list[int]:
    """(flip, fold, shift) that turn a value's bits into a signed integer, largest for the winner.

    Integer maxima vectorise and floating ones do not. The bits are XORed with `flip` (which
    reverses the order for a minimum), a negative result is XORed with `fold` (floats are sign
    and magnitude), and `shift` is subtracted, so that negative NaNs wrap round to the top.
    """
    bits = 8 * dtype.itemsize
    sign = 1 << (bits - 1)
    everything = (1 << bits) - 1
    if dtype.kind == "f":
        negative_nans = (1 << np.finfo(dtype).nmant) - 1
        numbers = [0 if largest else sign, sign - 1, negative_nans]
    else:
        numbers = [(0 if dtype.kind == "i" else sign) ^ (0 if largest else everything), 0, 0]
    return as_words(np.array(numbers, f"u{dtype.itemsize}")).tolist()


def _has_loop(dtype: DType) -> bool:
    return dtype.kind in "biuf" and dtype.isnative and not _is_extended(dtype)


def _extreme(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    if not _has_loop(values.dtype):
        return _by_numpy(np.max if largest else np.min, values, lengths, options.dtype)
    bits = as_words(values).reshape(values.shape)
    ordering = _ordering(values.dtype, largest)
    empty = 0 if options.empty is None else as_words(options.empty.astype(values.dtype)).item()
    keys = _run(_core.largest_keys, bits, lengths, *ordering, empty, out=bits.dtype)
    return keys.view(values.dtype)


def _position(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    if not _has_loop(values.dtype):
        return _by_numpy(np.argmax if largest else np.argmin, values, lengths, options.dtype)
    return _run(_core.extreme_positions, values, lengths, largest, out=options.dtype)


def _truth(values: NDArray, lengths: NDArray, options: Options, largest: bool) -> NDArray:
    return _extreme(values.astype(bool, copy=False), lengths, options, largest)


def _wide_sum(values: NDArray, options: Options) -> tuple[Any]:
    if not np.can_cast(values.dtype, options.dtype):
        values = values.astype(options.dtype)
    wide = Options(_wide(options.dtype))
    if values.ndim == 1 and values.dtype == bool:
        return (wide.dtype.type(np.count_nonzero(values)),)
    if values.ndim == 1 and values.dtype == wide.dtype:  # NumPy adds these in pairs, more exactly
        return (values.sum(),)
    return (_total(values, np.array([len(values)]), wide)[0],)


def _product(values: NDArray, lengths: NDArray, options: Options) -> NDArray:
    dtype = options.dtype
    if not np.can_cast(values.dtype, dtype):
        values = values.astype(dtype)
    if not _has_loop(values.dtype) or not _has_loop(dtype):
        return _by_numpy(partial(np.prod, dtype=_wide(dtype)), values, lengths, dtype)
    products = _run(_core.products, values, lengths, out=_as_totals(_wide(dtype))).view(
        _wide(dtype)
    )
    return products.astype(dtype, copy=False)


def _wide_product(values: NDArray, options: Options) -> tuple[Any]:
    return (values.astype(options.dtype, copy=False).prod(0, _wide(options.dtype)),)


def _count_nonzero(values: NDArray, lengths: NDArray, options: Options) -> NDArray:
    return _total(values.astype(bool, copy=False), lengths, options)


def quantile(values: NDArray, q: float, method: Any, axis: int | None = None) -> Any:
    """NumPy's, except that its arithmetic does not make NaN of a neighbour that is infinite."""
    of: Callable[[NDArray], Any] = partial(np.quantile, q=q, method=method, axis=axis)
    if values.dtype.kind != "f" or not np.isinf(values).any():
        return of(values)
    largest = np.finfo(values.dtype).max
    finite = values[np.isfinite(values)]
    result = of(np.clip(values, finite.min(initial=largest), finite.max(initial=-largest)))
    # Marking the infinities keeps the order, so their quantile is the weight that they have.
    above, below = of(np.isposinf(values) * 1.0) > 0, of(np.isneginf(values) * -1.0) < 0
    return (result + np.where(above, np.inf, 0) - np.where(below, np.inf, 0)).astype(result.dtype)


def _define_nanquantile(values: NDArray, q: float, method: str, axis: int = 0) -> NDArray:
    def of_lane(lane: NDArray) -> Any:
        numbers = lane[~np.isnan(lane)]
        return quantile(numbers if len(numbers) else lane, q, method)

    return np.apply_along_axis(of_lane, axis, values)


def _quantile(values: NDArray, lengths: NDArray, options: Options) -> NDArray:
    """The median, unless the options name another."""
    is_median = options.q is None
    dtype = options.dtype
    if not has_keys(values) or options.method != "linear" or dtype not in (np.float32, np.float64):
        function: Callable[..., NDArray] = (
            np.median if is_median else partial(quantile, **options.for_numpy())
        )
        wide = np.dtype(np.float32) if values.dtype == np.float16 else values.dtype
        if values.dtype.kind == "i":  # NumPy subtracts neighbours, which can overflow
            wide = dtype

        def widened(rows: NDArray, axis: int) -> Any:
            return function(rows.astype(wide, copy=False), axis=axis)

        return _by_numpy(widened, values, lengths, dtype)
    out = allocate(len(lengths), dtype)
    q = 0.5 if options.q is None else float(options.q)
    _core.quantiles(as_reals(sort_values(values, lengths)), as_int64(lengths), q, is_median, out)
    return out


def _add_up(sizes: NDArray, sums: NDArray, *_: object) -> Any:
    return sums.sum(0)


def _average(sizes: NDArray, sums: NDArray, *_: object) -> Any:
    return sums.sum(0) / sizes.sum()


def _picking(
    function: Callable[..., NDArray], rows: Any, largest: bool, identity: Any = None
) -> Reduction:
    """A reduction that gives the same when applied to its own results."""
    return Reduction(
        numpy=function,
        rows=partial(rows, largest=largest),
        summarise=lambda values, _: (function(values, axis=0),),
        combine=lambda sizes, values, *_: function(values, axis=0),
        identity=identity,
    )


def _at(values: NDArray, positions: NDArray) -> Any:
    return np.take_along_axis(values, np.asarray(positions)[None], 0)[0]


def _locating(function: Callable[..., NDArray], largest: bool) -> Reduction:
    def summarise(values: NDArray, _: Options) -> tuple[Any, Any]:
        position = function(values, axis=0)
        return _at(values, position), position

    def combine(sizes: NDArray, values: NDArray, positions: NDArray, _: Options) -> Any:
        return _at(sizes.cumsum(0) - sizes + positions, function(values, axis=0))

    rows = partial(_position, largest=largest)
    return Reduction(numpy=function, rows=rows, summarise=summarise, combine=combine)


def _locating_numbers(function: Callable[..., NDArray], largest: bool) -> Reduction:
    """For a function that skips NaN. A block that has only NaN gives that as its value."""
    plain = _locating(function, largest)

    def summarise(values: NDArray, _: Options) -> tuple[Any, Any]:
        position = 0 if np.isnan(values).all() else function(values)
        return values[position], position

    return replace(plain, summarise=summarise, for_nan=-np.inf if largest else np.inf)


def _spreading(function: Callable[..., NDArray], root: bool, drops_nan: bool = False) -> Reduction:
    def summarise(values: NDArray, _: Options) -> tuple[Any, ...]:
        return tuple(part[0] for part in _moments(values, np.array([len(values)])))

    least = np.nan if drops_nan else 0
    return Reduction(
        numpy=function,
        rows=partial(_spread_of_rows, root=root, least=least),
        summarise=summarise,
        combine=partial(_spread_of_blocks, root=root, least=least),
        drops_nan=drops_nan,
    )


_SUM = Reduction(numpy=np.sum, rows=_total, summarise=_wide_sum, combine=_add_up, identity=0)
_MEAN = Reduction(
    numpy=np.mean, rows=partial(_total, mean=True), summarise=_wide_sum, combine=_average
)
_PROD = Reduction(
    numpy=np.prod,
    rows=_product,
    summarise=_wide_product,
    combine=lambda sizes, products, *_: products.prod(0),
    identity=1,
)
_MIN = _picking(np.min, _extreme, largest=False)
_MAX = _picking(np.max, _extreme, largest=True)

REDUCTIONS = {
    "sum": _SUM,
    "mean": _MEAN,
    "min": _MIN,
    "max": _MAX,
    "nansum": replace(_SUM, numpy=np.nansum, for_nan=0),
    "nanmean": replace(_MEAN, numpy=np.nanmean, for_nan=0),
    "nanmin": replace(_MIN, numpy=np.nanmin, for_nan=np.inf),
    "nanmax": replace(_MAX, numpy=np.nanmax, for_nan=-np.inf),
    "any": _picking(np.any, _truth, largest=True, identity=False),
    "all": _picking(np.all, _truth, largest=False, identity=True),
    "argmin": _locating(np.argmin, largest=False),
    "argmax": _locating(np.argmax, largest=True),
    "var": _spreading(np.var, root=False),
    "std": _spreading(np.std, root=True),
    "nanvar": _spreading(np.nanvar, root=False, drops_nan=True),
    "nanstd": _spreading(np.nanstd, root=True, drops_nan=True),
    "prod": _PROD,
    "nanprod": replace(_PROD, numpy=np.nanprod, for_nan=1),
    "nanargmin": _locating_numbers(np.nanargmin, largest=False),
    "nanargmax": _locating_numbers(np.nanargmax, largest=True),
    "count_nonzero": Reduction(
        numpy=np.count_nonzero,
        rows=_count_nonzero,
        summarise=lambda values, _: (np.count_nonzero(values, 0 if values.ndim > 1 else None),),
        combine=_add_up,
        identity=0,
    ),
    "median": Reduction(numpy=np.median, rows=_quantile),
    "quantile": Reduction(numpy=quantile, rows=_quantile),
    "nanmedian": Reduction(numpy=np.nanmedian, rows=_quantile, drops_nan=True),
    "nanquantile": Reduction(numpy=_define_nanquantile, rows=_quantile, drops_nan=True),
}


def _nan_marks(reduction: Reduction, values: NDArray) -> NDArray | None:
    """Where the values that a reduction skips are, if there are any."""
    skips_nan = reduction.drops_nan or reduction.for_nan is not None
    if not skips_nan or values.dtype.kind in "biu":
        return None
    is_nan = np.isnan(values)
    return is_nan if is_nan.any() else None


def _rows_with_nan_dropped(
    reduction: Reduction, values: NDArray, lengths: NDArray, options: Options, is_nan: NDArray
) -> NDArray:
    """Each lane of the inner axes loses other values, so it is reduced as rows of its own."""
    lanes = math.prod(values.shape[1:])
    flat, is_kept = (array.reshape(-1, lanes).T.reshape(-1) for array in (values, ~is_nan))
    numbers, counts = keep_marked(flat, np.tile(lengths, lanes), is_kept)
    out = reduction.rows(numbers, counts, options)
    out[counts == 0] = np.nan
    return np.ascontiguousarray(out.reshape(lanes, -1).T).reshape(len(lengths), *values.shape[1:])


def _rows_without_nan(
    name: str, values: NDArray, lengths: NDArray, options: Options, is_nan: NDArray
) -> NDArray:
    reduction = REDUCTIONS[name]
    if reduction.drops_nan:
        return _rows_with_nan_dropped(reduction, values, lengths, options, is_nan)
    filled = copied(values)
    filled[is_nan] = reduction.for_nan
    counts = _total(~is_nan, lengths, Options(np.dtype(np.int64)))
    if name == "nanmean":
        sums = _total(filled, lengths, Options(_wide(options.dtype)))
        return (sums / counts).astype(options.dtype)
    out = reduction.rows(filled, lengths, options)
    if name.startswith("nanarg"):
        if ((counts.T == 0) & (lengths > 0)).any():
            raise ValueError(f"a row has only NaN, so it has no {name}")
    elif reduction.identity is None:
        out[counts == 0] = np.nan
    return out


def _has_filled(name: str, dtype: DType, empty: NDArray) -> bool:
    """Whether the reduction's loop has given the rows with no values their result."""
    if name == "mean":
        return _has_loop(dtype) and empty.dtype.char in "efd" and bool(np.isnan(empty))
    return name in ("sum", "any", "all") or (name in ("min", "max") and _has_loop(dtype))


def reduce_rows(
    name: str, values: NDArray, lengths: NDArray, options: Options, empty: NDArray | None
) -> NDArray:
    """One result a row, in new memory; `empty` for a row with no values."""
    with np.errstate(all="ignore"):
        if (is_nan := _nan_marks(REDUCTIONS[name], values)) is not None:
            out = _rows_without_nan(name, values, lengths, options, is_nan)
        else:
            out = REDUCTIONS[name].rows(values, lengths, options._replace(empty=empty))
    if empty is not None and not _has_filled(name, values.dtype, empty):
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
    """Of axis 0. The values of a reduction that skips NaN must have no other."""
    reduction = REDUCTIONS[name]
    assert reduction.summarise is not None
    if not name.startswith("nanarg") and (is_nan := _nan_marks(reduction, values)) is not None:
        values = values[~is_nan]
        if not len(values):
            return Summary(0, np.nan)
    if not len(values):
        return Summary(0)
    with np.errstate(all="ignore"):
        return Summary(len(values), *reduction.summarise(values, options))


def combine(name: str, summaries: Sequence[Summary], options: Options) -> NDArray | None:
    """The reduction of all the blocks, or None if they have no values."""
    reduction = REDUCTIONS[name]
    assert reduction.combine is not None
    if not (filled := [summary for summary in summaries if summary.size]):
        has_nan = any(summary.value != 0 for summary in summaries)
        return np.array(np.nan, options.dtype) if has_nan and reduction.identity is None else None
    sizes, values, extras = map(np.array, zip(*filled))
    with np.errstate(all="ignore"):
        sizes = sizes.reshape(-1, *[1] * (values.ndim - 1))
        return np.asarray(reduction.combine(sizes, values, extras, options)).astype(options.dtype)
