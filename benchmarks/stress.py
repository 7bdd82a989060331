"""Trials on real scheduler and worker processes: ``python -m benchmarks.stress [TRIAL...]``.

Each prints its figures, and fails if an answer is wrong.
"""

import itertools
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import s3fs

import daskops as do
from benchmarks import daily, data, jobs, moving
from benchmarks.harness import in_new_process, made, race
from benchmarks.places import worker_health
from examples import sample_data
from tests.servers import Cluster, FlakyProxy, s3_options, s3_server

LEAST_PEAK = 4.5
MOST_BLOCKS_A_TASK = 5  # as docs/clusters.md promises


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def larger_than_memory(scratch: Path) -> None:
    source, loud = data.standard("bursts"), []
    for lists in pq.read_table(source)["x"].chunks:
        real, imag = (part.to_numpy() for part in lists.flatten().flatten())
        over = np.hypot(real, imag, dtype=float).astype("f4") > LEAST_PEAK
        loud += (
            pc.list_value_length(lists)
            .take(np.unique(pc.list_parent_indices(lists).to_numpy()[over]))
            .to_pylist()
        )
    for copies in 4, 40:
        folder = data.repeated(source, copies)
        with Cluster(scratch) as cluster, cluster.connect():
            start = time.perf_counter()
            rows = do.read_parquet(folder)
            do.to_parquet(
                rows[do.complex_abs(rows).max(axis=1) > LEAST_PEAK], scratch / "out", overwrite=True
            )
            seconds, (peak, spilled, pauses) = time.perf_counter() - start, worker_health(cluster)
        written = [
            pc.list_value_length(pq.read_table(path)["x"])
            for path in sorted((scratch / "out").glob("part-*"))
        ]
        assert [n for lengths in written for n in lengths.to_pylist()] == loud * copies
        print(
            f"{rows.values.nbytes / 1e9:.1f} GB in {seconds:.0f} s: peak {peak:.0f} MB, {spilled} "
            f"bytes spilled, {pauses} pauses"
        )


def main_job(scratch: Path) -> None:
    samples, overflows, least = jobs.loop("bursts", data.standard("bursts"))
    with Cluster(scratch) as cluster, cluster.connect():
        seconds, answer = _timed(
            lambda: jobs.daskops("bursts", data.repeated(data.standard("bursts"), 8))
        )
        peak, spilled, pauses = worker_health(cluster)
    np.testing.assert_allclose(answer, [8 * samples, 8 * overflows, least], rtol=1e-6)
    print(
        f"{answer[0] * 8 / 1e9:.1f} GB in {seconds:.0f} s: peak {peak:.0f} MB, {spilled} bytes "
        f"spilled, {pauses} pauses"
    )


def task_memory(scratch: Path) -> None:
    """How much one thread's peak memory grows for each byte more of blocksize."""
    folder, to = data.standard("bursts"), f"{str(scratch / 'out')!r}, overwrite=True"
    pipelines = {
        "read and reduce": "rows.sum(axis=1).compute()",
        "complex_abs, max, filter, to_parquet": (
            f"do.to_parquet(rows[do.complex_abs(rows).max(axis=1) > 3], {to})"
        ),
        "per-row arithmetic, to_npy": f"do.to_npy(rows - rows.mean(axis=1, keepdims=True), {to})",
    }
    for name, pipeline in pipelines.items():
        low, high = (
            in_new_process(
                "import dask, numpy, daskops as do; from benchmarks.harness import peak_of\n"
                "dask.config.set(scheduler='sync'); numpy.seterr(all='ignore')\n"
                f"rows = do.read_parquet({str(folder)!r}, blocksize={size}_000_000)\n"
                f"{pipeline}; print(peak_of())"
            )[0]
            for size in (33, 132)
        )
        print(f"{name}: {(high - low) / 99:.1f} times blocksize")
        assert (high - low) / 99 < MOST_BLOCKS_A_TASK


def killed_workers(scratch: Path) -> None:
    folder = made(
        "bursts-with-ids", lambda path: sample_data.save(path, "x", sample_data.bursts, 1024, 4, 2)
    )
    rows, random = do.read_parquet(folder, keep=["id"], blocksize="1MB"), np.random.default_rng(0)

    def contents(found: do.TensorList) -> Any:
        return dask.compute(found.values, found.lengths, found.column("id"))

    def disturbed(format: str) -> Any:
        if format == "read":
            return contents(rows)
        getattr(do, f"to_{format}")(rows, scratch / "out", overwrite=True)
        return None

    expected, hits = contents(rows), 0
    with Cluster(scratch, memory_limit="2GB") as cluster:
        for format in ["read", "parquet", "ipc", "npy", "zarr"] * 4:
            with cluster.connect():
                disturbed(format)  # the worker that joined last has yet to load its kernels
                seconds, _ = _timed(lambda: disturbed(format))  # noqa: B023
                kill = threading.Timer(
                    random.uniform(0.1, 0.8) * seconds,
                    lambda: (cluster.kill_worker(), cluster.add_worker()),
                )
                kill.start()
                found = disturbed(format)
                hits += not kill.is_alive()
                kill.join()
            keep = {"keep": ["id"]} if format in ("parquet", "ipc") else {}
            found = found or contents(getattr(do, f"read_{format}")(scratch / "out", **keep))
            assert all(map(np.array_equal, found, expected)), format
            print(format, end=" ", flush=True)
    print(
        f"\n20 runs equal an undisturbed one; in {hits} the kill and the new worker's start came "
        "before the end"
    )


def object_store(scratch: Path) -> None:
    source = data.files(data.standard("bursts"))[0]
    expected = do.read_parquet(source).lengths.sum().compute()
    with s3_server() as port, FlakyProxy(port) as proxy:
        fs = s3fs.S3FileSystem(**s3_options(port))
        fs.call_s3("create_bucket", Bucket="stress")
        fs.put(source, "stress/a.parquet")

        def job() -> int:
            rows = do.read_parquet("s3://stress/a.parquet", storage_options=s3_options(proxy.port))
            planning[:] = [len(proxy.log), rows.values.npartitions]
            assert dask.compute(rows.lengths.sum(), rows.values.real.max())[0] == expected
            return sum(size for *_, size in proxy.log)

        planning: list[int] = []
        fetched = job()
        print(
            f"{planning[0]} requests to plan, then "
            f"{(len(proxy.log) - planning[0]) / planning[1]:.0f} and "
            f"{fetched / planning[1] / 1e6:.1f} MB a block: "
            f"{fetched / Path(source).stat().st_size:.3f} of the column"
        )
        with Cluster(scratch) as cluster, cluster.connect():
            for fault, seconds in itertools.product([503, "drop"], [1, 30]):
                requests, until = itertools.count(), time.monotonic() + seconds
                proxy.fault = lambda *_, f=fault, n=requests, t=until: (
                    f if next(n) > 3 and time.monotonic() < t else None
                )
                try:
                    job()
                    print(f"{fault} for {seconds} s: finished correctly")
                except OSError as error:
                    assert "a.parquet" in str(error)
                    print(f"{fault} for {seconds} s: failed, naming the file")


def small_files(scratch: Path) -> None:
    one_file = made("small-file", lambda path: sample_data.save(path, "x", sample_data.bursts, 8))
    folder = data.repeated(one_file, 10_000)
    expected = len(pq.read_table(one_file)["x"].chunk(0).values) * 10_000
    with Cluster(scratch) as cluster, cluster.connect():
        planning, rows = _timed(lambda: do.read_parquet(folder))
        reading, count = _timed(lambda: (do.complex_abs(rows.values) >= 0).sum().compute())
    assert count == expected
    sizes = np.array(rows.values.chunks[0]) * 8 / 2**20
    print(
        f"10,000 files: planned in {planning:.1f} s, read in {reading:.1f} s, as {len(sizes)} "
        f"blocks of {np.median(sizes):.0f} MiB"
    )


def two_workers(scratch: Path) -> None:
    folder = data.repeated(data.standard("bursts"), 8)

    def on(cluster: Cluster) -> Any:
        with dask.config.set(scheduler=cluster.client):
            return jobs.daskops("bursts", folder)

    with Cluster(scratch, 1) as one, one.connect(), Cluster(scratch, 2) as two, two.connect():
        took = race({"one": lambda: on(one), "two": lambda: on(two)}, 5)
    print(
        f"one worker {took['one']:.1f} s, two {took['two']:.1f} s: {took['one'] / took['two']:.2f} "
        "times as fast"
    )


TRIALS = {
    trial.__name__: trial
    for trial in (
        main_job,
        larger_than_memory,
        task_memory,
        killed_workers,
        daily.killed_jobs,
        object_store,
        small_files,
        two_workers,
        moving.moving_on_a_cluster,
        moving.moving_on_threads,
        moving.disturbed_shuffles,
        moving.shuffle_against_polars,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TRIALS:
        print(f"\n## {name.replace('_', ' ')}", flush=True)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            TRIALS[name](Path(folder))
