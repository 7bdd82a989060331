"""The benchmarks' files: four of four groups for each job, and the same data saved other ways."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import THREADS, made
from examples import sample_data

FILES = GROUPS = 4
VOCABULARY = 50_257
MAKERS = {
    "bursts": (sample_data.bursts, 4096),
    "bursts-ipc": (sample_data.bursts, 4096),
    "tokens": (sample_data.tokens, 4096),
    "hits": (sample_data.hits, 500_000),
}


def _groups(job: str, count: int, random: np.random.Generator) -> Iterator[pa.Table]:
    make, rows = MAKERS[job]
    return (pa.table({"x": make(random, rows)}) for _ in range(count))


def files(folder: Path) -> list[str]:
    return sorted(map(str, folder.iterdir()))


def sum_over_row_groups(work: Callable[[pa.Table], Any], folder: Path, columns: list[str]) -> Any:
    """How a library with no scheduler of its own uses the threads: a row group at a time."""

    def read_and_work(path: Path, group: int) -> Any:
        with pq.ParquetFile(path) as file:
            return work(file.read_row_group(group, columns, use_threads=False))

    with ThreadPoolExecutor(THREADS) as pool:
        results = [
            pool.submit(read_and_work, path, group)
            for path in sorted(folder.iterdir())
            for group in range(pq.read_metadata(path).num_row_groups)
        ]
        return sum(result.result() for result in results)


def standard(job: str) -> Path:
    def make(folder: Path) -> None:
        random = np.random.default_rng(0)
        open_writer, suffix = (
            (pa.ipc.new_file, "arrow") if job.endswith("ipc") else (pq.ParquetWriter, "parquet")
        )
        for file in range(FILES):
            tables = list(_groups(job, GROUPS, random))
            with open_writer(folder / f"{file}.{suffix}", tables[0].schema) as writer:
                for table in tables:
                    writer.write_table(table)

    return made(job, make)


def saved_by(writer: str, job: str) -> Path:
    def make(folder: Path) -> None:
        import duckdb
        import polars as pl

        for source in files(standard(job)):
            path = folder / Path(source).name
            if writer == "Polars":
                pl.read_parquet(source).write_parquet(path)
            elif writer == "DuckDB":
                duckdb.read_parquet(source).write_parquet(str(path))
            else:
                options = {"data_page_version": "1.0", "compression": "zstd"}
                pq.write_table(pq.read_table(source), path, MAKERS[job][1], **options)

    return made(f"{job}-{writer.split()[0].lower()}", make)


def repeated(folder: Path, count: int) -> Path:
    """Hard links: more data to read, with no more disk or page cache."""

    def make(links: Path) -> None:
        for i, source in enumerate(files(folder) * count):
            os.link(source, links / f"{i:06}{Path(source).suffix}")

    return made(f"{folder.name}-times-{count}", make)


def two_gigabytes(one_group: bool) -> Path:
    def make(folder: Path) -> None:
        table = pa.concat_tables(_groups("bursts", 62, np.random.default_rng(0)))
        pq.write_table(table, folder / "0.parquet", len(table) if one_group else 4096)

    return made("one-group" if one_group else "small-groups", make)


def _event_table(random: np.random.Generator, rows: int) -> pa.Table:
    pt = sample_data.ragged(random, rows, 8, lambda n: pa.array(random.exponential(30, n), "f4"))
    count = len(pt.values)
    others = {
        "eta": random.standard_normal(count, np.float32),
        "phi": random.uniform(-np.pi, np.pi, count).astype(np.float32),
        "charge": 2 * random.integers(0, 2, count, np.int32) - 1,
    }
    lists = {name: pa.ListArray.from_arrays(pt.offsets, own) for name, own in others.items()}
    return pa.table({"met": random.exponential(30, rows).astype(np.float32), "pt": pt, **lists})


def events() -> Path:
    """Four million events of up to eight muons."""

    def make(folder: Path) -> None:
        random = np.random.default_rng(0)
        for file in range(FILES):
            pq.write_table(_event_table(random, 10**6), folder / f"{file}.parquet", 250_000)

    return made("events", make)


def collisions() -> Path:
    """Two million events of jets, muons and electrons."""
    save = partial(sample_data.save_collisions, rows=125_000, files=FILES, groups=GROUPS)
    return made("collisions", save)


def tracks() -> Path:
    """Two million events of up to six tracks, each of up to eight hits: lists ragged twice."""

    def tracks_of(random: np.random.Generator, rows: int) -> pa.Array:
        return sample_data.ragged(random, rows, 6, partial(sample_data.hits, random))

    save = partial(sample_data.save, column="x", make=tracks_of, files=FILES, groups=GROUPS)
    return made("tracks", partial(save, rows=125_000))


def as_awkward(table: pa.Table) -> Any:
    """A table without nulls, in the types that Awkward is fastest with: none is an option."""
    import awkward as ak

    def converted(column: pa.Array) -> Any:
        if pa.types.is_primitive(column.type):
            return ak.contents.NumpyArray(column.to_numpy())
        offsets = ak.index.Index64(column.offsets.to_numpy().astype(np.int64))
        return ak.contents.ListOffsetArray(offsets, converted(column.values))

    columns = [converted(column.chunk(0)) for column in table.combine_chunks().columns]
    return ak.Array(ak.contents.RecordArray(columns, table.column_names))


def corpus_table(random: np.random.Generator, rows: int) -> pa.Table:
    ids = sample_data.ragged(
        random, rows, 800, lambda n: pa.array(random.zipf(1.2, n) % VOCABULARY, pa.int32())
    )
    labels = np.where(random.random(len(ids.values)) < 0.2, -100, ids.values.to_numpy())
    return pa.table(
        {
            "source": random.choice(["web", "books", "code"], rows),
            "input_ids": ids,
            "labels": pa.ListArray.from_arrays(ids.offsets, labels.astype(np.int64)),
        }
    )


def corpus() -> Path:
    """80,000 documents, in the small row groups that Hugging Face datasets writes."""

    def make(folder: Path) -> None:
        random = np.random.default_rng(0)
        for file in range(FILES):
            pq.write_table(corpus_table(random, 20_000), folder / f"{file}.parquet", 1000)

    return made("corpus", make)


def _equal_rows(name: str, values: Callable[[np.random.Generator], Any], length: int) -> Path:
    """One row group of a list whose type does not say that its rows are equally long."""

    def make(folder: Path) -> None:
        flat = values(np.random.default_rng(0))
        offsets = np.arange(0, len(flat) + 1, length, dtype=np.int32)
        rows = pa.ListArray.from_arrays(offsets, flat)
        pq.write_table(pa.table({"x": rows}), folder / "0.parquet")

    return made(name, make)


def ids() -> Path:
    """Eight million token ids, whose embeddings of 64 floats take 2 GB."""
    return _equal_rows("ids", lambda random: random.integers(0, VOCABULARY, 8 * 10**6, "i4"), 400)


def rows_of_twenty() -> Path:
    """200,000 rows of 20 floats, whose combinations of three take 2.7 GB."""
    return _equal_rows("twenties", lambda random: random.random(4 * 10**6, np.float32), 20)


def wide(columns: int, rows: int) -> Path:
    """Like a collider's events: half are flags, a quarter numbers and a quarter short lists."""

    def make(folder: Path) -> None:
        random = np.random.default_rng(0)

        def column(number: int) -> pa.Array:
            if number % 4 == 0:
                return sample_data.hits(random, rows)
            numbers = random.random(rows, np.float32)
            return pa.array(numbers if number % 4 == 1 else numbers < 0.1)

        table = pa.table({f"column_{number}": column(number) for number in range(columns)})
        pq.write_table(table, folder / "0.parquet")

    return made(f"wide-{columns}-{rows}", make)
