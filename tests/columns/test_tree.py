"""The tree's functions on random nested columns, against Python's lists."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from daskops.columns import bridge, tree
from daskops.columns.parcels import open_parcels, parcels_of
from daskops.columns.type_inference import type_of
from daskops.columns.types import arrow_field, no_rows
from tests.helpers import examples
from tests.random_tables import columns


def held(array):
    column_type = type_of(pa.field("c", array.type))
    return bridge.from_arrow(array, column_type), column_type


def plain(column, arrow_type):
    array = bridge.to_arrow(column, arrow_type)
    array.validate(full=True)
    assert array.type == arrow_type
    return array.to_pylist()


@examples(150)
@given(columns(), st.integers(0, 2))
def test_to_arrow_undoes_from_arrow(array, start):
    column, column_type = held(array[start:])
    assert arrow_field(column_type).type == array.type
    assert plain(column, array.type) == array.to_pylist()[start:]


@examples(150)
@given(columns(), st.data())
def test_take_and_concat(array, data):
    rows, column = array.to_pylist(), held(array)[0]
    edges = st.integers(0, len(rows))
    runs = data.draw(st.lists(st.tuples(edges, edges).map(sorted), min_size=1, max_size=3))
    expected = [row for start, stop in runs for row in rows[start:stop]]
    starts, stops = np.array(runs).T
    positions = np.concatenate([np.arange(*run) for run in runs])
    for taken in (
        tree.take(column, tree.Runs(starts, stops - starts)),
        tree.take(column, positions),
        tree.concat([tree.take(column, slice(*run)) for run in runs]),
    ):
        assert plain(taken, array.type) == expected


@examples(100)
@given(columns(), st.randoms())
def test_parcels_carry_every_shape(array, random):
    column, column_type = held(array)
    destinations = np.array([random.randrange(3) for _ in array], np.int64)
    empty = (no_rows(column_type),)
    for destination, parcel in parcels_of((column,), destinations, empty):
        (arrived,) = open_parcels([parcel], empty)
        expected = array.filter(pa.array(destinations == destination))
        assert plain(arrived, array.type) == expected.to_pylist()


def test_arrays_and_columns_in_a_tuple_move_together():
    lists = pa.array([[1], [], [2, 3]])
    together = np.arange(3), pa.array(["a", "b", None]), held(lists)[0]
    numbers, words, column = tree.concat(
        [tree.take(together, range(2, -1, -2)), tree.take(together, slice(1, 2))]
    )
    assert numbers.tolist() == [2, 0, 1] and words.to_pylist() == [None, "a", "b"]
    assert plain(column, lists.type) == [[2, 3], [1], []]


@examples(100)
@given(columns(), st.integers(0, 3))
def test_leading_rows_and_null_masks(array, count):
    column = held(array)[0]
    assert plain(tree.leading(column, count), array.type) == array.to_pylist()[:count]
    assert tree.null_mask(column).tolist() == [row is None for row in array.to_pylist()]
