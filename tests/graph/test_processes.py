"""Forks, interrupts, and users' functions that are copied to other processes."""

import random
import subprocess
import sys
import textwrap
from functools import partial

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pytest

import daskops as do

PREAMBLE = """
import multiprocessing, os, signal, sys, time
import dask, numpy as np, pyarrow as pa, daskops as do
dask.config.set({"temporary-directory": "scratch", "daskops.blocksize": "8kB"})
table = do.table(pa.table({"id": np.arange(10_000)}))

def count(epoch):
    return sum(len(batch.columns["id"]) for batch in epoch)

def in_child(job):
    child = multiprocessing.get_context("fork").Process(target=lambda: print(job(), flush=True))
    child.start()
    child.join(40)
    child.kill()
"""


def run(code, *arguments):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.split()


def test_forked_children_compute_and_leave_their_parents_rows(here, s3):
    do.to_parquet(do.tensor_list([[1, 2]]), f"{s3.url}/out", storage_options=s3.options)
    printed = run(
        f"""
        epoch = do.batches(table.shuffle(0), 100, mix=1)
        seen = count([next(epoch)])
        time.sleep(0.5)
        if not (child := os.fork()):
            sys.exit()
        os.waitpid(child, 0)
        in_child(lambda: seen + count(epoch))
        print(seen + count(epoch), flush=True)

        in_child(lambda: count(do.batches(table[table["id"] >= 10], 10, start=3)))
        in_child(table["id"].max().compute)
        remote = do.read_parquet("{s3.url}/out", storage_options={s3.options!r})
        in_child(remote.sum().compute)

        from distributed import Client
        loopback = dict(protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0")
        with Client(processes=False, **loopback):
            in_child(lambda: count(do.batches(table, 1000)))
        """
    )
    assert printed == ["10000", "10000", "9960", "9999", "3", "10000"]
    assert not list((here / "scratch").glob("daskops-*"))


def test_a_forked_child_can_start_processes_of_its_own(here):
    printed = run(
        """
        import distributed
        table["id"].max().compute()

        def with_processes():
            options = dict(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
            with distributed.Client(**options):
                total = table["id"].sum().compute()
            return total + (dask.delayed(os.getpid)().compute(scheduler="processes") == os.getpid())

        in_child(with_processes)
        """
    )
    assert printed == [str(sum(range(10_000)))]


def test_no_callback_outlasts_the_graphs_that_need_it(here):
    printed = run(
        """
        import gc
        from dask.callbacks import Callback

        ids = table.shuffle(0)["id"]
        (ids - ids.mean()).max().compute()
        del ids
        gc.collect()
        print(len(Callback.active))
        """
    )
    assert printed == ["0"]


def test_a_forked_child_computes_rows_inside_dasks_own_collections(here):
    printed = run(
        """
        table["id"].max().compute()
        in_child(dask.delayed(lambda: table.compute().num_rows)().compute)
        frame = table.to_dask_dataframe()
        in_child(lambda: len(frame.compute()))
        """
    )
    assert printed == ["10000", "10000"]


def test_rows_of_a_killed_process_are_removed_and_those_of_a_live_one_stay(here):
    printed = run(
        """
        def keeping():
            mapped = table.map_batches(lambda batch: batch, schema=table.schema)
            len(mapped)
            return mapped

        if not (child := os.fork()):
            held = keeping()
            os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)
        print(len(left := os.listdir("scratch")))
        live = keeping()
        print(len(mine := os.listdir("scratch")), mine != left, flush=True)
        in_child(lambda: len(table.shuffle(0).compute()))
        print(os.listdir("scratch") == mine)
        """
    )
    assert printed == ["1", "1", "True", "10000", "True"]


def test_ctrl_c_while_moved_rows_are_deleted_leaves_none(here):
    run(
        """
        shuffled = table.shuffle(0)
        for name in "unlink", "rename", "rmdir":
            def interrupted(*given, name=name, real=getattr(os, name), **named):
                setattr(os, name, real)
                signal.raise_signal(signal.SIGINT)

            setattr(os, name, interrupted)
            try:
                shuffled.compute()
            except KeyboardInterrupt:
                pass
        """
    )
    assert not list((here / "scratch").iterdir())


MODULES_GENERATOR = np.random.default_rng(0)


def with_modules_generator(row):
    return row + MODULES_GENERATOR.random()


def noisy(row, generator):
    return row + generator.random()


@pytest.mark.parametrize(
    "function",
    [
        with_modules_generator,
        partial(noisy, generator=np.random.RandomState(0)),
        partial(noisy, generator=random.Random(0)),
        np.random.default_rng(0).permutation,
    ],
)
def test_drawing_from_a_copied_generator_is_refused(function, cluster):
    mapped = do.tensor_list([np.zeros(2)] * 4).map_rows(function)
    assert len(mapped.values.compute(scheduler="threads")) == 8
    with pytest.raises(ValueError, match="pass seed="):
        mapped.compute()


def test_a_generator_is_refused_by_the_process_scheduler_too():
    rng = np.random.default_rng(0)
    rows = do.tensor_list([np.zeros(2)] * 2)
    mapped = rows.map_blocks(lambda values, lengths: (values + rng.random(), lengths))
    with pytest.raises(ValueError, match="pass seed="):
        mapped.values.compute(scheduler="processes", num_workers=1)


def test_a_generator_that_is_only_held_or_made_anew_does_no_harm(cluster):
    rows = do.tensor_list([np.zeros(2)] * 4, blocksize=24)
    model = {"weight": 2.0, "generator": np.random.RandomState(0)}
    assert rows.map_rows(lambda row: row + model["weight"]).values.sum().compute() == 16
    noise = rows.map_rows(lambda row: np.random.default_rng().random(2)).values.compute()
    assert len(set(noise)) == 8


def test_a_generator_that_each_process_sets_up_with_one_seed_is_refused(cluster):
    def noise(seed):
        return do.table({"n": np.arange(8)}, blocksize=16).map_batches(
            lambda batch, rng: {"r": rng.random(len(batch))},
            schema={"r": pa.float64()},
            setup=lambda: np.random.default_rng(seed),
        )

    assert len(set(noise(None)["r"].compute())) == 8
    with pytest.raises(ValueError, match="pass seed="):
        noise(0).compute()


def test_pad_takes_the_rows_that_it_measured():
    lengths = iter([1, 1, 3, 3])
    rows = do.tensor_list([[1], [2, 3]]).map_rows(lambda row: [7] * next(lengths))
    assert do.pad(rows).compute().tolist() == [[7], [7]]


def test_pad_takes_the_limits_that_it_measured():
    limits = iter([1, 3])
    limit = da.from_delayed(dask.delayed(lambda: np.array([next(limits)]))(), (1,), int)
    rows = do.tensor_list([[1, 2, 3]])
    assert do.pad(rows[rows <= limit]).compute().tolist() == [[1]]


RNG = np.random.default_rng(0)


class Augmenter:
    rng = np.random.default_rng(1)


def noise():
    return RNG.random()


def through_a_helper(row):
    return row * noise()


def in_an_expression(row):
    return row * sum(RNG.random() for _ in range(2))


def of_a_class(row):
    return row * Augmenter.rng.random()


@pytest.mark.parametrize("function", [through_a_helper, in_an_expression, of_a_class])
def test_a_generator_that_an_imported_function_names_is_refused(function):
    with dask.config.set(scheduler="processes"), pytest.raises(ValueError, match="pass seed="):
        do.tensor_list([[1.0]]).map_rows(function).to_list()
