"""Arrow layouts, tensor types and readers' options, through every reader that can hold them."""

import json

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests.helpers import (
    DATA,
    assert_identical,
    assert_rows,
    computed,
    list_array,
    write_ipc,
)


@pytest.fixture(params=["memory", "parquet", "ipc", "stream", "compressed"])
def read(request, tmp_path):
    def through(data, column="x", **options):
        table, path = (
            data if isinstance(data, pa.Table) else pa.table({"x": data}),
            tmp_path / "data",
        )
        path.unlink(missing_ok=True)
        options.setdefault("blocksize", 48)
        if request.param == "memory":
            return do.from_arrow(table, column, **options)
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=3)
            return do.read_parquet(path, column, **options)
        write_ipc(
            table,
            path,
            request.param == "stream",
            3,
            "zstd" if request.param == "compressed" else None,
        )
        return do.read_ipc(path, column, **options)

    return through


def arrays(lists, dtype="int64"):
    return [None if row is None else np.array(row, dtype) for row in lists]


LISTS = [[1, 2], None, [], [3, 4, 5, 6], [7, 8]]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
def test_list_kinds_sliced_and_inside_structs(read, kind):
    lists = pa.array([[9], *LISTS], kind(pa.int64()))
    outer = pa.StructArray.from_arrays([lists], ["a.b"], mask=pa.array([False] * 5 + [True]))
    try:
        assert_rows(read(lists[1:]), arrays(LISTS))
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write list views to Parquet")
    assert_rows(read(outer[1:], "x.a.b"), arrays([*LISTS[:4], None]))


def test_dictionary_encoded_values(read):
    assert_rows(
        read(list_array([2, 1], pa.array([5, 7, 5]).dictionary_encode())), arrays([[5, 7], [5]])
    )


@pytest.mark.parametrize("names", [("real", "imag"), ("Re", "Im"), ("r", "i"), ("I", "q")])
def test_complex_structs_with_nulls(read, names):
    real, imag = names
    struct = pa.struct([(imag, pa.float32()), (real, pa.float32())])
    data = pa.array([[{real: 1, imag: np.inf}, None], [{real: None, imag: 2}]], pa.list_(struct))
    nan = np.nan
    assert_rows(
        read(data), arrays([[complex(1, np.inf), complex(nan, nan)], [complex(nan, 2)]], "c8")
    )
    assert_rows(
        read(data, fill_value=5 + 6j, dtype="c16"),
        arrays([[complex(1, np.inf), 5 + 6j], [5 + 2j]], "c16"),
    )
    with pytest.raises(TypeError, match="records"):
        read(data, complex=False)
    with pytest.raises(TypeError, match="complex"):
        read(data, dtype="float32")


def test_interleaved_and_reshaped_rows(read):
    assert_rows(
        read(LISTS, complex=True), arrays([[1 + 2j], None, [], [3 + 4j, 5 + 6j], [7 + 8j]], "c16")
    )
    pairs = [None if row is None else row.reshape(-1, 2) for row in arrays(LISTS)]
    assert_rows(read(LISTS, element_shape=(-1, 2)), pairs)
    for shape in (None, 4), (2,):
        with pytest.raises(ValueError, match=r"row [0234] "):
            read(LISTS, element_shape=shape).to_list()


def test_inner_sizes_that_no_row_shows(read):
    data = pa.array([[], None], pa.list_(pa.list_(pa.int8())))
    with pytest.raises(ValueError, match="element_shape="):
        read(data)
    assert_rows(read(data, element_shape=(None, 3)), [np.empty((0, 3), "int8"), None])


@pytest.mark.parametrize("bad", [[[1, 2], [3]], [[]], [[1, 2, 3], [4]], [[1, 2, 3, 4]]])
def test_rows_ragged_twice_are_named(read, bad):
    with pytest.raises(ValueError, match="row 4 is ragged"):
        read([[[1, 2]], [], [[3, 4]], None, bad, [[5, 6]]]).to_list()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (300, "int8"),
        (-1, "uint64"),
        (1.5, "int32"),
        (1e300, "float32"),
        (2.0**63, "int64"),
        (2, "bool"),
    ],
)
def test_casts_that_would_change_a_value_are_refused(read, value, dtype):
    with pytest.raises(ValueError, match=r"row 3 .*dtype="):
        read([[1], [], [0], [1, value]], dtype=dtype).to_list()


def test_fill_value_must_fit(read):
    with pytest.raises(ValueError, match="fill_value"):
        read([[1, None]], fill_value=0.5)


def extension(array, name, metadata):
    marks = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table([array], pa.schema([pa.field("x", array.type, metadata=marks)]))


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
def test_permuted_tensors(read, order):
    stored = np.arange(4 * 24).reshape(4, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=order)
    fixed = pa.ExtensionArray.from_storage(
        kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    )
    logical = [tensor.transpose(order) for tensor in stored]
    assert_rows(read(fixed), logical)
    assert_rows(read(list_array([1, 3], fixed)), [np.stack(logical[:1]), np.stack(logical[1:])])

    logical = [tensor[:n] for n, tensor in enumerate(logical)]
    rows = [
        {
            "data": t.transpose(np.argsort(order)).ravel(),
            "shape": np.array(t.shape)[np.argsort(order)],
        }
        for t in logical
    ]
    storage = pa.array(
        rows, pa.struct([("data", pa.list_(pa.int64())), ("shape", pa.list_(pa.int32(), 3))])
    )
    assert_rows(
        read(extension(storage, "arrow.variable_shape_tensor", json.dumps({"permutation": order}))),
        logical,
    )


def test_metadata_that_is_not_json_is_never_loaded(read):
    with pytest.raises(TypeError, match=r"ray\.data.*metadata"):
        read(extension(pa.array([[1, 2]]), "ray.data.arrow_tensor_v2", b"\x80\x04cos\nsystem\n"))


@pytest.mark.parametrize(
    "sample", ["ray-fixed", "ray-variable", "daft-fixed", "daft-variable", "huggingface-array2d"]
)
def test_results_are_the_same_when_the_producer_has_registered_its_type(sample):
    path = DATA / "samples" / f"{sample}.parquet"
    field, expected = pq.read_schema(path).field("x"), do.read_parquet(path).to_list()
    name = field.metadata[b"ARROW:extension:name"].decode()

    class Registered(pa.ExtensionType):
        def __init__(self, storage, metadata):
            self.text = metadata
            super().__init__(storage, name)

        def __arrow_ext_serialize__(self):
            return self.text

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, metadata):
            return cls(storage, metadata)

    pa.register_extension_type(Registered(field.type, b""))
    try:
        assert isinstance(pq.read_schema(path).field("x").type, Registered)
        assert_rows(do.read_parquet(path), expected)
        assert_rows(do.from_arrow(pq.read_table(path)), expected)
    finally:
        pa.unregister_extension_type(name)


def test_kept_columns_follow_their_rows(read):
    table = pa.table(
        {
            "x": LISTS,
            "name": pa.array(["a", None, "c", "d", "a"]).dictionary_encode(),
            "when": pa.array([1, 2, 3, None, 5], pa.timestamp("ms")),
            "count": [1, None, 3, 4, 5],
            "meta": [{"id": i} for i in range(5)],
        }
    )
    rows = read(table, keep=["name", "when", "count", "meta.id"])[[4, 1, 3]]
    assert computed(rows.column("name")).tolist() == ["a", None, "d"]
    assert_identical(computed(rows.column("when")), np.array([5, 2, "NaT"], "M8[ms]"))
    assert computed(rows.column("meta.id")).tolist() == [4, 1, 3]
    assert computed(rows.column("count", fill_value=-1)).tolist() == [5, -1, 4]
    with pytest.raises(ValueError, match="fill_value"):
        next(do.batches(rows, 3))
    with pytest.raises(ValueError, match="fill_value"):
        rows.column("count").compute()
    with pytest.raises(ValueError, match="nope"):
        read(table, keep=["nope"])


@pytest.mark.parametrize("stream", [False, True])
def test_damaged_ipc_is_refused(tmp_path, stream):
    path = write_ipc(
        pa.table({"x": list_array([1, 0x1234, 1], np.zeros(0x1236))}), tmp_path / "a.arrow", stream
    )
    data = path.read_bytes()
    for damaged in (
        data[:-200],
        data.replace(np.int32(0x1235).tobytes(), np.int32(2**30).tobytes()),
        b"",
        b"a,b\n1,2\n",
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.arrow"):
            do.read_ipc(path).to_list()


def test_from_arrow_takes_other_libraries():
    table = pa.table({"x": LISTS, "name": list("abcde")})
    frames = [table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table)]
    with duckdb.connect() as connection:
        for data in [
            *frames,
            connection.from_arrow(table),
            table.to_reader(),
            table.to_batches()[0],
        ]:
            rows = do.from_arrow(data, keep=["name"])
            assert_rows(rows, arrays(LISTS))
            assert computed(rows[::-2].column("name")).tolist() == list("eca")
    for series in [frame["x"] for frame in frames] + [table["x"], table["x"].chunk(0)]:
        assert_rows(do.from_arrow(series), arrays(LISTS))


@pytest.mark.parametrize("known_sizes", [True, False])
@pytest.mark.parametrize("cells", ["arrow", "lists", "vectors", "matrices"])
def test_from_dataframe(cells, known_sizes):
    expected = arrays([[], [], *LISTS], "int64" if cells in ("arrow", "lists") else "float32")
    if cells == "matrices":
        expected = [None if row is None else row.reshape(-1, 2) * 1j for row in expected]
    given = [[], [], *LISTS] if cells in ("arrow", "lists") else expected
    series = pd.Series(
        given, dtype=pd.ArrowDtype(pa.list_(pa.int64())) if cells == "arrow" else object
    )
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.DataFrame({"x": series, "id": range(7)}), 4)
    rows = do.from_dataframe(frame[frame["id"] != 4], "x", keep=["id"], known_sizes=known_sizes)
    assert_rows(rows, expected[:4] + expected[5:])
    assert computed(rows.column("id")).tolist() == [0, 1, 2, 3, 5, 6]


def object_frame(**columns):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(pd.DataFrame(columns, dtype=object), 2, sort=False)


@pytest.mark.parametrize("known_sizes", [True, False])
def test_dtype_reconciles_partitions_of_different_types(known_sizes):
    frame = object_frame(x=[[1], [2], [1.5], []], other=[object()] * 4)
    rows = do.from_dataframe(frame, dtype="f8", known_sizes=known_sizes)
    assert_rows(rows, arrays([[1], [2], [1.5], []], "f8"))
    with pytest.raises(TypeError, match="float64 in partition 1; pass dtype="):
        do.from_dataframe(frame, known_sizes=known_sizes).to_list()


def test_partitions_of_empty_rows_have_no_say_in_the_dtype():
    frame = object_frame(x=[np.empty(0), np.empty(0), np.ones(1, "f4"), None])
    assert do.from_dataframe(frame).dtype == do.table(frame)["x"].dtype == "f4"


def test_a_kept_column_of_objects_takes_its_type_from_all_partitions():
    rows = do.from_dataframe(object_frame(x=[[1]] * 4, k=[1, 2, 2.5, 3]), "x", keep="k")
    assert computed(rows.column("k")).tolist() == [1, 2, 2.5, 3]


def test_dtype_reconciles_a_field_whatever_the_fields_beside_it_hold():
    frame = object_frame(s=[{"a": 1, "b": [2]}, {"a": "q", "b": [2.5]}])
    assert_rows(do.from_dataframe(frame, "s.b", dtype="f8"), arrays([[2], [2.5]], "f8"))


@pytest.mark.filterwarnings("ignore:(?s).*did not provide metadata")
def test_the_partitions_count_where_dasks_meta_guesses():
    frame = dd.from_pandas(pd.DataFrame({"text": ["1 2", "3"], "n": [1, 2]}), 2)
    frame = frame.assign(
        x=frame["text"].map(lambda text: list(map(int, text.split())), meta=("x", "i8")),
        size=frame["text"].map({"1 2": 2, "3": 1}),
        half=frame["n"].map(lambda n: n if n == 1 else n + 0.5),
    )
    table = do.from_dataframe(frame, "x", keep=["size", "half"]).to_table().compute()
    assert table.to_pydict() == {"x": [[1, 2], [3]], "size": [2, 1], "half": [1, 2.5]}
    assert table["size"].type == pa.int64()
    grouped = frame.groupby("text")["n"].apply(list, meta=("n", object))
    assert sorted(do.from_dataframe(grouped, keep="text").column("text").compute()) == ["1 2", "3"]


def test_a_dataframe_whose_lists_became_text_says_why():
    with pytest.raises(TypeError, match="convert-string"):
        do.from_dataframe(dd.from_pandas(pd.DataFrame({"x": [[1], [2]]}), 1), "x")


def test_a_complex_part_that_is_typed_null(read):
    assert_rows(read([[{"re": 1.0, "im": None}]], None), arrays([[complex(1, np.nan)]], "c16"))


@pytest.mark.parametrize("blocksize", [200, 2**20])
@pytest.mark.parametrize("nulls", [[], [7, 30]])
def test_values_that_no_row_holds_are_not_counted(read, nulls, blocksize):
    is_null = np.isin(np.arange(40), nulls)
    offsets = pa.array(np.arange(41) * 3 + 5, "int32")
    lists = pa.ListArray.from_arrays(offsets, np.arange(200), mask=pa.array(is_null))[2:-3]
    values, expected = read(lists, blocksize=blocksize).values, lists.flatten().to_pylist()
    assert (values.shape, values.compute().tolist()) == ((len(expected),), expected)
