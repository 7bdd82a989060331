"""What a null becomes for a kernel or a dask array, and how an error finds its row."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from daskops.columns import bridge, tree
from daskops.columns.null_marks import numbers_in
from daskops.columns.origin import Origin, SourceRows
from daskops.columns.plain_columns import to_numpy
from daskops.columns.type_inference import type_of


def column_of(rows, item):
    array = pa.array(rows, pa.list_(item))
    return bridge.from_arrow(array, type_of(pa.field("c", array.type)))


def test_a_null_float_is_nan_and_the_column_keeps_its_null():
    column = column_of([[[1, None], None], [[3, 4]]], pa.list_(pa.float32(), 2))
    np.testing.assert_array_equal(numbers_in(column), [[1, np.nan], [np.nan, np.nan], [3, 4]])
    assert bridge.to_arrow(column).to_pylist() == [[[1, None], None], [[3, 4]]]


def test_a_null_integer_names_the_row_of_its_file():
    chosen = SourceRows("b.parquet", "c", 2, first_row=100, chosen=np.array([3, 7]))
    origin = Origin(None, (SourceRows("a.parquet", "c", 1), chosen))
    column = replace(column_of([[1], [], [2, None]], pa.int8()), origin=origin)
    with pytest.raises(ValueError, match=r"b\.parquet: in column 'c', row 107 holds a null"):
        numbers_in(column)


def test_gaps_are_null_rows_and_nulled_rows_lose_their_values():
    column = column_of([[1, 2], [3]], pa.int8())
    spread = tree.with_gaps(column, np.array([True, False, True, False]))
    assert bridge.to_arrow(spread).to_pylist() == [None, [1, 2], None, [3]]
    nulled = tree.nulled(column, np.array([True, False]))
    assert numbers_in(nulled).tolist() == [3] and tree.null_mask(nulled).tolist() == [True, False]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1.5, None]), np.array([1.5, np.nan])),
        (pa.array([1, None], pa.timestamp("s")), np.array([1, "NaT"], "M8[s]")),
        (pa.array(["a", None]).dictionary_encode(), np.array(["a", None], object)),
    ],
)
def test_each_kind_has_its_own_null_in_numpy(array, expected):
    np.testing.assert_array_equal(to_numpy(array, "c"), expected, strict=True)


def test_integers_need_a_fill_value():
    assert to_numpy(pa.array([1, None]), "c", -1).tolist() == [1, -1]
    with pytest.raises(ValueError, match="'c' holds nulls"):
        to_numpy(pa.array([1, None]), "c")
