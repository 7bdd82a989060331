"""The files of a table with a log never bring a deleted row back."""

import datetime as dt
import glob
import json
import os
from decimal import Decimal

import deltalake
import pyarrow as pa
import pytest

import daskops as do
from tests.places import on

LOGS = {
    "Delta": f"_delta_log/{0:020}.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f2c-a1.metadata.json",
}


def rows(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


@on("disk", "memory", "arrowdisk", "http", "s3")
@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("root", ["t", "env=prod"])
def test_every_route_is_refused(place, kind, root):
    place.save(f"all/{root}/data/k=1/a", x=[[1]])
    place.put(f"all/{root}/{LOGS[kind]}", b"{}")
    folder = f"all/{root}/data/k=1"
    file = f"{folder}/a.parquet"
    for route in "all", f"all/{root}", folder, [folder], "all/**/*.parquet", file, [file]:
        with pytest.raises(ValueError, match=f"{kind}.*(read it with|cannot be read)"):
            place.read("table", route)


@on("disk")
def test_links_are_followed_and_lookalikes_pass(place):
    place.save("t/k=1/a", x=[1])
    place.save("t/_exports/a", x=[2])
    place.put(f"t/{LOGS['Delta']}", b"{}")
    os.symlink(place / "t/k=1", place / "latest")
    for route in "latest", "latest/a.parquet":
        with pytest.raises(ValueError, match="Delta"):
            place.read("table", route)
    place.save("project/data/a", x=[2])
    place.put("project/metadata/survey.metadata.json", b"{}")
    for route in "t/_exports", "project":
        assert place.read("table", route).compute().to_pydict() == {"x": [2]}


@pytest.mark.parametrize("checkpoint", [None, 0, 1])
def test_current_files_are_read_and_no_others(here, checkpoint):
    day = dt.date(2020, 2, 29)
    table = pa.table({"id": [1, 2, 3], "code": ["01", "01", "é %41"], "day": [day] * 3})
    table = table.append_column("rate", pa.array([Decimal("1.50")] * 3))
    deltalake.write_deltalake("lake", table, partition_by=["code", "day", "rate"])
    lake = deltalake.DeltaTable("lake")
    for version in range(2):
        if version == checkpoint:
            lake.create_checkpoint()
        lake.delete("id = 2")
    current = lake.file_uris()
    if checkpoint is not None:
        os.remove(f"lake/_delta_log/{0:020}.json")
    assert rows(do.read_table(current).compute()) == rows(table.take([0, 2]))
    everything = glob.glob("lake/code*/*/*/*.parquet")
    (replaced,) = set(map(os.path.abspath, everything)) - set(current)
    for route in everything, replaced:
        with pytest.raises(ValueError, match=r"does not list .* as a current file"):
            do.read_table(route)


def add(**fields):
    return {"add": {"path": "b.parquet", **fields}}


def described(partitions=(), **configuration):
    schema = json.dumps({"fields": [{"name": "id", "type": "long"}]})
    fields = {"partitionColumns": partitions, "configuration": configuration}
    return {"metaData": {"schemaString": schema, **fields}}


@on("disk", "s3")
@pytest.mark.parametrize(
    ("version", "actions", "message"),
    [
        (1, [add(deletionVector={"cardinality": 1}), {"remove": add()["add"]}], "deletion vector"),
        (1, [described(**{"delta.columnMapping.mode": "name"})], "column mapping"),
        (1, [described(["day"])], "only its log has the column 'day'"),
        (1, [{"protocol": {"readerFeatures": ["catalogManaged"]}}], "catalogManaged"),
        (1, ["no action"], "does not read"),
        (2, [], "incomplete"),
    ],
)
def test_what_only_the_log_knows_is_refused(place, version, actions, message):
    def commit(version, *actions):
        lines = "\n".join(map(json.dumps, actions))
        place.put(f"env=prod/_delta_log/{version:020}.json", lines.encode())

    for number, name in enumerate("ab"):
        place.save(f"env=prod/{name}", id=[number])
    commit(0, {"protocol": {"minReaderVersion": 1}}, described(), add(path="a.parquet"), add())
    files = ["env=prod/a.parquet", "env=prod/b.parquet"]
    assert place.read("table", files)["id"].compute().tolist() == [0, 1]
    commit(version, *actions)
    with pytest.raises(ValueError, match=message):
        place.read("table", files)
