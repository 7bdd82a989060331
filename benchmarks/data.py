"""The benchmarks' files: four of four groups for each job, and the same data saved other ways."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import made
from examples import sample_data

FILES = GROUPS = 4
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
