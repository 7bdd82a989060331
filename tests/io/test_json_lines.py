"""JSON Lines, against Python's own parser."""

import bz2
import codecs
import datetime as dt
import gzip
import json
import math
import os
import random

import dask
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.cli import main
from daskops.formats.text_lines import Text
from daskops.io import compressed_text
from daskops.storage.disk import DISK
from tests.places import on

CODECS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
every_codec = pytest.mark.parametrize("suffix", CODECS)


def documents(count, seed=0):
    rng = random.Random(seed)
    return [
        {
            "id": i,
            "text": "é\n\u2028{" * rng.choice([0, 1, 3, 40]),
            "x": [rng.random() for _ in range(1 + i % 3)],
            "meta": {"day": "2024-01-31", "hash": 2**64 - 1 - i} if i % 5 < 4 else None,
        }
        for i in range(count)
    ]


def lines_of(rows, newline="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + newline for row in rows).encode()


def read(path, *arguments, **options):
    return do.read_table(path, *arguments, **options).compute().to_pylist()


def save(name, data, suffix=""):
    with open(name + suffix, "wb") as file:
        file.write(CODECS[suffix](data))
    return name + suffix


@every_codec
@pytest.mark.parametrize("seed", range(6))
def test_no_blocksize_or_way_of_saving_changes_the_rows(here, suffix, seed):
    rng, rows = random.Random(seed), documents(20, seed)
    data = lines_of(rows, rng.choice(["\n", "\r\n", "\n\n", " \r\n\t\r\n "]))
    data = rng.choice([b"", codecs.BOM_UTF8, b"\n"]) + rng.choice([data, data.rstrip()])
    path = save("a.jsonl", data, suffix)
    for blocksize in rng.randrange(20, 200), rng.randrange(200, 2000), "auto":
        assert read(path, blocksize=blocksize) == rows


def test_a_cut_may_fall_on_any_byte(here):
    rows = [{"a": 10**i} for i in range(5)]
    text = Text.of(DISK.stat(save("a.jsonl", data := lines_of(rows))), 100)
    for cut in range(len(data) + 1):
        runs = [*text.runs_between(0, cut), *text.runs_between(cut, len(data))]
        assert b"".join(run.text for run in runs) == data


@pytest.mark.parametrize("suffix", [".gz", ".zst", ".bz2"])
def test_compressed_files_may_be_joined_but_not_cut_short(here, suffix):
    rows = documents(10)
    joined = b"".join(CODECS[suffix](codecs.BOM_UTF8 + lines_of(part)) for part in [rows, rows])
    assert read(save(f"a.jsonl{suffix}", joined)) == rows * 2
    with pytest.raises(ValueError, match=r"a\.jsonl"):
        read(save(f"a.jsonl{suffix}", joined[:-9]))


def test_pieces_come_in_any_order_and_again(here):
    data = lines_of(documents(50))
    text = Text.of(DISK.stat(save("a.jsonl", data, ".gz")), 10**6)
    count = len(compressed_text.piece_sizes(text, 500))
    numbers = random.Random(0).sample(list(range(count)) * 2, 2 * count)
    found = {}
    for number in numbers:
        runs = compressed_text.Piece(text, 500, number, count, None).runs("test")
        piece = b"".join(run.text for run in runs)
        assert found.setdefault(number, piece) == piece
    assert count > 5 and b"".join(found[number] for number in range(count)) == data


@on("disk", "s3", "http")
def test_a_folder_has_keys_and_filters(place):
    rows = documents(12)
    place.put("crawl/day=1/a.jsonl", lines_of(rows[:6]))
    place.put("crawl/day=1/empty.ndjson", b"")
    place.put("crawl/day=2/a.jsonl.gz", gzip.compress(lines_of(rows[6:])))
    place.put("crawl/about.json", b"{}")
    table = place.read("table", "crawl", blocksize=700)
    assert table.compute().to_pylist() == [row | {"day": 1 + row["id"] // 6} for row in rows]
    chosen = place.read("table", "crawl", ["meta.hash"], filters=[("day", "=", 2), ("id", "<", 8)])
    assert chosen.compute().to_pydict() == {"meta.hash": [2**64 - 7, 2**64 - 8]}
    assert len(place.read("table", "crawl", filters=[("day", "=", 3)])) == 0


@every_codec
def test_on_a_cluster(here, cluster, suffix):
    rows = documents(200)
    do.to_parquet(do.read_table(save("a.jsonl", lines_of(rows), suffix), blocksize=2000), "out")
    assert pq.read_table("out").to_pylist() == rows


@every_codec
@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id": 1', "not one whole JSON object"),
        (b'{"id": 1} {"id": 2}', "not one whole JSON object"),
        (b'{"id":\n1}', "not one whole JSON object"),
        (b"null", "not a JSON object"),
        (b'[{"id": 1}]', "not a JSON object"),
        (b'{"text": "\xe9"}', "not UTF-8"),
        (b'{"id": "one"}', "id.*schema="),
        (b'{"id": 1, "id": 2}', "id.*twice"),
        (b'{"more": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", "levels deep"),
    ],
    ids=range(9),
)
def test_a_broken_line_is_named(here, suffix, is_late, line, message):
    good = lines_of([{"id": 0, "text": "a" * 2**19 * is_late}] * 3)
    paths = [save("a.jsonl", b"\n"), save("b.jsonl", good + b"\n" + line, suffix)]
    with pytest.raises(ValueError, match=rf"b\.jsonl\S*, line 5: .*{message}"):
        read(paths, blocksize=2**19)


@pytest.mark.parametrize(
    ("late", "field"),
    [({"id": 1.5}, "id"), ({"new": 1}, "new"), ({"m": [{"b": 1}]}, "m.b"), ({"none": 1}, "none")],
)
def test_a_later_row_that_does_not_fit_points_to_schema(here, late, field):
    first = {"id": 0, "m": [{"a": "a" * 2**20}], "none": None}
    save("a.jsonl", lines_of([first, first, first, late]))
    with pytest.raises(ValueError, match=f"a.jsonl, line 4: .*'{field}'.*schema="):
        read("a.jsonl")
    rows = read("a.jsonl", schema={"id": "float64", "new": "int8", "m": [{"b": "int8"}]})
    assert rows[-1] == {name: late.get(name) for name in ["id", "new", "m"]}


@every_codec
@pytest.mark.parametrize("blocksize", [50, "auto"])
def test_a_line_past_the_limit_is_refused(here, suffix, blocksize):
    path = save("a.jsonl", lines_of([{"a": "b"}, {"a": "b" * 200}, {"a": "b"}]), suffix)
    with dask.config.set({"daskops.limits.line": 209}):
        assert len(read(path, blocksize=blocksize)) == 3
    with dask.config.set({"daskops.limits.line": 208}):
        for schema in None, {"a": "string"}:
            with pytest.raises(ValueError, match=r"jsonl.*line 2 is longer.*limits\.line"):
                read(path, schema=schema, blocksize=blocksize)


def test_which_files_count(here):
    rows = [{"a": 1}]
    save("data.json", lines_of(rows))
    assert read("data.json") == read("*.json") == read(["data.json"]) == rows
    with pytest.raises(FileNotFoundError):
        read(".")
    save("b.jsonl", lines_of(rows))
    assert read(".") == rows
    save("c.jsonl.xz", b"\xfd7zXZ")
    with pytest.raises(ValueError, match=r"c\.jsonl\.xz"):
        read(".")
    pq.write_table(pa.table({"a": [2]}), "d.parquet")
    with pytest.warns(UserWarning, match="is not read"):
        assert read(".") == [{"a": 2}]


def test_what_cannot_be_read_is_explained(here):
    save("a.jsonl", b"\n")
    assert read("a.jsonl", schema={"a": "int8"}) == []
    with pytest.raises(ValueError, match="no row shows any field; pass schema="):
        read("a.jsonl")
    with pytest.raises(TypeError, match="JSON is not read as halffloat"):
        read("a.jsonl", schema={"a": "float16"})
    with pytest.raises(ValueError, match="UTF-16"):
        read(save("a.jsonl", '{"a": 1}'.encode("utf-16")))
    with pytest.raises(ValueError, match="no column 'b'"):
        read(save("a.jsonl", b'{"a": 1}'), ["b"])


def test_the_command(here, capsys):
    rows = documents(6)
    save("a.jsonl", lines_of(rows), ".zst")
    assert do.detect_format("a.jsonl.zst") == "jsonl"
    assert do.list_columns("a.jsonl.zst") == {"x": None}
    for flags in ["head"], ["inspect"], ["inspect", "-c", "x"]:
        assert main([*flags, "a.jsonl.zst"]) == 0
        assert "x" in capsys.readouterr().out
    assert main(["concat", "a.jsonl.zst", "--output", "all.parquet"]) == 0
    assert read("all.parquet") == rows
    schema = '{"x": ["float64"], "id": "int8"}'
    flags = ["-c", "x", "--keep", "id", "--schema", schema, "--output", "x"]
    assert main(["concat", "a.jsonl.zst", *flags]) == 0
    assert read("x") == [{"x": row["x"], "id": row["id"]} for row in rows]


@pytest.mark.parametrize("place_of_long", [0, 3])
def test_lines_of_megabytes_are_read_as_any_other(here, place_of_long):
    rows = documents(4)
    rows[place_of_long] |= {"text": "é[" * 10**6, "x": [0.1, None, 1e300, 7.0] * 10**5}
    assert read(save("a.jsonl", lines_of(rows))) == rows
    schema = {"meta": {"day": "timestamp[s]"}}
    assert read("a.jsonl", schema=schema) == [{"meta": {"day": dt.datetime(2024, 1, 31)}}] * 4
    with pytest.raises(ValueError, match="line 1: the field 'x'"):
        read("a.jsonl", schema={"x": ["int64"]})


def test_a_key_may_be_in_the_schema(here):
    for day, row in ("007", {"a": 1}), ("8", {"a": 2, "day": "own"}):
        os.makedirs(f"t/day={day}")
        save(f"t/day={day}/a.jsonl", lines_of([row]))
    rows = [{"a": 1, "day": "007"}, {"a": 2, "day": "own"}]
    assert read("t") == read("t", schema={"a": "int8", "day": "string"}) == rows
    schema = {"a": "int8", "day": "string"}
    assert read("t", schema=schema, filters=[("day", "=", "007")]) == rows[:1]


def test_empty_objects(here):
    rows = [{"meta": {}, "all": [{}], "id": 1, "day": "2024-01-31"}] * 2
    assert read(save("a.jsonl", lines_of(rows))) == rows


def test_what_python_writes_is_read(here):
    rows = [{"id": 1, "x": [0.1, math.inf], "n": 2**64}, {"id": 2, "x": [math.nan], "n": -(10**30)}]
    expected = [row | {"n": float(row["n"])} for row in rows]
    assert repr(read(save("a.jsonl", lines_of(rows)))) == repr(expected)
    with pytest.raises(ValueError, match=r"line 1: the field 'n'.*only as floats"):
        read("a.jsonl", schema={"id": "int8", "n": "int64"})
    save("a.jsonl", b'{"id": 1, "text": "\\ud83d"}')
    assert read("a.jsonl", ["id"]) == [{"id": 1}]
    with pytest.raises(ValueError, match=r"line 1: the field 'text'.*surrogate"):
        read("a.jsonl")


def test_objects_that_are_maps_are_refused_quickly(here):
    save("a.jsonl", lines_of({"id": i, "m": {f"k{i}": 1}} for i in range(30_000)))
    with pytest.raises(ValueError, match="different fields; pass schema="):
        read("a.jsonl")
    assert len(read("a.jsonl", schema={"id": "int64"})) == 30_000
