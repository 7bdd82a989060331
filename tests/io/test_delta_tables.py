"""Delta Lake tables that the deltalake package has written, against its own reader."""

import datetime as dt
import json
import struct
import sys
import uuid
import zlib
from decimal import Decimal
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import daskops as do
from daskops.cli import main
from tests.places import on

WHEN = dt.datetime(2020, 2, 29, 12, tzinfo=dt.UTC)
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def rows_of(ids):
    return pa.table(
        {
            "code": [["01", "é %41/", None][i % 3] for i in ids],
            "id": list(ids),
            "x": [[i] * (i % 4) for i in ids],
            "when": [WHEN + dt.timedelta(i % 2) for i in ids],
            "rate": [Decimal("1.50")] * len(ids),
            "m": [{"a": i} for i in ids],
        }
    )


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def theirs(version=None):
    return pa.table(deltalake.DeltaTable("lake", version).scan())


def upload(place):
    for path in Path("lake").rglob("*"):
        if path.is_file():
            place.put(str(path), path.read_bytes())


@pytest.fixture
def lake(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("delta"))


@on("disk", "s3")
@pytest.mark.parametrize("keys", [None, ["code", "when", "rate"]])
def test_each_version_has_the_rows_that_deltalake_reads(lake, place, keys):
    deltalake.write_deltalake("lake", rows_of(range(12)), partition_by=keys)
    table = deltalake.DeltaTable("lake")
    table.delete("id = 2 or id = 7")
    table.create_checkpoint()
    table.update({"id": "id + 100"}, predicate="id < 4")
    table.alter.add_columns([deltalake.Field("note", "string")])
    table.create_checkpoint()
    more = rows_of([20, 21]).append_column("y", [[[0.5], None]])
    more = more.set_column(5, "m", [[{"a": 1, "b": "new"}, None]])
    deltalake.write_deltalake("lake", more, mode="append", schema_mode="merge")
    deltalake.DeltaTable("lake").delete()
    upload(place)
    for version in range(6):
        found = place.read("table", "lake", version=version).compute()
        assert by_id(found) == by_id(theirs(version))
        assert found.schema == pa.schema(deltalake.DeltaTable("lake", version).schema().to_arrow())
    assert len(place.read("table", "lake")) == 0
    for wanted in pc.field("code") == "01", pc.field("id") > 10, pc.field("note").is_null():
        found = place.read("table", "lake", ["id", "m.a"], version=4, filters=wanted).compute()
        expected = [row["id"] for row in by_id(theirs(4).cast(whole(4)).filter(wanted))]
        assert sorted(found["id"].to_pylist()) == expected
    with pytest.raises(ValueError, match="no version 6; its latest is 5"):
        place.read("table", "lake", version=6)


def whole(version):
    return pa.schema(deltalake.DeltaTable("lake", version).schema().to_arrow())


def commit(version, *actions):
    Path(f"lake/_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def adds():
    lines = Path(f"lake/_delta_log/{0:020}.json").read_text().splitlines()
    return [action["add"] for action in map(json.loads, lines) if "add" in action]


def deletion_vector(rows):
    """As Delta's protocol lays it out: a file of one 64-bit Roaring bitmap, of one container."""
    name = uuid.uuid4()
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    framed = struct.pack(f">BI{len(data)}sI", 1, len(data), data, zlib.crc32(data))
    Path(f"lake/deletion_vector_{name}.bin").write_bytes(framed)
    words = struct.unpack(">4I", name.bytes)
    spelled = "".join(Z85[word // 85**power % 85] for word in words for power in range(4, -1, -1))
    sizes = {"offset": 1, "sizeInBytes": len(data), "cardinality": len(rows)}
    return {"storageType": "u", "pathOrInlineDv": spelled, **sizes}


@on("disk", "s3")
@pytest.mark.parametrize("blocksize", [200, "auto"])
def test_deletion_vectors_remove_rows(lake, place, blocksize):
    configuration = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(
        "lake", rows_of(range(60)), partition_by=["code"], configuration=configuration
    )
    actions = []
    for add in adds():
        if deleted := {"01": [0, 5], "é %41/": [3, 19]}.get(add["partitionValues"]["code"]):
            actions.append({"remove": {"path": add["path"], "dataChange": True}})
            actions.append({"add": add | {"deletionVector": deletion_vector(deleted)}})
    commit(1, *actions)
    upload(place)
    expected = rows_of([i for i in range(60) if i not in (0, 15, 10, 58)])
    assert by_id(place.read("table", "lake", blocksize=blocksize).compute()) == by_id(expected)
    chosen = place.read("table", "lake", ["x"], filters=[("id", "in", [14, 15, 18])])
    assert sorted(chosen.compute()["x"].to_pylist()) == [[14, 14], [18, 18]]


def test_what_cannot_be_read_rightly_is_refused_by_name(lake, monkeypatch):
    deltalake.write_deltalake("lake", rows_of(range(3)))
    features = {"readerFeatures": ["futureThing"], "writerFeatures": ["futureThing"]}
    for action, message in [
        ({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}, "futureThing"),
        ({"add": adds()[0] | {"path": "file:///elsewhere/a.parquet"}}, "outside its folder"),
    ]:
        commit(1, action)
        with pytest.raises(ValueError, match=f"lake is a table in the Delta.*{message}"):
            do.read_table("lake")
    commit(1, {"add": adds()[0] | {"path": "gone.parquet"}})
    with pytest.raises(FileNotFoundError, match=r"gone\.parquet"):
        do.read_table("lake")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"daskops\[delta\]"):
        do.read_table("lake")


def test_column_mapping_is_refused(lake):
    configuration = {"delta.columnMapping.mode": "name"}
    deltalake.write_deltalake("lake", rows_of(range(3)), configuration=configuration)
    with pytest.raises(ValueError, match="column mapping"):
        do.read_table("lake")


def test_on_a_cluster_and_in_the_command(lake, cluster):
    deltalake.write_deltalake("lake", rows_of(range(9)), partition_by=["code"])
    deltalake.DeltaTable("lake").delete("id = 2")
    assert do.detect_format("lake") == "delta"
    assert main(["concat", "lake", "--output", "out.parquet"]) == 0
    assert by_id(do.read_table("out.parquet").compute()) == by_id(theirs())
    rows = do.read_table("lake", column_options={"x": {"dtype": "float32"}})["x"]
    assert (rows.dtype, rows.sum().compute()) == ("float32", 48)
