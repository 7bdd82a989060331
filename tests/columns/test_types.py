"""Which type a column is held in, alone and beside others."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from daskops.columns import bridge
from daskops.columns.type_inference import common_type, type_of, unify_fields
from daskops.columns.types import ArrowType, ListType, NumpyType, StructType, arrow_field, no_rows
from tests.helpers import examples
from tests.random_tables import columns

F4, I2 = NumpyType(np.dtype("f4")), NumpyType(np.dtype("i2"))
PAIR = pa.struct({"re": pa.float32(), "im": pa.float32()})


def shaped(arrow_type, element_shape):
    stated = json.dumps({"version": 1, "element_shape": element_shape})
    return pa.field("c", arrow_type, metadata={"daskops": stated})


@pytest.mark.parametrize(
    ("arrow_type", "expected"),
    [
        (pa.float32(), F4),
        (pa.large_list(pa.float32()), ListType(F4)),
        (pa.list_view(pa.list_(pa.int16())), ListType(ListType(I2))),
        (pa.list_(pa.float32(), 3), ListType(F4, 3)),
        (pa.list_(pa.list_(pa.float32(), 3)), ListType(NumpyType(F4.dtype, (3,)))),
        (pa.list_(pa.list_(pa.list_(pa.int16()), 2)), ListType(ListType(ListType(I2)))),
        (pa.list_(PAIR), ListType(NumpyType(np.dtype("c8")))),
        (PAIR, StructType({"re": F4, "im": F4})),
        (
            pa.list_(pa.struct({"i": pa.int16(), "q": pa.int16()})),
            ListType(StructType({"i": I2, "q": I2})),
        ),
    ],
    ids=str,
)
def test_numbers_are_numpys(arrow_type, expected):
    assert type_of(pa.field("c", arrow_type)) == expected


@pytest.mark.parametrize(
    "arrow_type",
    [
        pa.string(),
        pa.timestamp("s", "UTC"),
        pa.decimal128(5, 2),
        pa.dictionary(pa.int8(), pa.int64()),
        pa.map_(pa.string(), pa.int8()),
        pa.fixed_shape_tensor(pa.float32(), [2, 2]),
        pa.struct([("a", pa.int8()), ("a", pa.int8())]),
    ],
    ids=str,
)
def test_what_numpy_would_change_stays_arrows(arrow_type):
    assert isinstance(type_of(pa.field("c", arrow_type)), ArrowType)
    assert isinstance(type_of(pa.field("c", pa.list_(arrow_type))).item, ArrowType)


def test_pairs_need_not_be_complex():
    expected = ListType(StructType({"re": F4, "im": F4}))
    assert type_of(pa.field("c", pa.list_(PAIR)), complex=False) == expected


def test_a_stated_shape_fixes_lengths_and_the_rows_are_held_to_it():
    nested = pa.list_(pa.list_(pa.float32()))
    column_type = type_of(shaped(nested, [None, 2]))
    assert column_type == ListType(NumpyType(F4.dtype, (2,)))
    column = bridge.from_arrow(pa.array([[[1, 2]], None, [[3, 4]]], nested), column_type)
    assert column.child.values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match=r"row 1 .* a list of 1 values where 2"):
        bridge.from_arrow(pa.array([[[1, 2]], [[3]]], nested), column_type)


def test_a_stated_shape_that_cannot_be_true_is_ignored():
    assert type_of(shaped(pa.list_(pa.float32()), [None, 2])) == ListType(F4)


def test_complex_parts_of_two_widths_and_in_either_order():
    pairs = pa.list_(pa.struct({"im": pa.float32(), "re": pa.float64()}))
    array = pa.array([[{"re": 0.1, "im": 2}], [{"re": 3, "im": None}, None]], pairs)
    column = bridge.from_arrow(array, type_of(pa.field("c", pairs)))
    assert column.child.values[:2].tolist() == [0.1 + 2j, 3]
    assert bridge.to_arrow(column, pairs).equals(array)


@examples(100)
@given(columns())
def test_no_rows_have_the_columns_type(array):
    column_type = type_of(pa.field("c", array.type))
    assert bridge.to_arrow(no_rows(column_type), array.type).equals(array[:0])


def test_a_common_type_holds_the_values_of_both():
    arrays = pa.array([[{"n": 1}]]), pa.array([[{"n": 2.5, "tag": "b"}], None])
    types = [type_of(pa.field("c", array.type)) for array in arrays]
    common = common_type(types, "c")
    rows = []
    for array, column_type in zip(arrays, types):
        cast = bridge.cast(bridge.from_arrow(array, column_type), column_type, common, "c")
        rows += bridge.to_arrow(cast, arrow_field(common).type).to_pylist()
    assert rows == [[{"n": 1, "tag": None}], [{"n": 2.5, "tag": "b"}], None]


def test_a_length_stays_fixed_only_if_all_agree():
    assert common_type([ListType(F4, 2), ListType(F4, 2)], "c").length == 2
    assert common_type([ListType(F4, 2), ListType(F4, 3)], "c").length is None


def test_fields_that_clash_are_named_with_their_sources():
    fields = [("a.parquet", pa.field("c", pa.int8())), ("b.parquet", pa.field("c", pa.string()))]
    with pytest.raises(TypeError, match=r"'c' is int8 in a\.parquet and string in b\.parquet"):
        unify_fields(fields)
