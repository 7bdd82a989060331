"""Statistics that skip NaN or take weights, convolution and interpolation, against NumPy."""

import warnings
from functools import partial

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import daskops as do
from tests.helpers import computed, cut, random_values

REAL = ["int8", "uint64", "float16", "float32", "float64"]
ANY = [*REAL, "bool", "complex64", "longdouble"]
LENGTHS = [3, 0, 1, None, 2, 4, 5, 8, 40, 2, 7]
MODES = ["full", "same", "valid"]


@pytest.fixture(autouse=True)
def _without_threads():
    with dask.config.set(scheduler="sync"):
        yield


def values(rng, dtype, shape, special=()):
    """Small enough that NumPy's own arithmetic is nearly exact in every dtype."""
    dtype = np.dtype(dtype)
    found = rng.integers(0 if dtype.kind in "ub" else -6, 2 if dtype.kind == "b" else 7, shape)
    if dtype.kind not in "fc":
        return found.astype(dtype)
    found = found / 2 + (1j * rng.integers(-2, 3, shape) if dtype.kind == "c" else 0)
    if special:
        found = np.where(rng.random(shape) < 0.25, rng.choice(special, shape), found)
    return found.astype(dtype)


def model_of(make, lengths=LENGTHS):
    return [None if length is None else make(length) for length in lengths]


def by_numpy(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return np.asarray(function(*arguments, **options))


def assert_close(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(actual, expected)
    tolerance = 16 * float(np.finfo(expected.dtype).eps)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def check_entries(result, function, *models):
    """An entry for each row, which is NaN for an empty or a null one."""
    for actual, *rows in zip(computed(result), *models, strict=True):
        if rows[0] is None or not len(rows[0]):
            assert np.isnan(actual).all()
        else:
            assert_close(actual, by_numpy(function, *rows))


def check_rows(result, function, *models):
    """A row for each row. An empty one stays empty, and a null one null."""
    lengths = computed(result.lengths)
    for actual, length, *rows in zip(result.to_list(), lengths, *models, strict=True):
        if rows[0] is None:
            assert actual is None
        elif not len(rows[0]):
            assert len(actual) == length == 0
        else:
            assert (actual.dtype, len(actual)) == (result.dtype, length)
            assert_close(actual, by_numpy(function, *rows))


def lists(rows):
    return [None if row is None else row.tolist() for row in rows.to_list()]


@pytest.mark.parametrize("dtype", ANY)
def test_statistics_that_skip_nan(dtype):
    rng = np.random.default_rng(0)
    for inner in (), (2, 2):
        model = model_of(lambda n, inner=inner: values(rng, dtype, (n, *inner), [np.nan]))
        functions = [np.nanmedian, np.nanstd, partial(np.nanvar, ddof=2)]
        if np.dtype(dtype).kind in "fc":
            model[4][:] = np.nan
        if np.dtype(dtype).kind in "iuf":
            # Releases of NumPy divide q by 100 in different precisions, so this one is exact.
            functions += [partial(np.nanpercentile, q=31.25), partial(np.nanquantile, q=0.75)]
        rows = cut(model, size=6)
        for function in functions:
            check_entries(function(rows, axis=1), partial(function, axis=0), model)
            if inner:
                check_rows(function(rows, axis=-1), partial(function, axis=-1), model)


def test_infinities_are_not_skipped():
    rows = do.tensor_list([[np.nan, np.inf, 1, 2], [np.inf, np.nan], [-np.inf, np.nan, 3]])
    assert np.nanmedian(rows, axis=1).compute().tolist() == [2, np.inf, -np.inf]
    assert np.nanpercentile(rows, 75, axis=1).compute().tolist() == [np.inf, np.inf, -np.inf]
    assert np.isnan(np.nanstd(rows, axis=1).compute()).all()


@pytest.mark.parametrize("function", [np.percentile, np.nanpercentile])
@pytest.mark.parametrize("method", ["linear", "nearest", "hazen"])
def test_percentiles(function, method):
    rng = np.random.default_rng(1)
    for dtype in "int16", "float32":
        model = model_of(lambda n, dtype=dtype: values(rng, dtype, n), [3, 1, 2, 9, 40])
        if dtype == "float32":
            model[3][4] = np.nan
        rows = cut(model)
        for q in 35, np.float64(62.5), [0, 10, 100], [[25], [50.0]]:
            found = function(rows, q, axis=1, method=method)

            def expected(row, q=q):  # of a vector alone, NumPy gives NaN in another dtype
                result = function(row[None], q, axis=1, method=method)[..., 0]
                if isinstance(q, np.float64):  # NumPy 2.0 widens for it here, but not in quantile
                    return result.astype(np.quantile(row[None], q / 100, 1, method=method).dtype)
                return result

            check_entries(np.moveaxis(found, -1, 0), expected, model)


@pytest.mark.parametrize("function", [np.nanvar, np.nanstd])
def test_spread_of_all_values(function):
    model = model_of(lambda n: values(np.random.default_rng(n), "f4", n, [np.nan]))
    flat = np.concatenate([row for row in model if row is not None])
    for options in {}, {"correction": 1}, {"ddof": 1000}, {"dtype": "f8"}:
        expected = by_numpy(function, flat.astype(options.get("dtype", "f4")), **options)
        assert_close(function(cut(model), **options).compute(), expected)


@pytest.mark.parametrize("dtype", ANY)
def test_average_with_a_list_of_weights(dtype):
    rng = np.random.default_rng(2)
    special = [np.nan, np.inf, 1, 1, 1] if np.dtype(dtype).kind == "f" else ()
    for weight, inner, own in ("uint8", (), ()), ("float32", (2,), ()), ("float16", (2,), (2,)):
        model = model_of(lambda n, inner=inner: values(rng, dtype, (n, *inner), special))
        weights = model_of(lambda n, own=own, w=weight: rng.integers(1, 5, (n, *own)).astype(w))
        rows, given = cut(model, size=6), cut(weights, size=4)
        means, sums = np.average(rows, 1, given, returned=True)
        check_entries(means, lambda a, w: np.average(a, 0, w), model, weights)
        assert_close(sums.compute()[0], by_numpy(np.average, model[0], 0, weights[0], True)[1])
        assert not sums.compute()[[1, 3]].any()
        if own:
            found = np.average(rows, -1, given, keepdims=True)
            check_rows(found, lambda a, w: np.average(a, -1, w, keepdims=True), model, weights)


@pytest.mark.parametrize(
    ("axis", "shape"),
    [(1, (4,)), (-1, (3,)), (2, (2,)), ((3, 1), (3, 4)), ((2, 3), (2, 3)), ((1, 2, 3), (4, 2, 3))],
)
@pytest.mark.parametrize("keepdims", [False, True])
def test_average_of_rows_of_one_length(axis, shape, keepdims):
    rng = np.random.default_rng(3)
    dense = values(rng, "float32", (5, 4, 2, 3))
    for weights in rng.integers(1, 5, shape), None:
        expected = np.average(dense, axis, weights, True, keepdims=keepdims)
        found = np.average(cut(list(dense)), axis, weights, True, keepdims=keepdims)
        for actual, wanted in zip(found, expected):
            is_list = isinstance(actual, do.TensorList)
            assert_close(np.stack(actual.to_list()) if is_list else computed(actual), wanted)


def test_average_of_all_values():
    rows = cut([[1, 2], [], None, [6]], size=1)
    assert dask.compute(*np.average(rows, weights=rows, returned=True)) == (41 / 9, 9)
    assert dask.compute(*np.average(rows, returned=True)) == (3, 3)
    assert computed(np.average(rows, weights=rows > 1, keepdims=True)).tolist() == [[4]]
    assert np.isnan(np.average(rows[:, :0], weights=rows[:, :0]).compute())


def test_a_null_row_of_a_fixed_length_raises_nothing():
    rows = do.tensor_list([np.array([[1.0], [3.0]]), None], element_shape=(2, 1))
    np.testing.assert_array_equal(np.average(rows, 1, rows).compute(), [[2.5], [np.nan]])
    assert lists(np.average(rows, 2, rows)) == [[1, 3], None]
    flat = rows[:, :, 0]
    times = np.where(flat > 0, flat, np.nan)
    assert np.interp(2, times, flat).compute()[0] == 2
    assert lists(np.interp(flat + 1, times, flat, period=8)) == [[2, 8 / 3], None]
    assert lists(np.convolve(flat, [1, 1])) == [[1, 4, 3], None]
    assert np.convolve(flat, [1, 1]).element_shape == (3,)


@pytest.mark.parametrize("dtype", ANY)
def test_irfft(dtype):
    rng = np.random.default_rng(4)
    model = model_of(lambda n: values(rng, dtype, (n, 2)), [3, 0, None, 2, 9, 3])
    rows = cut(model)
    for n, axis, norm in (None, 1, None), (5, 1, "ortho"), (1, 1, "forward"), (None, 2, None):
        expected = partial(np.fft.irfft, n=n, axis=axis - 1, norm=norm)
        check_rows(np.fft.irfft(rows, n, axis, norm), expected, model)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("dtype", ANY)
def test_convolution(function, dtype):
    rng = np.random.default_rng(ANY.index(dtype))
    # What an infinity makes of a complex product depends on NumPy's BLAS.
    special = [np.nan, np.inf, -np.inf, 1, 2, 3] if np.dtype(dtype).kind == "f" else ()
    model = model_of(lambda n: values(rng, dtype, n, special))
    rows = cut(model, size=6)
    for mode in MODES:
        other = rng.choice(REAL if special else ANY)
        kernel = values(rng, dtype, rng.choice([4, 6]), special)
        check_rows(function(rows, kernel, mode), partial(function, v=kernel, mode=mode), model)
        kernel = values(rng, other, rng.integers(1, 7))
        check_rows(function(kernel, rows, mode), partial(function, kernel, mode=mode), model)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64", "bool"])
def test_long_convolutions_wrap_as_numpys_do(dtype):
    rng = np.random.default_rng(5)
    model = model_of(lambda n: random_values(rng, dtype, (n,)), [511, 512, 1500, 3])
    kernel = random_values(rng, dtype, (1025,))
    for mode in MODES:
        expected = partial(np.convolve, v=kernel, mode=mode)
        check_rows(np.convolve(cut(model), kernel, mode), expected, model)


def test_many_true_products_are_still_true():
    ones = np.ones(256, bool)
    assert lists(np.convolve(do.tensor_list([ones]), ones, "valid")) == [[True]]


def test_bfloat16():
    rows = do.tensor_list([np.array([1, 2, np.nan, 6], ml_dtypes.bfloat16)])
    numbers = rows[:, :2]
    assert np.nanmedian(rows, axis=1).compute().tolist() == [2]
    assert np.average(numbers, 1, [3, 1]).compute().tolist() == [1.25]
    assert lists(np.convolve(numbers, np.ones(2, rows.dtype))) == [[1, 3, 2]]
    assert np.interp(1.5, numbers, numbers).compute().tolist() == [1.5]


def test_lengths_need_no_values():
    # Any step that takes these values fails, since an integer cannot be NaN.
    rows = do.from_arrow(pa.array([[1, None, 3], [], [4, 5]]))
    assert np.convolve(rows, np.ones(9)).lengths.compute().tolist() == [11, 0, 10]
    assert np.fft.irfft(rows).lengths.compute().tolist() == [4, 0, 2]
    with pytest.raises(ValueError, match="null"):
        np.convolve(rows, np.ones(9)).to_list()


OUTSIDE = [{}, {"left": -9, "right": np.nan}, {"period": 2.75}, {"period": -4, "left": 1}]
SPECIAL = [np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("options", OUTSIDE, ids=str)
@pytest.mark.parametrize("dtype", ["int8", "bool", "float32", "complex64"])
def test_interp(dtype, options):
    rng = np.random.default_rng(6)
    interp = partial(np.interp, **options)

    def places(n):
        if "period" in options:  # NumPy's order of two points in one place is not fixed
            return rng.normal(0, 5, n)
        return np.sort(values(rng, "float32", n, [np.inf, -np.inf, 0, 0, 0, 0]))

    xp, fp = model_of(places), model_of(lambda n: values(rng, dtype, n, SPECIAL))
    x = model_of(lambda n: values(rng, "f4", (n + 1, 2), SPECIAL) * 0.75)
    times, heights, queries = cut(xp, size=6), cut(fp, size=4), cut(x, size=7)
    for grid in np.linspace(-4, 4, 33), 0.25, [[1, np.nan], [-2, 0]]:
        check_entries(interp(grid, times, heights), partial(interp, grid), xp, fp)

    def own(x, xp, fp):
        return interp(x, xp, fp) if len(xp) else interp(x, [0], fp.sum(keepdims=True)) * np.nan

    check_rows(interp(queries, times, heights), own, x, xp, fp)
    for row in 2, 7:
        expected = partial(interp, xp=xp[row], fp=fp[row])
        check_rows(interp(queries, xp[row], fp[row]), expected, x)


def test_interp_with_one_of_xp_and_fp_fixed():
    rows = do.tensor_list([[0, 10, 30], [], None, [5, 6, 7]])
    found = np.interp([0.5, 6.5], [0, 1, 2], rows).compute()
    np.testing.assert_array_equal(found, [[5, 30], [np.nan] * 2, [np.nan] * 2, [5.5, 7]])
    assert lists(np.interp(rows + 0.5, rows, [0, 1, 2])) == [
        [0.05, 1.025, 2],
        [],
        None,
        [0.5, 1.5, 2],
    ]


def test_nested_lists_are_worked_on_along_their_last_ragged_axis():
    rows = do.tensor_list([[[1.0, 3.0], [], [2.0, 4.0]], [], [[0.0, 8.0]]], ragged_rank=2)
    for function in (
        lambda x, axis: np.nanmedian(x, axis),
        lambda x, axis: np.nanstd(x, axis),
        lambda x, axis: np.percentile(x, 25, axis),
        lambda x, axis: np.average(x, axis, x),
        lambda x, axis: np.average(x, axis, [1, 3]),
        lambda x, axis: np.interp([2, 3], x, x * 2),
    ):
        found = function(rows, 2)
        assert found.lengths.compute().tolist() == [3, 0, 1]
        assert_close(found.values.compute(), function(rows.values, 1).compute())
    for function in np.fft.irfft, partial(np.convolve, [1, 2]), lambda x: np.interp(x, [0], [1]):
        assert lists(function(rows).values) == lists(function(rows.values))
    np.testing.assert_array_equal(np.average(rows, (1, 2), rows).compute(), [3, np.nan, 8])
    others = do.tensor_list([[[1], [3], [2, 4]], [], [[0, 8]]], ragged_rank=2)
    with pytest.raises(ValueError, match="lengths differ"):
        np.average(rows, (1, 2), others).compute()


def test_an_array_may_be_changed_after_the_call():
    rows, array = do.tensor_list([[1.0, 2.0]]), np.array([1.0, 3.0])
    lazy = np.convolve(rows, array), np.interp(rows, array, array), np.average(rows, 1, array)
    array[:] = 0
    assert (lists(lazy[0]), lists(lazy[1]), lazy[2].compute()) == ([[1, 5, 6]], [[1, 2]], 1.75)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: np.percentile(x, 101, axis=1), ValueError, r"\[0, 100\]"),
        (lambda x: np.percentile(x, 50), TypeError, "axis=1"),
        (lambda x: np.percentile(x, x, 1), TypeError, "same q"),
        (lambda x: np.percentile(x, 50, 1, weights=x), TypeError, "weights"),
        (lambda x: np.nanpercentile(x, 50, 1, method="lower"), ValueError, "row 1 has no"),
        (np.nanmedian, TypeError, "axis=1"),
        (lambda x: np.nanstd(x, 1, where=x > 0), TypeError, "where"),
        (lambda x: np.nanvar(x, 1, ddof=1, correction=1), ValueError, "not both"),
        (lambda x: np.average(x, 1, x - 3), ZeroDivisionError, "row 2 sum to zero"),
        (lambda x: np.average(x, weights=x - 2), ZeroDivisionError, "the list"),
        (lambda x: np.average(x[:, :, None], 2, x[:, :, None] - 3), ZeroDivisionError, "row 2"),
        (lambda x: np.average(x, 1, x[:, 1:]), ValueError, "lengths differ"),
        (lambda x: np.average(x, 1, x[:, :, None]), ValueError, "do not fit"),
        (lambda x: np.average(x, 1, [1, 2]), ValueError, "row 2 has length 1"),
        (lambda x: np.average(x, 1, [1]), ValueError, "row 0 has length 2"),
        (lambda x: np.average(x, 1, np.ones((3, 2))), ValueError, "pass a list"),
        (lambda x: np.average(x, weights=[1, 2]), TypeError, "needs an axis"),
        (lambda x: np.average(x, 0, x), ValueError, "axis 0"),
        (np.fft.irfft, ValueError, "row 2 has one value"),
        (lambda x: np.fft.irfft(x, 4, norm="none"), ValueError, "norm"),
        (lambda x: np.convolve(x, x), TypeError, "map_rows"),
        (lambda x: np.convolve(x, []), ValueError, "vector"),
        (lambda x: np.convolve(x, [[1]]), ValueError, "vector"),
        (lambda x: np.convolve(x, ["a"]), TypeError, "numbers"),
        (lambda x: np.convolve(x, da.ones(2)), TypeError, "in memory"),
        (lambda x: np.convolve(x, [1], "wrap"), ValueError, "mode"),
        (lambda x: np.convolve(x[:, :, None], [1]), ValueError, "vectors"),
        (lambda x: np.interp(x, [2, 1], [0, 1]), ValueError, "ascend"),
        (lambda x: np.interp(x, [np.nan], [0]), ValueError, "NaN"),
        (lambda x: np.interp(x, [], []), ValueError, "not empty"),
        (lambda x: np.interp(x, [1, 2], [0]), ValueError, "equally long"),
        (lambda x: np.interp(x * 1j, [1], [0]), TypeError, "complex"),
        (lambda x: np.interp(1, -x, x), ValueError, "ascend.*row 0"),
        (lambda x: np.interp(1, x * np.inf, x, period=2), ValueError, "finite.*row 0"),
        (lambda x: np.interp(1, x, x, period=0), ValueError, "period"),
        (lambda x: np.interp(1, x, x, left=1j), TypeError, "complex"),
        (lambda x: np.interp(1, x, x[:, 1:]), ValueError, "lengths differ"),
        (lambda x: np.interp(x, x, x[:, 1:]), ValueError, "lengths differ"),
        (lambda x: np.interp(1, [0, 1], x), ValueError, "row 2 has length 1"),
        (lambda x: np.interp(1, x, x[:, :, None]), ValueError, "vectors"),
    ],
)
def test_refusals(function, error, words):
    with pytest.raises(error, match=words):
        function(do.tensor_list([[1, 2], [], [3]])).compute()
