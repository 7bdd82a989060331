"""Every kernel against its operation's definition, on each row of each block that it is run on."""

import sys
import warnings
from dataclasses import replace
from functools import partial

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from daskops.compute import list_calls, operation
from daskops.compute.operation import Lengths, Operation
from daskops.kernels.ragged import Ragged
from tests.helpers import computed, cut, examples, random_values

REAL = ["int8", "uint16", "int64", "float16", "float32", "float64"]
ANY = [*REAL, "bool", "complex64"]
HELD_TO_DEFINITION = set()


def held_to_definition(*operands, call, kinds, **options):
    own = call.operation
    result = own.kernel(*operands, **options)
    found = result.rows() if isinstance(result, Ragged) else result
    assert isinstance(result, Ragged) == (own.lengths is not Lengths.REMOVED)
    if own.new_lengths is not None:
        assert own.new_lengths(*operands, **options).tolist() == result.lengths.tolist()
    rows = [
        given.rows() if kind == "list" else [given] * len(found) if kind == "whole" else given
        for given, kind in zip(operands, kinds)
    ]
    for actual, *row in zip(found, *rows, strict=True):
        expected = np.asarray(own.definition(*row, **options))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "fc":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
            tolerance = 8 * float(np.finfo(expected.dtype).eps)
            np.testing.assert_allclose(actual, expected, tolerance, tolerance * float(scale))
        else:
            np.testing.assert_array_equal(actual, expected)
        HELD_TO_DEFINITION.add(own.name)
    return result


@pytest.fixture(autouse=True, scope="module")
def checked_kernels():
    unchecked = operation._task

    def plan(call, operands, function):
        found = unchecked(call, operands, function)
        if function is not call.operation.kernel or call.operation.definition is None:
            return found
        return found._replace(function=partial(held_to_definition, call=call, kinds=found.kinds))

    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr(operation, "_task", plan)
        yield


def small(draw, least=1):
    return draw(st.integers(least, 4))


def ids_for(rows, size):
    positions = rows.local_index()
    return (positions * 7 % (2 * size) - size).astype("int16")


def params(draw, dtype):
    shape = (5, *draw(st.sampled_from([(), (3,), (2, 2)])))
    return random_values(np.random.default_rng(0), dtype, shape)


def reduction(function, **options):
    def call(draw, rows):
        axis = draw(st.sampled_from([1, -1]))
        needs_value = function in (np.nanmin, np.nanmax) and rows.dtype.kind != "f"
        return function(rows[rows.lengths > 0] if needs_value else rows, axis=axis, **options)

    return call


def method(name):
    return lambda draw, rows: getattr(rows, name)(axis=draw(st.sampled_from([1, -1])), empty=0)


def quantile(draw, rows, function=np.quantile):
    q, how = draw(st.sampled_from([0.0, 0.3, 0.5, 1.0])), draw(st.sampled_from(["linear", "lower"]))
    return function(rows[rows.lengths > 0], q, axis=1, method=how)


def vectors(rows):
    return rows[:, :, 0] if rows.element_shape[1:] else rows


def convolve(draw, rows):
    operands = [vectors(rows), random_values(np.random.default_rng(0), rows.dtype, (small(draw),))]
    function = draw(st.sampled_from([np.convolve, np.correlate]))
    mode = draw(st.sampled_from(["full", "same", "valid"]))
    return function(*draw(st.permutations(operands)), mode)


def interp(draw, rows, grid=None):
    heights = vectors(rows)
    times = heights.local_index() ** 1.5
    options = draw(st.sampled_from([{}, {"left": 2, "right": -1}, {"period": np.pi}]))
    return np.interp(
        ids_for(rows, 9)[:, 1:] / 2 if grid is None else grid, times, heights, **options
    )


def average(draw, rows, axis):
    return np.average(rows, axis, np.ones_like(rows, "f4") + rows.any(axis=1, keepdims=True))


# For each case: the dtypes that it takes, and the call.
CASES = {
    "arithmetic": (ANY, lambda draw, x: x * x + x.any(axis=1, keepdims=True)),
    "where": (REAL, lambda draw, x: np.where(x > 3, x, 1)),
    "slice": (ANY, lambda draw, x: x[:, draw(st.slices(12))]),
    "slice by row": (ANY, lambda draw, x: x[:, x.lengths // 3 : -x.lengths // 4]),
    "mask": (ANY, lambda draw, x: x[x.local_index() % small(draw) == 0]),
    "take": (ANY, lambda draw, x: x.take_along_axis(-x.local_index()[:, ::2])),
    "take by lane": (REAL, lambda draw, x: x.take_along_axis(x.argsort())),
    "take one": (ANY, lambda draw, x: x.take_along_axis(x.lengths // 2, empty=1)),
    "sort": ([*ANY, "uint64"], lambda draw, x: x.sort(descending=draw(st.booleans()))),
    "argsort": ([*ANY, "int32"], lambda draw, x: x.argsort(descending=draw(st.booleans()))),
    "unique": (ANY, lambda draw, x: vectors(x).unique()),
    "isin": (ANY, lambda draw, x: vectors(x).isin(vectors(x)[:, 1 :: small(draw)])),
    "searchsorted": (
        ANY,
        lambda draw, x: (
            vectors(x)[:, ::2]
            .sort()
            .searchsorted(vectors(x), draw(st.sampled_from(["left", "right"])))
        ),
    ),
    "fftshift": (
        ANY,
        lambda draw, x: draw(st.sampled_from([np.fft.fftshift, np.fft.ifftshift]))(x),
    ),
    "cumsum": (ANY, lambda draw, x: np.cumsum(x, 1, draw(st.sampled_from([None, x.dtype])))),
    "cumprod": (REAL, lambda draw, x: np.cumprod(x, axis=1)),
    "diff": (ANY, lambda draw, x: np.diff(x, small(draw), axis=1, prepend=x.dtype.type(1))),
    "unwrap": (
        ["int8", "float16", "float32", "float64"],
        lambda draw, x: np.unwrap(x, axis=1, period=draw(st.sampled_from([6, 0.7]))),
    ),
    "fft": (
        ANY,
        lambda draw, x: np.fft.ifft(np.fft.fft(x, draw(st.sampled_from([None, 4])), 1), axis=1),
    ),
    "rfft": (REAL, lambda draw, x: np.fft.rfft(x, axis=1, norm="ortho")),
    "irfft": (
        ANY,
        lambda draw, x: np.fft.irfft(x[x.lengths != 1], draw(st.sampled_from([None, 5])), 1),
    ),
    "convolve": (ANY, convolve),
    "interp": (ANY, interp),
    "interp on a grid": (ANY, partial(interp, grid=np.arange(-1, 30, 1.5))),
    "join": (ANY, lambda draw, x: np.concatenate([x, do.pad(x, 2), x[:, 1:].astype("f4")], axis=1)),
    "frame": (ANY, lambda draw, x: do.frame(x, small(draw), small(draw))),
    "gather": (ANY, lambda draw, x: do.gather(params(draw, x.dtype), ids_for(x, 5))),
    "embedding_bag": (
        [*REAL, "bool"],
        lambda draw, x: do.embedding_bag(
            params(draw, x.dtype),
            ids_for(x, 5),
            draw(st.sampled_from(["sum", "mean", "max"])),
        ),
    ),
    "combinations": (
        ANY,
        lambda draw, x: draw(st.sampled_from(do.combinations(x[:, :9], small(draw)))),
    ),
    "cartesian": (ANY, lambda draw, x: draw(st.sampled_from(do.cartesian(x, x[:, 1:4])))),
    "map_rows": (
        ANY,
        lambda draw, x: do.map_rows(
            lambda a, n: a[: n // 2], x, x.lengths, element_shape=(None, *x.element_shape[1:])
        ),
    ),
    "pad": (
        ANY,
        lambda draw, x: do.pad(x, small(draw), 1, side=draw(st.sampled_from(["left", "right"]))),
    ),
    "stack": (ANY, lambda draw, x: do.tensor_list_stack(x[x.lengths > 1][:, :2])),
    "quantile": (["int8", "float32", "float64"], quantile),
    "nanquantile": (["int8", "float32", "float64"], partial(quantile, function=np.nanquantile)),
    "average": (ANY, partial(average, axis=1)),
    "average of the last axis": (ANY, partial(average, axis=-1)),
    "average by an array": (ANY, lambda draw, x: np.average(x[x.lengths > 2][:, :3], 1, [1, 2, 4])),
    **{name: (REAL, reduction(getattr(np, name))) for name in ["nanmedian", "nanstd", "nanvar"]},
    "median": (REAL, reduction(np.median)),
    "count_nonzero": (ANY, reduction(np.count_nonzero)),
    **{name: (ANY, reduction(getattr(np, name))) for name in ["sum", "prod", "nansum", "any"]},
    **{name: (REAL, reduction(getattr(np, name))) for name in ["nanmean", "nanmin", "nanmax"]},
    **{name: (REAL, method(name)) for name in ["mean", "std", "min", "argmax"]},
}


def draw_list(draw, dtypes):
    dtype, inner = np.dtype(draw(st.sampled_from(dtypes))), draw(st.sampled_from([(), (), (2,)]))
    lengths = st.none() | st.integers(0, 9) | st.sampled_from([20, 33, 70])
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    special = draw(st.sampled_from([[], [np.nan], [np.nan, np.inf, -np.inf, -0.0, 0.0]]))
    elements = []
    for length in [3, 4, *draw(st.lists(lengths, max_size=12))]:
        row = random_values(rng, dtype, (length or 0, *inner))
        row = row // 2**40 if dtype == np.int64 else row
        row[::3] = row[:1]  # ties
        if dtype.kind == "f" and special:
            is_special = rng.random(row.shape) < 0.2
            row[is_special] = rng.choice(special, is_special.sum())
        elements.append(None if length is None else row)
    rows = cut(elements, size=draw(st.sampled_from([3, 100])))
    return rows[rows.lengths != 5] if draw(st.booleans()) else rows


@pytest.mark.parametrize("name", CASES)
@examples(20)
@given(st.data())
def test_kernels_do_what_their_definitions_say(name, data):
    dtypes, call = CASES[name]
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", (RuntimeWarning, np.exceptions.ComplexWarning))
        result = call(data.draw, draw_list(data.draw, dtypes))
        if isinstance(result, do.TensorList):
            assert len(computed(result.values)) == computed(result.lengths).sum()
        else:
            computed(result)


@examples(1)
@given(st.data())
def test_every_operation_has_a_case(data):
    HELD_TO_DEFINITION.clear()
    rows = do.tensor_list([np.ones((n, 2)) for n in (3, 4)])
    for _, call in CASES.values():
        with warnings.catch_warnings(action="ignore"):
            call(data.draw, rows).compute()
    rows.sum(axis=2).compute()
    modules = [own for name, own in sys.modules.items() if name.startswith("daskops.")]
    table = [own for module in modules for own in vars(module).values() if type(own) is Operation]
    assert {own.name for own in table if own.definition} == HELD_TO_DEFINITION


def test_a_wrong_kernel_is_noticed():
    from daskops.compute.selections_and_sorts import SORT

    wrong = operation.Call(replace(SORT, kernel=lambda block, **_: block), {"descending": False})
    with pytest.raises(AssertionError):
        do.TensorList(list_calls.apply(wrong, do.tensor_list([[2, 1]])._frame)).compute()
