"""Random chains of operations on random block cuts, against a list of NumPy arrays."""

from dataclasses import dataclass, replace

import dask
import numpy as np
import pytest

import daskops as do
from tests.helpers import assert_identical, assert_rows, computed, cut, random_rows


@dataclass
class Row:
    values: np.ndarray
    null: bool
    id: int


def each(model, function):
    return [replace(row, values=function(row.values)) for row in model]


def random_slice(rng, reach):
    start, stop = (
        None if rng.random() < 0.5 else int(rng.integers(-reach, reach + 1)) for _ in range(2)
    )
    return slice(start, stop, [None, 1, 2, 3, -1, -2][rng.integers(6)])


def arithmetic(rng, rows, model):
    return 3 - abs(rows) * 2, each(model, lambda v: 3 - abs(v) * 2)


def subtract_row_maximum(rng, rows, model):
    peak = rows.max(axis=1, keepdims=True, empty=0)
    return rows - (peak + 1 if rng.random() < 0.5 else peak - -1), each(
        model, lambda v: v - (v.max(axis=0) + 1) if len(v) else v
    )


def add_itself_cut_differently(rng, rows, model):
    rows = rows.compute_chunk_sizes()
    return rows + rows.rechunk(int(rng.integers(20, 300))), each(model, lambda v: v + v)


def slice_rows(rng, rows, model):
    window = random_slice(rng, len(model) + 1)
    return rows.compute_chunk_sizes()[window], model[window]


def take_rows(rng, rows, model):
    indices = rng.integers(-len(model), len(model), len(model) + 2) if model else []
    return rows.compute_chunk_sizes()[indices], [model[i] for i in indices]


def filter_by_length(rng, rows, model):
    return rows[rows.lengths != 2], [row for row in model if len(row.values) != 2]


def filter_by_id(rng, rows, model):
    return rows[rows.column("id") % 4 != 0], [row for row in model if row.id % 4]


def slice_within(rng, rows, model):
    window = random_slice(rng, 5)
    return rows[:, window], each(model, lambda v: v[window])


def mask_values(rng, rows, model):
    if len(rows.element_shape) == 1:
        return rows[rows % 3 != 0], each(model, lambda v: v[v % 3 != 0])
    return rows[rows[:, :, 0] % 3 != 0], each(model, lambda v: v[v[:, 0] % 3 != 0])


def sort(rng, rows, model):
    result = rows.sort() if rng.random() < 0.5 else rows.take_along_axis(rows.argsort())
    return result, each(model, lambda v: np.sort(v, axis=0))


def double_rows(rng, rows, model):
    def double(row):
        return np.concatenate([row, row])

    return rows.map_rows(double, element_shape=(None, *rows.element_shape[1:])), each(model, double)


def replace_values(rng, rows, model):
    return rows.with_values(-rows.values), each(model, np.negative)


def append_itself(rng, rows, model):
    return do.concatenate([rows, rows]), model + model


def persist(rng, rows, model):
    return rows.persist(), model


STEPS = [
    arithmetic,
    subtract_row_maximum,
    add_itself_cut_differently,
    slice_rows,
    take_rows,
    filter_by_length,
    filter_by_id,
    slice_within,
    mask_values,
    sort,
    double_rows,
    replace_values,
    append_itself,
    persist,
]


@pytest.mark.parametrize("seed", range(120))
def test_chain(seed):
    rng = np.random.default_rng(seed)
    dtype, inner = ["int32", "float64"][seed % 2], [(), (), (2,)][seed % 3]
    elements = [np.ones((n, *inner), dtype) for n in (7, 0)] + random_rows(
        rng, 20, dtype, inner, nulls=0.15
    )
    nothing = np.empty((0, *inner), dtype)
    model = [Row(nothing if e is None else e, e is None, i) for i, e in enumerate(elements)]
    with dask.config.set(scheduler="sync"):
        rows = cut(elements, rng).with_columns(id=np.arange(len(elements)))
        for step in rng.choice(STEPS, 5):
            rows, model = step(rng, rows, model)

        values = [row.values for row in model]
        assert_rows(rows, [None if row.null else row.values for row in model])
        assert computed(rows.column("id")).tolist() == [row.id for row in model]
        assert_identical(computed(rows.values), np.concatenate([nothing, *values]))
        padded = np.full((len(model), 3, *inner), 9, dtype)
        for line, row in zip(padded, values):
            line[: len(row)] = row[:3]
        assert_identical(computed(do.pad(rows, 3, 9)), padded)

        end = np.full((1, *inner), 7, dtype)
        stream = np.concatenate([nothing, *(part for row in values for part in (row, end))])
        sized, lines = rows.compute_chunk_sizes(), len(stream) // 5
        assert_identical(
            computed(do.pack(sized, 5, 7)), stream[: lines * 5].reshape(lines, 5, *inner)
        )
        whole = np.concatenate([stream, np.zeros((-len(stream) % 5, *inner), dtype)])
        assert_identical(computed(do.pack(sized, 5, 7, "pad")), whole.reshape(-1, 5, *inner))
