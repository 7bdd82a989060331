"""One item of each row, and swapping a row's axes, against NumPy on each row."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests.helpers import assert_rows


def recordings(random, channels):
    lengths = [4, *random.integers(-1, 9, 30)]
    return [None if n < 0 else random.integers(0, 99, (channels, n)) for n in lengths]


def each(function, rows):
    return [None if row is None else function(row) for row in rows]


def saved(rows, path, arrow_type=None):
    column = pa.array(each(np.ndarray.tolist, rows), arrow_type)
    pq.write_table(pa.table({"id": range(len(rows)), "x": column}), path, row_group_size=4)
    return do.read_table(path, blocksize=500)


@pytest.mark.parametrize("seed", range(8))
def test_channels_first_and_last(seed, tmp_path):
    channels = 1 + seed % 4
    rows = [None] * seed * 3 + recordings(np.random.default_rng(seed), channels)
    arrow_type = pa.list_(pa.list_(pa.int64()), channels) if seed % 2 else None
    table = saved(rows, tmp_path / "audio.parquet", arrow_type)
    swapped = np.swapaxes(table["x"], 1, 2)
    assert swapped.element_shape == (None, channels)
    assert_rows(swapped, each(np.transpose, rows))
    assert swapped.lengths.compute().tolist() == [0 if r is None else r.shape[1] for r in rows]
    assert_rows(swapped.mean(axis=2), each(lambda row: row.mean(axis=0), rows))
    assert do.pad(swapped, 9).shape == (len(rows), 9, channels)
    back = np.swapaxes(swapped, -1, -2)
    assert back.to_table().compute()["x"].to_pylist() == each(np.ndarray.tolist, rows)
    assert back.values.lengths.compute().tolist() == table["x"].values.lengths.compute().tolist()
    for index in 0, -1, channels - 1:
        expected = each(lambda row, index=index: row[index], rows)
        assert_rows(table["x"][:, index], expected)
        assert_rows(table[:, index]["x"], expected)
        assert_rows(table["x"][:, index, 1:], each(lambda row: row[1:], expected))
    assert table["x"][seed * 3, 0].compute().tolist() == rows[seed * 3][0].tolist()


@pytest.mark.parametrize("lengths", [(3, 3), (3, 0, 5)])
def test_inner_axes(lengths):
    arrays = [np.arange(n * 8.0).reshape(n, 2, 4) for n in lengths]
    rows = do.tensor_list(arrays)
    assert_rows(np.swapaxes(rows, 3, 2), [array.swapaxes(1, 2) for array in arrays])
    assert_rows(np.swapaxes(rows, 1, 2)[:, 1], [array[:, 1] for array in arrays])
    assert_rows(np.swapaxes(np.swapaxes(rows, 1, 2), 1, 2), arrays)
    for shift in np.fft.fftshift, np.fft.ifftshift:
        assert_rows(shift(rows), list(map(shift, arrays)))
        assert_rows(shift(rows, axes=-1), [shift(array, -1) for array in arrays])
        assert_rows(shift(rows, (1, 2)), [shift(array, (0, 1)) for array in arrays])


@pytest.mark.parametrize(
    "rows",
    [[[1.0, 2], [3], []], [[1, 2], [3], []], [["a", "b"], ["c"], []], [[[1], []], [[2]], []]],
)
def test_a_row_that_is_too_short_is_named(rows):
    table = do.table(pa.table({"x": rows}))
    for index, row in (0, 2), (-1, 2), (1, 1), (-2, 1):
        with pytest.raises(IndexError, match=f"index {index} is outside row {row}"):
            table[:, index].compute()
        if isinstance(table["x"], do.TensorList):
            with pytest.raises(IndexError, match=f"index {index} is outside row {row}"):
                table["x"][:, index].compute()


@pytest.mark.parametrize(
    ("last", "message"), [([[1], [2, 3]], r"row 1 has lists of \[1, 2\]"), ([[1]], "row 1 has 1")]
)
def test_rows_that_are_no_matrix_are_named(last, message):
    with pytest.raises(ValueError, match=message):
        np.swapaxes(do.tensor_list([[[1], [2]], last], ragged_rank=2), 1, 2).compute()


@pytest.mark.parametrize("size", [-1, 2])
def test_a_null_row_gives_no_number(size):
    rows = do.table({"x": pa.array([[1, 2], None], pa.list_(pa.int8(), size))})["x"]
    np.testing.assert_equal(rows.astype(float)[:, 1].compute(), [2, np.nan])
    with pytest.raises(IndexError, match=r"row 1.*empty="):
        rows[:, 1].compute()


def test_the_axis_of_the_rows_stays():
    rows = do.tensor_list([[1], [2, 3]])
    with pytest.raises(ValueError, match="not 0 and 1"):
        np.swapaxes(rows, 0, 1)
    with pytest.raises(ValueError, match="axis 0"):
        np.fft.fftshift(rows, 0)
