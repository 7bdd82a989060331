"""What rows weigh, against sizes worked out by hand."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from daskops.columns import bridge, tree
from daskops.columns.type_inference import type_of
from daskops.columns.weights import fixed_row_bytes, row_bytes
from tests.helpers import examples
from tests.random_tables import columns


def column_of(array):
    return bridge.from_arrow(array, type_of(pa.field("c", array.type)))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1, None], pa.int16()), [2, 2]),
        (pa.array([True, False]), [1, 1]),
        (pa.array(["abc", "", None]), [11, 8, 8]),
        (pa.array(["a" * 20, "é"], pa.string_view()), [28, 10]),
        (pa.array([[1, 2, 3], None, []], pa.list_(pa.float32())), [20, 8, 8]),
        (pa.array([[["ab"], []], []]), [8 + (8 + 10) + 8, 8]),
        (pa.array([{"n": 1, "s": "ab"}]), [8 + 10]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_row_weighs_the_same_in_any_form(array, expected):
    halves = pa.chunked_array([array[:1], array[1:]])
    for rows in array, halves, column_of(array):
        assert row_bytes(rows).tolist() == expected
    assert row_bytes((array, np.zeros((len(array), 3)))).tolist() == [n + 24 for n in expected]


def test_lengths_alone_tell_what_other_values_would_weigh():
    lengths = tree.lengths_only(column_of(pa.array([[1, 2], []], pa.list_(pa.int8()))))
    assert row_bytes(lengths, value_bytes=16).tolist() == [40, 8]


@examples(150)
@given(columns())
def test_a_fixed_weight_is_every_rows(array):
    column = column_of(array)
    fixed = fixed_row_bytes(type_of(pa.field("c", array.type)))
    weights = row_bytes(column)
    assert len(weights) == len(array) and (fixed is None or (weights == fixed).all())
