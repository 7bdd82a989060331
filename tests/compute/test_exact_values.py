"""No integer is rounded, no text is cut, and no size is taken on trust."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests.helpers import computed, cut

ODD = 2**53 + 1  # the first integer that a double cannot hold
TOP = 2**64 - 1


def plain(rows):
    return [row.tolist() for row in rows.to_list()]


def words(*rows):
    return do.tensor_list([np.array(row, "U1") for row in rows])


def two_rows():
    return do.tensor_list([[0], [0]])


FROM_TWO_NUMBERS = {
    "rows": lambda a, b: do.tensor_list([[a], [b]]).values,
    "one row": lambda a, b: do.tensor_list([[a, b]]).values,
    "nested": lambda a, b: do.tensor_list([[[a], [b]]], ragged_rank=2).flat_values,
    "with_values": lambda a, b: two_rows().with_values([a, b]).values,
    "with_columns": lambda a, b: two_rows().with_columns(k=[a, b]).column("k"),
    "table": lambda a, b: do.table({"k": [a, b]})["k"],
    "table of lists": lambda a, b: do.table({"k": [[a], [b]]})["k"].values,
    "split": lambda a, b: do.tensor_list_split([a, b], [1, 1]).values,
    "from_tensor": lambda a, b: do.tensor_list_from_tensor([[a], [b]]).values,
    "map_rows": lambda a, b: (
        do.tensor_list([[0, 0]]).map_rows(lambda _: [a, b], dtype="u8" if b == 1 else "f8").values
    ),
}


@pytest.mark.parametrize("make", FROM_TWO_NUMBERS.values(), ids=FROM_TWO_NUMBERS)
def test_pythons_integers_stay_exact_or_are_refused(make):
    assert make(TOP, 1).compute().tolist() == [TOP, 1]
    with pytest.raises(TypeError, match=str(ODD)):
        make(ODD, 0.5).compute()


FILLS = {
    "pad": lambda rows, fill: do.pad(rows, 1, fill)[1, 0].compute(),
    "eos": lambda rows, fill: do.pack(rows, 3, eos=fill)[0, 1].compute(),
    "remainder": lambda rows, fill: do.pack(rows, 2, None, "pad", value=fill)[0, 1].compute(),
    "batches": lambda rows, fill: next(do.batches(rows, 2, pad=fill)).values[1, 0],
    "one index": lambda rows, fill: computed(rows.take_along_axis(0, empty=fill))[1],
    "indices": lambda rows, fill: computed(rows.take_along_axis(two_rows(), empty=fill).values)[1],
}


@pytest.mark.parametrize("filled", FILLS.values(), ids=FILLS)
def test_a_fill_is_kept_whole_or_refused(filled):
    assert filled(words(["a"], []), "<none>") == "<none>"
    assert int(filled(do.tensor_list([[1], []], dtype="u8"), TOP)) == TOP
    for dtype, fill in ("f2", 50257), ("bfloat16", 257), ("f4", 2**24 + 1), ("c16", ODD):
        rows = do.tensor_list([[1.0], []]).astype(dtype)
        with pytest.raises(ValueError, match=f"{fill} does not fit.*as a float"):
            filled(rows, fill)
        assert filled(rows, float(fill)) == np.array(float(fill)).astype(rows.dtype)
    with pytest.raises(ValueError, match="does not fit"):
        filled(do.tensor_list([[1], []], dtype="i1"), 128)


def test_integers_that_stand_in_for_results_are_not_rounded(tmp_path):
    floats = do.tensor_list([[1.0], []])
    pq.write_table(pa.table({"x": [[1.0, None]]}), tmp_path / "a.parquet")
    for attempt in (
        lambda: floats.max(axis=1, empty=ODD),
        lambda: floats.map_rows(lambda _: ODD, element_shape=()).compute(),
        lambda: do.read_parquet(tmp_path / "a.parquet", fill_value=ODD),
    ):
        with pytest.raises(ValueError, match=str(ODD)):
            attempt()


def test_reductions_across_blocks_keep_every_bit():
    rows = cut([[ODD], [2], [ODD + 2]], size=1)
    assert (rows.sum().compute(), rows.max().compute()) == (2 * ODD + 4, ODD + 2)
    assert cut([[1], [TOP], [2]], size=1).max().compute().item() == TOP


def test_text_of_several_widths_is_appended_whole():
    joined = do.concatenate([words(["a"]), do.tensor_list([np.array(["long"])])])
    assert computed(joined.values).tolist() == ["a", "long"]
    tables = [do.table({"k": np.array([text])}) for text in ("a", "long")]
    assert computed(do.concatenate(tables)["k"]).tolist() == ["a", "long"]


def test_objects_become_text_only_of_a_given_width():
    rows = do.tensor_list([np.array(["hello", "a"], object)])
    with pytest.raises(TypeError, match="give a width"):
        rows.astype(str)
    assert computed(do.pad(rows.astype("U5"), 3, "-")).tolist() == [["hello", "a", "-"]]


def test_filtered_lists_are_paired_by_their_rows_and_not_by_their_blocks():
    numbers = [[n] for n in range(6)]
    left, right = cut(numbers, size=3), cut(numbers[::-1], size=3)
    some = left[left.sum(axis=1) >= 2]  # blocks of 1 and 3 rows
    assert plain(some + right[right.sum(axis=1) >= 2]) == [[7], [7], [7], [7]]
    assert plain(some + cut([[10], [20], [30], [40]], size=2)) == [[12], [23], [34], [45]]
    with pytest.raises(ValueError, match="4 rows"):
        some + right


@pytest.mark.parametrize("use", [do.TensorList.to_list, lambda rows: rows.lengths.compute()])
def test_equal_totals_do_not_hide_other_lengths(use):
    with pytest.raises(ValueError, match="lengths differ, first at row 0"):
        use(do.tensor_list([[1, 2], [3]]) + do.tensor_list([[1], [2, 3]]))


@pytest.mark.parametrize("function", [np.unique, np.ptp, np.nancumsum, np.gradient])
def test_numpys_functions_are_not_sent_to_the_flat_values(function):
    with pytest.raises(TypeError, match=r"map_rows|map_blocks|within each row") as caught:
        function(two_rows(), axis=1)
    assert ".values" not in str(caught.value)


@pytest.mark.parametrize("function", [np.where, np.clip])
def test_the_inner_lengths_of_all_operands_must_agree(function):
    shallow = do.tensor_list([[1, 0]])
    x = do.tensor_list([[[1, 2], [3]]], ragged_rank=2)
    y = do.tensor_list([[[10], [20, 30]]], ragged_rank=2)
    for operands in (shallow, x, y), (x, shallow, y):
        with pytest.raises(ValueError, match="lengths differ"):
            function(*operands).to_list()


@pytest.mark.parametrize(
    "entry",
    [np.int64(2**62), np.uint64(2**63), np.float32(2.0**127), 2.0**1023, np.complex64(2.0**127)],
)
def test_the_mean_of_a_bag_does_not_overflow(entry):
    bags = do.embedding_bag(np.full((1, 1), entry), do.tensor_list([[0] * 2, [0] * 4, [0] * 8]))
    assert bags.compute().tolist() == [[entry]] * 3


def test_the_sum_of_a_bag_is_made_in_double_precision():
    params = np.array([[2**24], [1], [1], [-(2**24)]], np.float32)
    assert do.embedding_bag(params, do.tensor_list([[0, 1, 2, 3]]), "sum").compute() == 2


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("method", ["linear", "midpoint"])
@pytest.mark.parametrize("inner", [(), (1,)])
def test_quantiles_beside_infinities(dtype, method, inner):
    row = np.array([np.inf, 1, -np.inf, 3, np.inf], dtype).reshape(-1, *inner)
    shares = [0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.875, 1]
    found = np.quantile(do.tensor_list([row]), shares, axis=1, method=method).compute()
    assert found.ravel().tolist() == [-np.inf, -np.inf, 1, 2, 3, np.inf, np.inf, np.inf]


def test_pythons_numbers_take_the_dtype_of_map_rows_if_they_fit():
    rows = do.tensor_list([[1, 2], [3]])
    for dtype in "int8", "float32":
        assert (
            rows.map_rows(lambda row: [7] * len(row), dtype=dtype).values.compute().dtype == dtype
        )
    with pytest.raises(ValueError, match="300"):
        rows.map_rows(lambda row: [1, 300], dtype="int8").compute()
    with pytest.raises(TypeError, match="float64"):
        rows.map_rows(lambda row: [0.5], dtype="int8").compute()
