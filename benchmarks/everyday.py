"""Jobs on short rows, on several columns, and jobs that write, each against its fastest peer."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet as pq

import daskops as do
from benchmarks import data
from benchmarks.harness import print_table, race, times


class Job(NamedTuple):
    """Both sides take a folder to write in, and give one number."""

    ours: Callable[[Path], Any]
    peer_name: str
    peer: Callable[[Path], Any]


def _only_value(query: pl.LazyFrame) -> Any:
    return query.collect(engine="streaming").item()


def _rows_written(query: pl.LazyFrame, scratch: Path) -> int:
    query.sink_parquet(scratch / "polars.parquet", compression="snappy")
    return pq.read_metadata(scratch / "polars.parquet").num_rows


def _select(_: Path) -> Any:
    muons = do.read_table(data.events(), ["pt", "eta"])
    pt, eta = muons["pt"], muons["eta"]
    return pt[(pt > 40) & (abs(eta) < 1)].sum(axis=1).sum(dtype="f8").compute()


def _select_polars(_: Path) -> Any:
    muons = pl.scan_parquet(data.events()).select("pt", "eta")
    central = muons.explode("pt", "eta", empty_as_null=False).filter(
        pl.col("pt") > 40, pl.col("eta").abs() < 1
    )
    return _only_value(central.select(pl.col("pt").cast(pl.Float64).sum()))


def _centre(_: Path) -> Any:
    hits = do.read_parquet(data.standard("hits"))
    centred = hits - hits.mean(axis=1, keepdims=True)
    return centred[centred > 1].sum(axis=1).sum(dtype="f8").compute()


def _centre_polars(_: Path) -> Any:
    x = pl.col("x")
    centred = pl.scan_parquet(data.standard("hits")).select(
        (x - x.list.mean()).explode(empty_as_null=False)
    )
    return _only_value(centred.filter(x > 1).select(x.cast(pl.Float64).sum()))


def _rewrite_hits(scratch: Path) -> int:
    doubled = 2 * do.read_parquet(data.standard("hits"))
    return do.to_parquet(doubled, scratch / "ours", overwrite=True).rows


def _rewrite_hits_polars(scratch: Path) -> int:
    return _rows_written(pl.scan_parquet(data.standard("hits")).select(pl.col("x") * 2), scratch)


def _rewrite_corpus(scratch: Path) -> int:
    corpus = do.read_table(data.corpus())
    long = corpus[corpus["input_ids"].lengths > 100]
    return do.to_parquet(long, scratch / "ours", overwrite=True).rows


def _rewrite_corpus_polars(scratch: Path) -> int:
    long = pl.scan_parquet(data.corpus()).filter(pl.col("input_ids").list.len() > 100)
    return _rows_written(long, scratch)


JOBS = {
    "select": Job(_select, "Polars", _select_polars),
    "centre": Job(_centre, "Polars", _centre_polars),
    "rewrite_hits": Job(_rewrite_hits, "Polars", _rewrite_hits_polars),
    "rewrite_corpus": Job(_rewrite_corpus, "Polars", _rewrite_corpus_polars),
}


def seconds_of(name: str) -> dict[str, float]:
    job = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"daskops": job.ours, job.peer_name: job.peer}
        return race({own: partial(run, Path(scratch)) for own, run in sides.items()}, rtol=1e-4)


def everyday() -> None:
    def rows() -> Iterator[list[str]]:
        for name, job in JOBS.items():
            ours, theirs = seconds_of(name).values()
            yield [name, f"{ours:.2f}", job.peer_name, times(theirs / ours)]

    print_table("Everyday jobs", ["job", "seconds", "peer", "as fast"], rows())
