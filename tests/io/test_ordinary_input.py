"""What other tools ordinarily write is read, or refused for its real cause."""

import base64
from decimal import Decimal
from itertools import product

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests.helpers import list_array, write_ipc
from tests.places import FORMATS, SUFFIXES, as_lists, on

both_formats = pytest.mark.parametrize("format", SUFFIXES)
BLANKS = {
    "no columns": {},
    "no rows": {"x": pa.array([], pa.string()), "other": pa.array([], pa.list_(pa.int8()))},
    "typed null": {"x": [[], None]},
    "typed float": {"x": pa.array([[], None], pa.list_(pa.float64()))},
    "typed text": {"x": pa.array([[], None], pa.list_(pa.string()))},
}
FILLED = {
    "x": pa.array([[1, 2]], pa.list_(pa.int16())),
    "x.pt": pa.array([[{"pt": 1}, {"pt": 2}]], pa.list_(pa.struct([("pt", pa.int16())]))),
}


@on("disk")
@both_formats
@pytest.mark.parametrize(("blank", "column"), list(product(BLANKS, FILLED)))
def test_files_without_values_have_no_say(place, format, blank, column):
    for name in "0", "2":
        place.save(name, format, **BLANKS[blank])
    place.save("1", format, x=FILLED[column])
    around = [[], None] if blank.startswith("typed") else []
    for rows in [
        place.read(format, "", column),
        place.read(format, ""),
        place.read("table", "")[column],
    ]:
        assert (rows.dtype, as_lists(rows)) == ("int16", [*around, [1, 2], *around])
    assert do.list_columns(place.url) == {column: None}


@on("disk")
@both_formats
@pytest.mark.parametrize("item", [pa.float64(), pa.struct({"eta": pa.int8(), "id": pa.string()})])
def test_only_lists_with_values_can_lack_a_field(place, format, item):
    def save(name, lists):
        place.save(name, format, event=pa.StructArray.from_arrays([lists], ["x"]))

    save("0", pa.array([[], None], pa.list_(item)))
    save("1", FILLED["x.pt"])
    expected = [[], None, [1, 2]]
    assert as_lists(place.read(format, "", "event.x.pt")) == expected
    assert place.read("table", "", ["event.x.pt"]).compute()[0].to_pylist() == expected
    save("2", pa.array([[1.5 if item == pa.float64() else {"eta": 1}]], pa.list_(item)))
    with pytest.raises(ValueError, match=r"2\.\w+: there is no column 'event.x.pt'"):
        place.read(format, "", "event.x.pt")
    assert as_lists(place.read(format, "", "event.x.pt", missing_columns="null"))[2:] == [
        [1, 2],
        None,
    ]


@on("disk")
@both_formats
@pytest.mark.parametrize("kind", [pa.decimal32(6, 2), pa.decimal128(20, 2), pa.decimal256(50, 2)])
def test_decimals_are_cast_on_request(place, format, kind):
    whole, split = (
        pa.array([[Decimal("3"), Decimal(last)], None], pa.list_(kind)) for last in ("-4", "0.1")
    )
    place.save("a", format, whole=whole, split=split)
    assert "dtype=" in do.list_columns(place.url)["whole"]
    with pytest.raises(TypeError, match="dtype="):
        place.read(format, "", "whole")
    assert as_lists(place.read(format, "", "whole", dtype="int8")) == [[3, -4], None]
    assert as_lists(place.read(format, "", "split", dtype="float64")) == [[3, 0.1], None]
    table = place.read("table", "", column_options={"split": {"dtype": "float64"}})
    assert as_lists(table["split"]) == as_lists(do.from_arrow(split, dtype="float64"))
    with pytest.raises(ValueError, match="'split', row 0"):
        place.read(format, "", "split", dtype="int8").to_list()


def test_a_large_decimal_is_not_rounded_on_its_way_to_an_integer():
    column = pa.array([[Decimal(2**63 - 1)]], pa.list_(pa.decimal128(22, 2)))
    assert as_lists(do.from_arrow(column, dtype="int64")) == [[2**63 - 1]]


@on("disk", "http")
@pytest.mark.parametrize("format", FORMATS)
def test_every_output_is_detected_and_listed(place, format):
    place.write(format, do.table({"ids": do.tensor_list([[1], [2]]), "n": np.arange(2)}))
    assert do.detect_format(place / "out") == format
    assert do.list_columns(place / "out") == {"ids": None}


@on("disk")
@both_formats
def test_what_cannot_be_read_as_it_is_is_not_called_usable(place, format):
    polygons = [[[[0.0, 0.0], [1.0, 1.0]]], [[[0.0, 0.0]]]]
    place.save("a", format, polygons=polygons, lines=[[[0.0, 1.0]], []], blank=[[], []])
    found = do.list_columns(place.url)
    assert found["lines"] is None
    assert "ragged_rank=2" in found["polygons"] and "dtype=" in found["blank"]


@on("disk")
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.feather", b"FEA1" + bytes(40), "Feather 1"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("a.parquet", b'{"x": [1, 2]}\n', "JSON"),
        ("a.arrow", b'[{"x": [1, 2]}]', "JSON"),
    ],
)
def test_a_suffix_does_not_make_a_format(place, name, content, cause):
    place.put(name, content)
    reader = do.read_parquet if name.endswith(".parquet") else do.read_ipc
    for function in do.detect_format, do.list_columns, do.read_table, reader:
        with pytest.raises(ValueError, match=cause):
            function(place / name)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_encryption_is_named(here, plaintext_footer):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return base64.b64encode(key)

    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"k": ["x.list.element"]}, plaintext_footer=plaintext_footer
    )
    properties = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    pq.write_table(pa.table({"x": [[1]]}), "a.parquet", encryption_properties=properties)
    with pytest.raises(ValueError, match="encrypted"):
        do.read_parquet("a.parquet").to_list()
    with pytest.raises(ValueError, match="encrypted"):
        do.read_table("a.parquet").compute()
    if plaintext_footer:
        assert "encrypted" in do.list_columns("a.parquet")["x"]


@on("http")
@both_formats
def test_http_folders_and_globs(place, web, format):
    names = ["a&b", "http_log", "part 2", "part 10", "sub/12:00#é", "sub/x%20y"]
    for number, name in enumerate(names):
        place.save(f"my data/{name}", format, x=[[number]])
    for route in "my data", "my%20data/", f"my data/**/*{SUFFIXES[format]}", "my*/*":
        assert place.read(format, route).values.compute().tolist() == [0, 1, 2, 3, 4, 5]
    web.has_ranges = False
    assert as_lists(place.read(format, "my data/part*")) == [[2], [3]]


@on("http")
def test_a_page_with_links_of_every_kind(place, web):
    for name in "abc":
        place.save(f"d/{name}", x=[[ord(name)]])
    links = ["./a.parquet", "/place/d/b.parquet", f"{place.url}/d/c.parquet#top", "../", "?C=N"]
    links += ["mailto:nobody", "/", "http://[", "/place/elsewhere.parquet"]
    place.put("d/index.html", "".join(f"<A HREF='{own}'>link</A>" for own in links).encode())
    assert as_lists(place.read("parquet", "d?key=1")) == [[97], [98], [99]]


@on("http")
@pytest.mark.parametrize(("status", "kind"), [(401, PermissionError), (503, OSError)])
@pytest.mark.parametrize("format", ["parquet", "zarr"])
def test_the_http_status_is_named(place, web, format, status, kind):
    place.write(format, do.tensor_list([[1]]))
    rows = place.read(format)
    web.fault = lambda method, path: status
    for action in rows.to_list, lambda: place.read(format), lambda: place.read("table", "o*"):
        with pytest.raises(kind, match=f"HTTP {status}") as caught:
            action()
        assert not isinstance(caught.value, FileNotFoundError)


@on("disk", "http")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("large", ["x", "text", "view", "dictionary"])
def test_the_block_limit_holds_for_compressed_ipc(place, stream, large):
    text = pa.array(["a" * 2**21])
    column = {
        "x": list_array([2**18], np.zeros(2**18)),
        "text": text,
        "view": text.cast(pa.string_view()),
        "dictionary": text.dictionary_encode(),
    }[large]
    table = pa.table({"small": [1], "large": column})
    write_ipc(table, f"{place.path}/a.arrow", stream, compression="zstd")
    assert place.read("table", "a.arrow").compute().equals(table)
    with (
        dask.config.set({"daskops.limits.block": "1MiB"}),
        pytest.raises(ValueError, match=r"limits\.block"),
    ):
        place.read("table", "a.arrow", known_sizes=False).compute()


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
def test_a_block_of_an_ipc_batch_is_checked_without_the_rest(tmp_path, kind):
    """Checking the whole batch for each block would take quadratic time."""
    sound = pa.array([["a"], ["b"], ["c"]], kind(pa.string()))
    not_text = pa.array([b"a", b"b", b"\xff"]).view(pa.string())
    buffers = sound.buffers()[: sound.type.num_buffers]
    column = pa.Array.from_buffers(sound.type, 3, buffers, children=[not_text])
    table = do.read_table(write_ipc(pa.table({"x": column}), tmp_path / "a.arrow"), blocksize=1)
    assert table[:2].compute()["x"].to_pylist() == [["a"], ["b"]]
    with pytest.raises(ValueError, match="UTF8"):
        table[2:].compute()


def test_a_list_that_is_also_kept_is_kept_as_it_was_stored(tmp_path):
    stored = pa.table({"x": pa.array([[1, None], [2, 3]], pa.list_(pa.int32()))})
    pq.write_table(stored, path := tmp_path / "a.parquet")
    rows = do.read_parquet(path, "x", keep="x", dtype="f4", fill_value=-1)
    do.to_parquet(rows, tmp_path / "out", column="filled")
    written = pq.read_table(tmp_path / "out")
    assert written["filled"].to_pylist() == [[1, -1], [2, 3]]
    assert written["x"].equals(stored["x"])


@pytest.mark.parametrize("blank", ["a", "c"])
def test_a_file_of_nulls_takes_no_tensors_shape_away(blank, tmp_path):
    ray = {"ARROW:extension:name": "ray.data.arrow_tensor", "ARROW:extension:metadata": "[2, 2]"}
    schema = pa.schema([pa.field("x", pa.list_(pa.float32()), metadata=ray)])
    pq.write_table(pa.table({"x": [[1, 2, 3, 4]]}, schema), tmp_path / "b.parquet")
    pq.write_table(pa.table({"x": pa.nulls(1)}), tmp_path / f"{blank}.parquet")
    for rows in do.read_parquet(tmp_path, "x"), do.read_table(tmp_path)["x"]:
        found = [row.tolist() for row in rows.to_table()["x"].to_list() if row is not None]
        assert found == [[[1, 2], [3, 4]]]


def test_a_kept_column_may_take_the_lists_name():
    rows = do.tensor_list([[1, 2], [3]]).with_columns(values=[7, 8], values_=[5, 6])
    both = do.concatenate([rows * 2, rows[rows > 1]]).sort_by("values", descending=True)
    assert both.columns == ("values", "values_")
    assert [row.tolist() for row in both.to_list()] == [[6], [3], [2, 4], [2]]
    assert both.column("values").compute().tolist() == [8, 8, 7, 7]
    with pytest.raises(ValueError, match="both named 'values'"):
        both.to_table()
