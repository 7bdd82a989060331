"""What a table costs: in columns, in filtered rows, in one giant row group, and in batches."""

import tempfile
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import daskops as do
from benchmarks import data
from benchmarks.harness import made, peak_running, print_table, ratio, times
from examples import sample_data
from tests.servers import WebServer

# 1,600 columns of so many rows make one block, and a row group that must be cut into seven.
WIDE_ROWS = 2000, 20_000


def two_columns(path: Path, names: list[str]) -> list[str]:
    def job(source: Any, columns: list[str] | None) -> Any:
        table = do.read_table(source, columns)
        return dask.compute(*(table[name].sum() for name in names))

    footer = pq.read_metadata(path)
    chunks = [
        footer.row_group(group).column(leaf)
        for group in range(footer.num_row_groups)
        for leaf in range(footer.num_columns)
    ]
    needed = sum(
        own.total_compressed_size for own in chunks if own.path_in_schema.split(".")[0] in names
    )
    with WebServer(path.parent) as server:
        job(f"{server.url}/{path.name}", None)
    time = ratio(partial(job, path, None), partial(job, path, names), 15)
    excess = server.bytes_sent / (needed + footer.serialized_size)
    return [
        f"two of {footer.num_columns:,} columns of {footer.num_rows:,} rows, against naming them",
        f"{times(time)} the time; {times(excess)} their bytes and the footer's",
    ]


def _filtered() -> list[str]:
    folder = made(
        "twenty-groups",
        partial(sample_data.save, column="x", make=sample_data.bursts, rows=4096, groups=20),
    )

    def job(source: Any, filters: Any) -> Any:
        return do.read_table(source, filters=filters)["x"].sum(axis=1).compute()

    narrow, sent = [("id", ">=", 4096), ("id", "<", 8000)], []
    for filters in narrow, None:
        with WebServer(folder) as server:
            job(f"{server.url}/0.parquet", filters)
        sent.append(server.bytes_sent)
    time = ratio(partial(job, folder, narrow), partial(job, folder, None))
    return [
        "a filter that leaves 1 row group in 20, against none",
        f"{time:.0%} of the time; {sent[0] / sent[1]:.0%} of the bytes",
    ]


def _giant_group(scratch: Path) -> list[str]:
    def make(folder: Path) -> None:
        random, rows = np.random.default_rng(0), 170_000
        letters = random.integers(ord("a"), ord("z"), (rows, 2400), np.uint8)
        text = pa.array(letters.view("S2400")[:, 0]).cast(pa.string())
        table = data.corpus_table(random, rows).append_column("text", text)
        pq.write_table(table, folder / "0.parquet", row_group_size=rows)

    peak = peak_running(
        f"t = do.read_table({str(made('giant-group', make))!r})\n"
        "t = t[t.lengths > 10]\n"
        f"do.to_parquet(t.with_columns(input_ids=t['input_ids'] + 1), {str(scratch / 'giant')!r})"
    )
    return ["text and two lists in one 1.2 GB row group, changed and written", f"{peak:.0f} MB"]


def _batches() -> list[str]:
    def epoch(columns: list[str]) -> None:
        deque(do.batches(do.read_table(data.corpus(), columns), 32, seed=0), maxlen=0)

    time = ratio(partial(epoch, ["input_ids", "labels"]), partial(epoch, ["input_ids"]), 5)
    return ["an epoch of `batches` with int64 `labels`, against int32 ids alone", times(time)]


def _many_columns(scratch: Path, rows: int) -> list[str]:
    def rewrite(columns: int) -> None:
        do.to_parquet(do.read_table(data.wide(columns, rows)), scratch / "wide", overwrite=True)

    time = ratio(partial(rewrite, 1600), partial(rewrite, 160), 3)
    return [f"1,600 columns of {rows:,} rows read and written, against 160", times(time)]


def tables() -> None:
    def rows(scratch: Path) -> Iterator[list[str]]:
        for count in WIDE_ROWS:
            yield two_columns(data.wide(1601, count) / "0.parquet", ["column_400", "column_800"])
        yield _filtered()
        yield _giant_group(scratch)
        yield _batches()
        yield from (_many_columns(scratch, count) for count in WIDE_ROWS)

    with tempfile.TemporaryDirectory() as scratch:
        print_table("Tables", ["trial", "result"], rows(Path(scratch)))
