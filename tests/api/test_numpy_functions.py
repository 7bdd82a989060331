"""NumPy's functions on lists, against NumPy on each row alone."""

import warnings
from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest

import daskops as do
from tests.helpers import cut

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each list is a dtype, an inner shape, and how it is held.
FLAT = [
    ("float32", (), "known"),
    ("float16", (), "fixed"),
    ("int8", (), "unknown"),
    ("uint64", (), "known"),
    ("bool", (), "fixed"),
    ("complex64", (), "unknown"),
]
WITH_INNER = [("float32", (3,), "unknown"), ("int16", (2, 3), "fixed")]
LISTS = FLAT + WITH_INNER


@pytest.fixture(autouse=True)
def _without_threads():
    with dask.config.set(scheduler="sync"):
        yield


@cache
def sample(dtype, inner, kind):
    """A list, and its rows with zeros for row 3, which is null."""
    rng = np.random.default_rng(0)
    model = []
    for length in [4] * 8 if kind == "fixed" else [3, 0, 1, 0, 5, 2, 9, 5]:
        shape = (length, *inner)
        row = rng.integers(0 if dtype[0] in "ub" else -4, 5, shape)
        if dtype[0] in "fc":
            row = row * 1.25 + (1j * rng.integers(-2, 3, shape) if dtype[0] == "c" else 0)
        model.append(row.astype(dtype))
    if dtype[0] == "f":
        model[4][1] = model[2][:] = np.nan
    model[3][:] = 0
    elements = [None if i == 3 else row for i, row in enumerate(model)]
    if kind != "unknown":
        return cut(elements), model
    padded = cut([*elements[:3], *[model[0]] * 3, *elements[3:]])
    return padded[np.arange(11) // 3 != 1], model  # which leaves a block empty


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(actual, expected)
    tolerance = 20 * float(np.finfo(expected.dtype).eps)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def check(function, rows, model, empty_stays_empty=False):
    """`function` gives for a list what it does for each row as an array of one row."""
    try:
        function(model[0][None].copy())
    except TypeError:
        with pytest.raises(TypeError):
            function(rows)
        return
    result = function(rows)
    if isinstance(result, da.Array):
        actual = result.compute()
        assert (actual.dtype, actual.shape[1:]) == (result.dtype, result.shape[1:])
    else:
        actual = result.to_list()
        assert [row is None for row in actual] == [i == 3 for i in range(len(model))]
        length, *inner = result.element_shape
        assert (actual[0].dtype, actual[0].shape) == (
            result.dtype,
            (length or len(actual[0]), *inner),
        )
    for got, row in zip(actual, model, strict=True):
        if got is None:
            continue
        if empty_stays_empty and not len(row):
            assert not len(got)
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = function(row[None].copy())[0]
        except (ValueError, IndexError):  # NumPy has no minimum or quantile of nothing
            assert not len(row) and np.isnan(got).all()
        else:
            assert_close(np.asarray(got), np.asarray(expected))


def cases(**functions):
    return pytest.mark.parametrize("function", functions.values(), ids=functions)


@cases(
    where=lambda x: np.where(x != 0, x, 1),
    where_with_scalars=lambda x: np.where(x, 1, 2.5),
    clip=lambda x: np.clip(x, 1, 3),
    clip_one_side=lambda x: np.clip(x, None, 2.5),
    clip_by_list=lambda x: np.clip(2, x, None),
    round=lambda x: np.round(x),
    round_to_decimals=lambda x: np.round(x * 1, decimals=1),
    isin=lambda x: np.isin(x, [[1, 2], [5, np.nan]]),
    isin_inverted=lambda x: np.isin(x, range(3), invert=True),
    isclose=lambda x: np.isclose(x, 1, atol=0.5),
    isclose_nan=lambda x: np.isclose(x, x, equal_nan=True),
    nan_to_num=lambda x: np.nan_to_num(x, nan=7),
    real=lambda x: np.real(val=x),
    imag=np.imag,
    angle=lambda x: np.angle(x, deg=True),
    zeros_like=np.zeros_like,
    ones_like=lambda x: np.ones_like(x, dtype="i2"),
    full_like=lambda x: np.full_like(x, 2.5),
    stack=lambda x: np.stack([x, x * 2], axis=-1),
    stack_first=lambda x: np.stack((x, x), 2),
)
def test_elementwise(function):
    for spec in LISTS:
        check(function, *sample(*spec))


@cases(
    concatenate=lambda x: np.concatenate([x, x * 0.5], axis=-1),
    norm=lambda x: np.linalg.norm(x, axis=-1),
    norm_kept=lambda x: np.linalg.norm(x, 1, axis=2, keepdims=True),
    by_matrix=lambda x: x @ np.arange(6.0).reshape(3, 2),
    by_vector=lambda x: np.matmul(x, [1, 2, 3]),
    sort=np.sort,
    argsort=lambda x: np.argsort(x, kind="stable"),
    diff=lambda x: np.diff(x, prepend=0),
    cumsum=lambda x: np.cumsum(x, axis=-1),
    fft=np.fft.fft,
    rfft=lambda x: np.fft.rfft(x, 8),
    flip=lambda x: np.flip(x, (1, -1)),
    unwrap=np.unwrap,
    median=lambda x: np.median(x, axis=-1),
    prod=lambda x: np.prod(x, axis=2, keepdims=True),
    nanmax=lambda x: np.nanmax(x, axis=-1),
    count_nonzero=lambda x: np.count_nonzero(x, axis=-1),
)
def test_inner_axes(function):
    for spec in WITH_INNER:
        check(function, *sample(*spec))


@cases(
    prod=lambda x: np.prod(x, axis=1),
    prod_as=lambda x: np.prod(x, 1, "c16"),
    median=lambda x: np.median(x, axis=1),
    median_kept=lambda x: np.median(x, 1, overwrite_input=True, keepdims=True),
    quantile=lambda x: np.quantile(x, 0.3, axis=1),
    quantile_of_wide_q=lambda x: np.quantile(x, np.float64(0.3), axis=1),
    quantiles=lambda x: np.quantile(x, [0, 0.5, 1], axis=1).swapaxes(0, 1),
    quantile_lower=lambda x: np.quantile(x * 1.0, 0.6, axis=1, method="lower"),
    count_nonzero=lambda x: np.count_nonzero(x, axis=1, keepdims=True),
    nansum=lambda x: np.nansum(x, axis=1),
    nanmean=lambda x: np.nanmean(x, axis=1),
    nanmean_of_all_axes=lambda x: np.nanmean(x, axis=(1, -1) if inner_axes(x) else 1),
    nanmin=lambda x: np.nanmin(x * 1.0, axis=1),
    nanmax=lambda x: np.nanmax(x * 1.0, 1, None, True),
    norm=lambda x: np.linalg.norm(x, axis=1),
    norm_1=lambda x: np.linalg.norm(x, 1, 1, True),
    norm_3=lambda x: np.linalg.norm(x, 3, 1),
    norm_0=lambda x: np.linalg.norm(x, 0, 1),
    sum=lambda x: np.sum(x, axis=1),
    std=lambda x: np.std(x * 1.0, axis=1),
)
def test_reductions(function):
    for spec in LISTS:
        check(function, *sample(*spec))


def inner_axes(x):
    return len(x.element_shape) - 1 if isinstance(x, do.TensorList) else x.ndim - 2


@cases(
    cumsum=lambda x: np.cumsum(x, axis=1),
    cumsum_as=lambda x: np.cumsum(x, 1, "f4"),
    cumprod=lambda x: np.cumprod(x, axis=1),
    diff=lambda x: np.diff(x, axis=1),
    diff_twice=lambda x: np.diff(x, 2, 1),
    diff_from_zero=lambda x: np.diff(x, axis=1, prepend=0),
    flip=lambda x: np.flip(x, axis=1),
    unwrap=lambda x: np.unwrap(x, axis=1),
    unwrap_with_period=lambda x: np.unwrap(x * 1.0, 3, 1, period=4),
    sort=lambda x: np.sort(x, axis=1, kind=None, order=None),
    argsort=lambda x: np.argsort(x, axis=1, stable=True),
    concatenate=lambda x: np.concatenate([x, x[:, :2] * 0.5], axis=1),
    fft=lambda x: np.fft.fft(x, axis=1),
    ifft=lambda x: np.fft.ifft(x, 6, 1, "ortho"),
    rfft=lambda x: np.fft.rfft(x, axis=1),
    rfft_cut=lambda x: np.fft.rfft(x, n=3, axis=1),
)
def test_along_rows(function):
    for spec in LISTS:
        check(function, *sample(*spec), empty_stays_empty=True)


@pytest.mark.parametrize("name", ["sum", "prod", "nansum", "nanmean", "nanmin", "count_nonzero"])
def test_over_all_values(name):
    for spec in ("float64", (), "unknown"), ("int16", (2, 3), "fixed"):
        rows, model = sample(*spec)
        function = getattr(np, name)
        expected = np.asarray(function(np.concatenate(model)))
        assert_close(np.asarray(function(rows).compute()), expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
@pytest.mark.parametrize(("method", "share"), [("linear", 0.25), ("midpoint", 0.5)])
@pytest.mark.parametrize("inner", [(), (1,)])
def test_a_quantile_between_distant_integers_does_not_overflow(dtype, method, share, inner):
    high = np.iinfo(dtype).max
    rows = do.tensor_list([np.array([-high, high], dtype).reshape(2, *inner)])
    found = np.quantile(rows, 0.25, axis=1, method=method).compute()
    assert found.item() == pytest.approx(-high + 2 * high * share)


def test_operands_of_one_entry_a_row():
    rows = do.tensor_list([[1, 5, 9], [], [4, 6]])
    limits = np.array([[5], [0], [5]])
    for given in limits, da.from_array(limits, 2):
        assert lists(np.clip(rows, given, 8)) == [[5, 5, 8], [], [5, 6]]
        assert lists(np.where(given > 0, rows, -1)) == [[1, 5, 9], [], [4, 6]]
        assert lists(np.full_like(rows, given)) == [[5, 5, 5], [], [5, 5]]
        assert lists(np.isclose(given, rows)) == [[False, True, False], [], [False, False]]
        assert lists(np.concatenate([given, rows], axis=1)) == [[5, 1, 5, 9], [0], [5, 4, 6]]
        assert lists(np.diff(rows, prepend=given)) == [[-4, 4, 4], [], [-1, 2]]


def test_durations():
    times = do.tensor_list([np.array([1, 5, 6], "M8[s]"), np.array([3], "M8[s]")])
    first, second = np.cumsum(np.diff(times), axis=1).to_list()
    assert_close(first, np.array([4, 5], "m8[s]"))
    assert not len(second)


def lists(rows):
    return [row.tolist() for row in rows.to_list()]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (np.trim_zeros, TypeError, "map_rows"),
        (np.linalg.det, TypeError, "map_rows"),
        (lambda x: np.gradient(x), TypeError, "map_rows"),
        (lambda x: np.where(x > 0), TypeError, "map_rows"),
        (lambda x: np.add.accumulate(x), TypeError, "map_rows"),
        (lambda x: np.cumsum(x, axis=1, out=np.empty(3)), TypeError, "map_rows"),
        (np.cumsum, TypeError, "axis=1"),
        (np.median, TypeError, "axis=1"),
        (lambda x: np.sort(x, axis=0), ValueError, "axis=1"),
        (lambda x: np.sort(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: np.quantile(x, 1.5, axis=1), ValueError, "range"),
        (lambda x: np.nanmin(x, axis=1).compute(), ValueError, "row 1 has no values"),
        (lambda x: np.stack([x, x]), ValueError, "inner axis"),
        (lambda x: np.stack([x, x[:, 1:]], -1).compute(), ValueError, "lengths differ"),
        (lambda x: x @ np.ones(2), ValueError, "ragged axis"),
    ],
)
def test_refusals(function, error, words):
    with pytest.raises(error, match=words):
        function(do.tensor_list([[1, 2], [], [3]]))


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "u8", "?"])
def test_descending_sorts_are_stable_with_nan_last(dtype):
    row = np.array([1, 0, 3, 1, 0, 3] * 20, dtype)
    if dtype[0] == "f":
        row[::7] = np.nan
    given = [row[:6], row[:0], row]
    rows = do.tensor_list(given)
    found = zip(
        given, rows.argsort(descending=True).compute(), rows.sort(descending=True).compute()
    )
    for own, order, values in found:
        assert order.tolist() == np.argsort(-own.astype(float), kind="stable").tolist()
        np.testing.assert_array_equal(values, own[order])
