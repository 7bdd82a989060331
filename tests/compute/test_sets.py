"""`unique`, `isin` and `searchsorted`, against Python's own numbers."""

import bisect
import itertools

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import daskops as do
from tests.helpers import cut

DTYPES = [*"?bBhHiIqQefdgFDG", ml_dtypes.bfloat16]


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([0, 1, 255], np.uint8).view(bool)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array(
            [least, least + 1, most, most - 1, most // 2, most // 2 + 1, 0, 1, 7], dtype
        )
    reals = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 7]
    return np.array([*reals, *[1j, 1 - 1j] * (dtype.kind == "c")], dtype)


def rows_of(random, dtype):
    lengths = [3, *random.choice([-1, 0, 1, 2, 4, 8, 9, 40, 300], 19)]
    return [None if n < 0 else random.choice(edge_values(dtype), n) for n in lengths]


def keys(row):
    """Exact, and in NumPy's order."""
    if row is None:
        return []
    if row.dtype.kind in "biu":
        return [(False, int(value), 0) for value in row.tolist()]
    return [(True, 0, 0) if z != z else (False, z.real, z.imag) for z in row.astype("D").tolist()]


def as_lists(rows, convert=np.ndarray.tolist):
    return [None if row is None else convert(row) for row in rows.to_list()]


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique(dtype):
    rows = rows_of(np.random.default_rng(0), dtype)
    distinct = cut(rows, size=7).unique()
    assert distinct.dtype == distinct.values.compute().dtype == dtype
    assert as_lists(distinct, keys) == [r if r is None else sorted(set(keys(r))) for r in rows]


@pytest.mark.parametrize(
    ("first", "second"),
    [*zip(DTYPES, DTYPES), *itertools.permutations("qQb", 2), *itertools.permutations("?hfD", 2)],
)
def test_isin_and_searchsorted(first, second):
    random = np.random.default_rng(1)
    rows, others = rows_of(random, first), rows_of(random, second)
    lazy, other = cut(rows, size=7), cut(others, size=5)
    assert as_lists(lazy.isin(other)) == [
        None if row is None else [not key[0] and key in keys(them) for key in keys(row)]
        for row, them in zip(rows, others)
    ]
    for side, place in ("left", bisect.bisect_left), ("right", bisect.bisect_right):
        assert as_lists(lazy.sort().searchsorted(other, side)) == [
            None if them is None else [place(sorted(keys(row)), key) for key in keys(them)]
            for row, them in zip(rows, others)
        ]


def test_null_rows_of_a_fixed_length_hold_nothing():
    fixed = do.table({"x": pa.array([[2, 2], None], pa.list_(pa.int64(), 2))})["x"]
    zeros = do.tensor_list([[0, 2, 5], [0]])
    assert as_lists(fixed.unique()) == [[2], None]
    assert as_lists(zeros.isin(fixed)) == [[False, True, False], [False]]
    assert zeros.isin(fixed).element_shape == (None,)
    assert as_lists(fixed.searchsorted(zeros, "right")) == [[0, 2, 2], [0]]
    assert zeros.isin(fixed).is_null.compute().tolist() == [False, False]


def test_on_a_cluster(cluster):
    seen, offered = cut([[5, 1, 5], [2], []], size=1), cut([[1, 3], [2, 2], [9]], size=2)
    assert as_lists(offered[~offered.isin(seen.unique())]) == [[3], [], [9]]


def test_refusals():
    rows = do.tensor_list([[1, 2], [4, 3, 5]])
    with pytest.raises(ValueError, match="row 1 is not; sort"):
        rows.searchsorted(rows).compute()
    with pytest.raises(ValueError, match="side must be"):
        rows.searchsorted(rows, "middle")
    with pytest.raises(TypeError, match="single numbers"):
        rows[:, :, None].unique()
    with pytest.raises(ValueError, match="2 rows"):
        rows.isin(rows[:1])
    with pytest.raises(TypeError, match=r"rows.unique\(\)"):
        np.unique(rows)
