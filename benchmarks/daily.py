"""What a pipeline does every day: append, read JSON Lines, leave out known ids, take the top."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product, starmap
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import s3fs

import daskops as do
from benchmarks.harness import fresh, made, peak_running, print_table, race, times
from examples import sample_data
from tests.servers import Cluster, s3_options, s3_server


def _append_seconds(path: str, table: do.Table, keys: str | None, options: Any) -> list[str]:
    """Of the 10th and the 1,000th, each as the median of the nine around it."""
    seconds = []
    for _ in range(1004):
        start = time.perf_counter()
        do.to_parquet(table, path, partition_on=keys, append=True, storage_options=options)
        seconds.append(time.perf_counter() - start)
    early, late = median(seconds[5:14]), median(seconds[995:])
    return [f"{early * 1000:.1f}", f"{late * 1000:.1f}", times(late / early)]


def appends() -> None:
    ids = np.arange(1000)
    table = do.table({"id": ids, "one": ids * 0, "two": ids % 2})
    layouts = {"one part": None, "one key": "one", "two keys": "two"}
    with tempfile.TemporaryDirectory() as scratch, s3_server() as port:
        s3fs.S3FileSystem(**s3_options(port)).call_s3("create_bucket", Bucket="daily")
        places = {"a disk": (scratch, None), "S3": ("s3://daily", s3_options(port))}
        print_table(
            "Appends of 1,000 rows",
            ["on", "each adds", "10th, ms", "1,000th, ms", "ratio"],
            (
                [place, name, *_append_seconds(f"{root}/{keys}", table, keys, options)]
                for place, (root, options) in places.items()
                for name, keys in layouts.items()
            ),
        )


def _save_lines(folder: Path, kind: str) -> None:
    random = np.random.default_rng(0)
    if kind == "text":
        rows = pq.read_table(sample_data.save_crawl(folder / "pages", 20_000)).to_pylist()
    else:
        lengths = random.integers(1, 400, 10_000)
        rows = [{"ids": random.integers(0, 50_000, length).tolist()} for length in lengths]
    text = "".join(json.dumps({"id": i} | row) + "\n" for i, row in enumerate(rows)).encode()
    for name, size in {"small": 2e8, "large": 2e9}.items():
        for suffix in "", ".zst":
            with pa.output_stream(folder / f"{name}.jsonl{suffix}") as sink:
                for _ in range(round(size / len(text))):
                    sink.write(text)


def _json_figures(kind: str, scratch: Path) -> list[str]:
    folder = made(f"json-{kind}", partial(_save_lines, kind=kind))
    path = folder / "small.jsonl"

    def by_polars() -> int:
        pl.scan_ndjson(path).sink_parquet(scratch / "polars.parquet", compression="snappy")
        return pq.read_metadata(scratch / "polars.parquet").num_rows

    def ours() -> int:
        return do.to_parquet(do.read_table(path), fresh(scratch / "ours")).rows

    took = race({"ours": ours, "polars": by_polars}, rounds=5)
    peaks = (
        peak_running(f"do.to_parquet(do.read_table('{folder / name}'), '{fresh(scratch / 'out')}')")
        for name in ("small.jsonl", "large.jsonl", "small.jsonl.zst", "large.jsonl.zst")
    )
    return [
        f"{took['ours']:.2f}",
        times(took["polars"] / took["ours"]),
        *map("{:.0f}".format, peaks),
    ]


def json_lines() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            "JSON Lines to Parquet",
            ["rows", "0.2 GB, s", "as fast as Polars", "peak MB", "2 GB", "zstd", "zstd, 2 GB"],
            ([kind, *_json_figures(kind, Path(scratch))] for kind in ("text", "tokens")),
        )


def _save_scores(folder: Path, rows: int = 2_000_000) -> None:
    random = np.random.default_rng(0)
    offsets = np.append(0, random.integers(0, 9, rows).cumsum()).astype("i4")
    lists = pa.ListArray.from_arrays(offsets, random.random(offsets[-1], "f4"))
    table = pa.table({"id": np.arange(rows), "score": random.random(rows), "x": lists})
    pq.write_table(table, folder / "0.parquet", row_group_size=rows // 8)


def top_rows() -> None:
    path = made("scores", _save_scores) / "0.parquet"

    def figures(names: list[str], blocksize: str) -> list[str]:
        def ours() -> list[int]:
            rows = do.read_table(path, names, blocksize=blocksize)
            top = rows.sort_by("score", descending=True).head(10)
            return top["id"].to_pylist()

        query = pl.scan_parquet(path).select(names).sort("score", descending=True).head(10)
        took = race({"ours": ours, "polars": lambda: query.collect()["id"].to_list()})
        return [
            ", ".join(names),
            blocksize,
            f"{took['ours']:.3f}",
            times(took["polars"] / took["ours"]),
        ]

    print_table(
        "The top 10 of 2 million rows",
        ["columns", "blocksize", "seconds", "as fast as Polars"],
        starmap(figures, product([["id", "score"], ["id", "score", "x"]], ["auto", "8MiB"])),
    )


def anti_join() -> None:
    def save(folder: Path) -> None:
        ids = np.random.default_rng(0).permutation(50_000_000) * 2
        pq.write_table(pa.table({"id": ids}), folder / "0.parquet")

    code = (
        f"known = do.read_table('{made('known-ids', save)}'); ids = np.arange(10**7)\n"
        "assert len(do.table({'id': ids}).join(known, 'id', 'anti')) == len(ids) // 2"
    )
    start = time.perf_counter()
    peak = peak_running(code)
    figures = [f"{time.perf_counter() - start:.1f}", f"{peak:.0f}"]
    print_table("10 million rows against 50 million ids", ["seconds", "peak MB"], [figures])


_JOB = """
import sys, json, time, daskops as do
def slowly(batch):
    time.sleep(0.05)
    return batch
source, path, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
rows = do.read_table(source, blocksize="16kB")
new = rows.map_batches(slowly, schema=rows.schema)
def write():
    if len(do.read_table(path, storage_options=options)) == len(rows):
        print(flush=True)
        do.to_parquet(
            new, path, partition_on="key", append=True, resume=True, storage_options=options
        )
if len(sys.argv) > 4:
    from distributed import Client
    with Client(sys.argv[4]):
        write()
else:
    write()
"""


def _kills_until_done(arguments: list[str], random: np.random.Generator) -> int:
    """Each run is killed at a random moment after it has begun to write."""
    for kills in range(100):
        with subprocess.Popen(
            [sys.executable, "-c", _JOB, *arguments], stdout=subprocess.PIPE
        ) as run:
            assert run.stdout is not None
            run.stdout.readline()
            try:
                assert run.wait(random.uniform(0, 1 + kills / 2)) == 0
                return kills
            except subprocess.TimeoutExpired:
                run.kill()
    raise AssertionError("the job makes no progress")


def killed_jobs(scratch: Path) -> None:
    random, ids = np.random.default_rng(0), np.arange(40_000)
    table = pa.table({"id": ids, "key": ids % 2})
    pq.write_table(table, source := scratch / "source.parquet", row_group_size=1000)
    with s3_server() as port, Cluster(scratch) as cluster:
        s3fs.S3FileSystem(**s3_options(port)).call_s3("create_bucket", Bucket="stress")
        for root, options in (str(scratch), None), ("s3://stress", s3_options(port)):
            for name, address in {"threads": [], "cluster": [cluster.address]}.items():
                kills = 0
                for turn in range(3):
                    path = f"{root}/{name}-{turn}"
                    do.to_parquet(
                        do.table(table), path, partition_on="key", storage_options=options
                    )
                    kills += _kills_until_done(
                        [str(source), path, json.dumps(options), *address], random
                    )
                    found = do.read_table(path, storage_options=options)["id"].compute()
                    assert found.tolist() == [*ids[::2], *ids[::2], *ids[1::2], *ids[1::2]]
                print(f"{'S3' if options else 'disk'}, {name}: the same rows after {kills} kills")
