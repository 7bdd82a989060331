"""Batches and packed lines of tables, against plain Python loops."""

import contextlib
import threading

import numpy as np
import pyarrow as pa
import pytest

import daskops as do
from daskops.graph import block_getter
from daskops.graph.block_getter import BlockGetter
from tests.table_files import chunks_read, events, reads, save

PAD, EOS = {"ids": 0, "labels": -100}, {"ids": 2, "labels": -100}


def corpus(random, count):
    lengths = random.integers(0, 12, count)
    ids = [None if random.random() < 0.1 else random.integers(3, 99, n).tolist() for n in lengths]
    return pa.table(
        {
            "row": np.arange(count),
            "ids": pa.array(ids, pa.list_(pa.uint16())),
            "text": pa.array([None if i % 7 == 3 else f"row {i}" for i in range(count)], "string"),
            "labels": pa.array([own and [-i for i in own] for own in ids], pa.list_(pa.int32())),
        }
    )


def drawn(seed, folder):
    """A generator, a table that may have unknown sizes and empty blocks, and its rows."""
    random = np.random.default_rng(seed)
    data = corpus(random, int(random.integers(1, 70)))
    blocksize, source = int(random.integers(200, 1500)), ["parquet", "ipc", None][seed % 3]
    if source:
        table = do.read_table(save(data, folder / "in", source, 16), blocksize=blocksize)
    else:
        table = do.table(data, blocksize=blocksize)
    if seed % 2:
        return random, table, data.to_pylist()
    rows = [row for row in data.to_pylist() if row["row"] // 10 % 3 != 1]
    return random, table[table["row"] // 10 % 3 != 1], rows


def padded(rows, value, side):
    longest = max(map(len, rows), default=0)
    fills = [[value] * (longest - len(row)) for row in rows]
    return [row + fill if side == "right" else fill + row for row, fill in zip(rows, fills)]


def plain(batches):
    return [
        [{name: array.tolist() for name, array in part.items()} for part in batch]
        for batch in batches
    ]


@pytest.mark.parametrize("seed", range(12))
def test_batches(tmp_path, seed):
    random, table, rows = drawn(seed, tmp_path)
    size, side = int(random.integers(1, 12)), ["right", "left"][random.integers(2)]
    options = {"pad": PAD, "side": side, "mix": int(random.integers(1, 4))}
    options |= {"seed": seed if seed % 4 else None, "drop_last": random.random() < 0.3}
    shards = [None]
    if seed % 5 < 2:
        table, shards = table.compute_chunk_sizes(), [(rank, 3) for rank in range(3)]
    by_number, seen, counts = {row["row"]: row for row in rows}, [], set()
    for shard in shards:
        epoch = plain(do.batches(table, size, shard=shard, **options))
        counts.add(len(epoch))
        for values, lengths, columns in epoch:
            own = [by_number[number] for number in columns["row"]]
            assert list(columns) == ["row", "text"] and len(own) <= size
            assert columns["text"] == [row["text"] for row in own]
            for name, value in PAD.items():
                assert values[name] == padded([row[name] or [] for row in own], value, side)
                assert lengths[name] == [len(row[name] or []) for row in own]
            seen += columns["row"]
        last = len(epoch)
        for start in {int(random.integers(last + 1)), max(last - 1, 0), last, last + 1}:
            resumed = do.batches(table, size, shard=shard, start=start, **options)
            assert plain(resumed) == epoch[start:]
    assert len(counts) == 1 and len(set(seen)) == len(seen)
    if options["drop_last"]:
        assert len(seen) == len(rows) // len(shards) // size * size * len(shards)
    else:
        assert (seen if options["seed"] is None else sorted(seen)) == list(by_number)


def test_batches_of_structs_text_and_lists_of_other_lengths():
    data = events(9)
    ((values, lengths, columns),) = do.batches(do.table(data), 9, pad=-1)
    assert list(values) == list(lengths) == ["pt", "eta", "muons.pt", "muons.charge"]
    charges = [[muon["charge"] for muon in row] for row in data["muons"].to_pylist()]
    assert values["muons.charge"].tolist() == padded(charges, -1, "right")
    assert values["muons.charge"].dtype == np.int8
    for name in "event", "name", "tag", "met":
        assert columns[name].tolist() == data[name].to_pylist()
    ((values, lengths, columns),) = do.batches(do.table(data)[["run"]], 9)
    assert (values, lengths, list(columns)) == ({}, {}, ["run"])


@pytest.mark.parametrize("seed", [None, 5])
def test_resuming_does_not_read_the_blocks_that_were_used_up(tmp_path, seed):
    path = save(events(8000), tmp_path / "events", "parquet", 1000)
    table = do.read_table(path, ["event", "pt"], blocksize=25_000)
    with reads() as log:
        resumed = list(do.batches(table, 500, seed=seed, mix=2, start=12))
    groups = {int(event) // 1000 for batch in resumed for event in batch.columns["event"]}
    assert len(groups) == 2 and {group for group, _ in chunks_read(log, path)} == groups


def test_padding_a_list_on_the_left():
    rows = do.tensor_list([[1, 2, 3], None, [4]])
    assert do.pad(rows, value=9, side="left").compute().tolist() == [[1, 2, 3], [9] * 3, [9, 9, 4]]
    assert do.pad(rows, 2, side="left").compute().tolist() == [[1, 2], [0, 0], [0, 4]]
    (batch,) = do.batches(rows, 2, side="left", start=1)
    assert (batch.values.tolist(), batch.lengths.tolist()) == ([[4]], [1])


def packed_by_loop(rows, length, eos, remainder):
    lines, room = [], 0
    for row in rows:
        documents = {name: (row[name] or []) + ([eos[name]] if eos else []) for name in EOS}
        position = 0
        for token, label in zip(*documents.values()):
            if not room:
                lines.append({"ids": [], "labels": [], "at": []})
                room, position = length, 0
            for name, value in zip(lines[-1], [token, label, position]):
                lines[-1][name].append(value)
            room, position = room - 1, position + 1
    if room and remainder == "drop":
        return lines[:-1]
    for name in lines[-1] if room else ():
        lines[-1][name] += [PAD.get(name, 0)] * room
    return lines


@pytest.mark.parametrize("seed", range(12))
def test_pack(tmp_path, seed):
    random, table, rows = drawn(seed, tmp_path)
    length, eos = int(random.choice([1, 5, 16, 90, 900])), [EOS, None][random.integers(2)]
    remainder = ["drop", "pad"][random.integers(2)]
    if seed % 4 == 1:
        table = table[table["ids"] % 2 == 0]
        keep = {"ids": lambda i: i % 2 == 0, "labels": lambda i: i % 2 == 0}
        rows = [{n: list(filter(f, row[n] or [])) for n, f in keep.items()} for row in rows]
    lines = do.pack(table, length, eos=eos, remainder=remainder, value=PAD, positions="at")
    expected = packed_by_loop(rows, length, eos, remainder)
    assert lines.compute().to_pylist() == expected and len(lines) == len(expected)
    do.to_parquet(lines, tmp_path / "out")
    for own in lines, do.read_table(tmp_path / "out"):
        assert [own[name].dtype for name in own.columns] == [np.uint16, np.int32, np.int32]
        assert {own[name].element_shape for name in own.columns} == {(length,)}
        fed = [line for batch in do.batches(own, 4) for line in batch.values["at"].tolist()]
        assert fed == [line["at"] for line in expected]


def test_mistakes():
    table = do.table({"ids": [[1, 2], [3]], "labels": [[1], [2, 3]], "row": [0, 1]})
    with pytest.raises(ValueError, match="'labels'"):
        do.pack(table, 1).compute()
    with pytest.raises(ValueError, match="no value for the list column 'labels'"):
        do.pack(table.with_columns(labels=table["ids"]), 2, eos={"ids": 0})
    with pytest.raises(ValueError, match="positions='ids'"):
        do.pack(table, 2, positions="ids")
    with pytest.raises(TypeError, match="positions"):
        do.pack(table[["ids"]], 2, positions=True)
    with pytest.raises(ValueError, match="has none"):
        do.pack(table[["row"]], 2)
    with pytest.raises(ValueError, match="'lables'"):
        do.batches(table, 2, pad={"lables": 0})
    with pytest.raises(ValueError, match="side"):
        do.batches(table, 2, side="top")
    with pytest.raises(ValueError, match="start"):
        do.batches(table, 2, start=-1)


def test_closing_an_iterator_under_a_lock_that_its_blocks_need(monkeypatch):
    lock, get = threading.Lock(), BlockGetter.get

    def held_up(self, blocks):
        with lock if blocks[0] else contextlib.nullcontext():
            return get(self, blocks)

    monkeypatch.setattr(BlockGetter, "get", held_up)
    monkeypatch.setattr(block_getter, "_MOST_SECONDS_FOR_UNWANTED_BLOCKS", 0.01)
    batches = do.batches(do.table({"x": np.arange(4)}, blocksize=8), 1, mix=1)
    with lock:
        assert next(batches).columns["x"].tolist() == [0]
        closer = threading.Thread(target=batches.close, daemon=True)
        closer.start()
        closer.join(30)
        assert not closer.is_alive()
