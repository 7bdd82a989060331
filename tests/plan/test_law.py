"""How a column is held never changes a result.

A case is a random table, a chain of steps, and a route that the table takes somewhere along the
chain. With the route and without, the values, the types and whether it fails must be the same.
"""

import pickle
import tempfile

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import daskops as do
from tests.helpers import examples, write_ipc
from tests.random_tables import tables


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def innermost(table):
    """The first column of `c` that is not a table."""
    column = table["c"]
    while isinstance(column, do.Table):
        column = column[column.columns[0]]
    return column


def rebuilt(table):
    column = table["c"]
    is_table = isinstance(column, do.Table)
    return table.with_columns(c=column[list(column.columns)] if is_table else column)


STEPS = {
    "reverse": lambda t: t[::-1],
    "positions": lambda t: t[[-1, 0, 0]],
    "mask rows": lambda t: t[t["id"] != 1],
    "mask values": lambda t: t[t["x"] > 2],
    "slice lists": lambda t: t[:, 1:],
    "sort items": lambda t: t.take_along_axis(t["x"].argsort()),
    "windows": lambda t: t.windows(2, 1),
    "pairs": lambda t: do.combinations(t, 2)[1],
    "append": lambda t: do.concatenate([t, t]),
    "join lists": lambda t: do.concatenate([t, t], axis=1),
    "shuffle": lambda t: t.shuffle(0),
    "sort rows": lambda t: t.sort_by("id", descending=True),
    "rechunk": lambda t: t.rechunk(64),
    "rebuild": rebuilt,
    "take a field": lambda t: t.with_columns(c=innermost(t)),
    "add": lambda t: t.with_columns(c=innermost(t) + 1),
}
ENDS = {
    "table": lambda t: t,
    "column": lambda t: t["c"],
    "objects": lambda t: t.column("c"),
    "field": innermost,
    "length": len,
    "lengths": lambda t: t.lengths,
    "first items": lambda t: t.take_along_axis(0, empty=1),
    "groups": lambda t: do.group_rows(t.with_columns(id=t["id"] % 2), "id"),
    "distinct": lambda t: t.drop_duplicates("c"),
    "batch": lambda t: tuple(next(do.batches(t, 50))),
    "sum": lambda t: (rows := innermost(t)).sum(axis=rows.ragged_rank),
    "hash": lambda t: innermost(t).hash(),
    "nulls": lambda t: innermost(t).is_null,
}


def read_back(table, writer, folder):
    path = f"{tempfile.mkdtemp(dir=folder)}/copy"
    writer(table, path)
    return do.read_table(path)


ROUTES = {
    "persist": lambda t, folder: t.persist(),
    "parquet": lambda t, folder: read_back(t, do.to_parquet, folder),
    "ipc": lambda t, folder: read_back(t, do.to_ipc, folder),
    "memory": lambda t, folder: do.table(t.compute()),
    "halves": lambda t, folder: do.concatenate([t[:1], t[1:]]),
    "pickle": lambda t, folder: pickle.loads(pickle.dumps(t)),
    "out and back": lambda t, folder: do.table({name: t[name] for name in t.columns}),
}


def plain(value):
    """Python's own objects, with text for NaN so that it equals itself."""
    if isinstance(value, do.Table):
        return pa.struct(value.schema), plain(value.compute().to_pylist())
    if isinstance(value, do.TensorList):
        return str(value.dtype), value.element_shape, plain(value.compute())
    if isinstance(value, da.Array):
        return str(value.dtype), plain(value.compute())
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, complex):
        return plain([value.real, value.imag])
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return "nan" if value != value else value


REFUSED = "refused"


def outcome(table, steps, end):
    try:
        for step in steps:
            table = STEPS[step](table)
            table.compute()  # a column that no result needs may or may not show its fault
        return plain(ENDS[end](table))
    except (TypeError, ValueError, IndexError, StopIteration):
        return REFUSED
    except AttributeError as error:  # a method of lists, on a column that is none
        assert isinstance(error.obj, da.Array)
        return REFUSED


def opened(data, source, folder):
    if source == "memory":
        return do.table(data, blocksize=100)
    path = f"{folder}/data.{source}"
    if source == "parquet":
        pq.write_table(data, path, row_group_size=2)
    else:
        write_ipc(data, path, rows=2)
    return do.read_table(path, blocksize=100)


SOURCES = st.sampled_from(["memory", "parquet", "arrow"])
CHAINS = st.lists(st.sampled_from(list(STEPS)), max_size=2)


@pytest.mark.parametrize("route", ROUTES)
@examples(40)
@given(tables(), SOURCES, CHAINS, CHAINS, st.sampled_from(list(ENDS)))
def test_the_route_changes_nothing(route, data, source, before, after, end):
    with tempfile.TemporaryDirectory() as folder:
        table = opened(data, source, folder)
        assume(outcome(table, before, "table") != REFUSED)
        for step in before:
            table = STEPS[step](table)
        # The stated exceptions: a dense column is read back as fixed-size lists, and a null row
        # of a fixed length as zeros, whatever arithmetic had made of those.
        assume(not isinstance(table["c"], da.Array) or table["c"].ndim == 1)
        assume(not ("add" in before and end == "batch" and "fixed" in str(data["c"].type)))
        assert outcome(ROUTES[route](table, folder), after, end) == outcome(table, after, end)


def items_at(entry, arrow_type, positions):
    """What choosing among a row's items gives, in plain Python."""
    if entry is None or not arrow_type.num_fields:
        return entry
    if pa.types.is_struct(arrow_type):
        return {f.name: items_at(entry[f.name], f.type, positions) for f in arrow_type}
    return [entry[position] for position in positions]


@examples(100)
@given(tables(), SOURCES)
def test_choosing_keeps_nulls_at_every_level(data, source):
    assume("fixed_size" not in str(data["c"].type))
    expected = [
        items_at(row["c"], data["c"].type, np.flatnonzero(np.array(row["x"]) > 2))
        for row in data.to_pylist()[::-1]
    ]
    with tempfile.TemporaryDirectory() as folder:
        table = opened(data, source, folder)[::-1]
        assert table[table["x"] > 2].compute()["c"].to_pylist() == expected
