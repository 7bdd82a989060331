"""Widths that a compiler can keep, types that stay, and arrays as rows."""

import numpy as np
import pyarrow as pa
import pytest

import daskops as do
from tests.feed.corpora import documents, log_normal

DATA = documents(log_normal(200, 8, longest=40))


@pytest.mark.parametrize("options", [{"size": 5}, {"max_tokens": 100, "shard": (1, 2)}])
@pytest.mark.parametrize("bucket", [False, True])
@pytest.mark.parametrize("pad_to", [40, (48, 8, 16), {"ids": [12, 50]}])
def test_each_batch_takes_the_least_width_that_fits(options, bucket, pad_to):
    widths = np.ravel(pad_to["ids"] if isinstance(pad_to, dict) else pad_to)
    rows = do.table(DATA, blocksize=800)
    loader = do.Loader(rows, seed=0, bucket=bucket, pad_to=pad_to, pad=-1, **options)
    batches = list(loader)
    assert len(batches) == len(loader)
    for values, lengths, columns in batches:
        width = min(width for width in widths if width >= lengths["ids"].max())
        expected = DATA["ids"].take(columns["row"]).to_pylist()
        assert values["ids"].tolist() == [row + [-1] * (width - len(row)) for row in expected]
        assert values["ids"].size <= options.get("max_tokens", np.inf)


def test_a_column_that_pad_to_leaves_out_is_padded_to_its_longest():
    (batch,) = do.batches(do.table({"a": [[1], [2]], "b": [[3, 4], []]}), 2, pad_to={"a": 4})
    assert (batch.values["a"].shape, batch.values["b"].shape) == ((2, 4), (2, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pad_to": [1, 2]}, "row 1 has 3 values in 'ids', more than pad_to=2"),
        ({"pad_to": 0}, "a width of 1 or more"),
        ({"pad_to": []}, "a width of 1 or more"),
        ({"pad_to": 4.5}, "a width of 1 or more"),
        ({"pad_to": {"id": 4}}, "names 'id'"),
        ({"pad_to": 4, "pad": None}, "pad=None"),
        ({"pad_to": 8, "max_tokens": 4}, "more than max_tokens"),
    ],
)
def test_bad_widths(options, message):
    with pytest.raises(ValueError, match=message):
        list(do.batches(do.table({"ids": [[1], [1, 2, 3]]}), 2, **options))


def test_a_null_cannot_change_a_columns_type():
    table = do.table(pa.table({"label": [1, 2, 3, None], "x": [0.5, 1, 2, None]}), blocksize=16)
    with pytest.raises(ValueError, match=r"'label' holds nulls.*fill_value"):
        list(do.batches(table, 2, mix=1))
    filled = table.with_columns(label=table.column("label", fill_value=-100))
    for batch in do.batches(filled, 2, mix=1):
        assert [column.dtype for column in batch.columns.values()] == [np.int64, np.float64]
    assert batch.columns["label"].tolist() == [3, -100]


@pytest.mark.parametrize("split", [True, False])
def test_the_array_that_pack_gives(split):
    lines = do.pack(do.table(DATA, blocksize=800)["ids"], 16, split=split)
    for batches in do.batches(lines, 3), do.Loader(lines, 3):
        assert np.array_equal(np.concatenate([batch.values for batch in batches]), lines.compute())
