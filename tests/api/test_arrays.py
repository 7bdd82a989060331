"""Our dask arrays: one pass, a second one where needed, and sizes that are measured on demand."""

import gc
import operator
import os
import pickle
import threading
import warnings
import weakref

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from dask.array.utils import assert_eq
from dask.graph_manipulation import bind, clone
from dask.utils import key_split

import daskops as do
from daskops.formats.stored import block_reads
from tests.helpers import TaskLog, assert_identical, computed, cut, list_array, random_values

BLOCKS = 20
REDUCTIONS = ["sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax"]
REDUCTIONS += [f"nan{name}" for name in REDUCTIONS] + ["any", "all", "count_nonzero"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The path of a table in `BLOCKS` row groups, and its values."""
    path, rng = tmp_path_factory.mktemp("arrays") / "rows.parquet", np.random.default_rng(0)
    values = rng.standard_normal(BLOCKS * 500)
    table = pa.table({"x": list_array([10] * (BLOCKS * 50), values), "id": range(BLOCKS * 50)})
    pq.write_table(table, path, row_group_size=50)
    return path, values


@pytest.fixture
def table(saved):
    return do.read_table(saved[0], blocksize=5000)


@pytest.fixture
def reads(monkeypatch):
    """For each column of a block that is read, its name and whether that is with its values."""
    found, real = [], block_reads._read_share

    def noting(jobs, share):
        found.extend((job.column, job.depth is None) for job in jobs)
        return real(jobs, share)

    monkeypatch.setattr(block_reads, "_read_share", noting)
    return found


def with_gaps(values):
    """An array of unknown size, whose first and third blocks turn out to be empty."""
    rows = cut([[value] for value in [values[0], *values[:3], values[0], *values[3:]]], size=1)
    keep = np.array([False, *[True] * len(values[:3]), False, *[True] * len(values[3:])])
    return rows[da.from_array(keep, 1)].values


# One pass


def test_reductions_of_the_same_rows_share_one_task_a_block(table, saved, reads):
    """This also pins our use of `Layer.cull`."""
    rows = table[table["id"] % 2 == 0]
    tensor, lengths = do.tensor_list_concat(rows["x"])
    wanted = [lengths.sum(), (tensor * 2).max(), np.nanstd(tensor), rows["id"].argmax()]
    wanted += [rows["x"].min(), (rows["x"].max(axis=1) > 0).all(), da.ones(1).sum()]
    with TaskLog() as log:
        found = dask.compute(*wanted)
    kept = saved[1].reshape(-1, 10)[::2]
    expected = [kept.size, 2 * kept.max(), kept.std(), len(kept) - 1, kept.min()]
    assert found == pytest.approx((*expected, (kept.max(axis=1) > 0).all(), 1))
    assert len(log.keys) <= BLOCKS + 3 * len(wanted)
    assert sorted(reads) == [("id", True)] * BLOCKS + [("x", True)] * BLOCKS
    name = max(map(key_split, log.keys), key=[*map(key_split, log.keys)].count)
    assert name.startswith("read-parquet") and "max" in name


def test_lengths_alone_read_no_values(table, reads):
    dask.compute(table["x"].lengths.sum(), table["x"].lengths.max())
    assert reads == [("x", False)] * BLOCKS


def test_slices_and_concatenations_are_read_once(table, reads):
    tensor, lengths = do.tensor_list_concat(do.concatenate([table[75:], table[:75]])["x"])
    dask.compute(tensor.sum(), lengths.sum())
    assert reads == [("x", True)] * BLOCKS


def test_read_array_shares_a_pass(tmp_path):
    np.save(tmp_path / "a.npy", values := np.arange(600.0).reshape(200, 3))
    array = do.read_array(tmp_path / "a.npy", blocksize=240)
    with TaskLog() as log:
        found = dask.compute(array.sum(), array.max(axis=0), np.sqrt(array[:, 1]).mean())
    for got, want in zip(found, (values.sum(), values.max(0), np.sqrt(values[:, 1]).mean())):
        np.testing.assert_allclose(got, want)
    assert len(log.keys) <= array.npartitions + 9


def test_reductions_of_other_rows_run_side_by_side():
    barrier = threading.Barrier(2, timeout=30)
    meet = lambda row: row + 0 * barrier.wait()  # noqa: E731
    sums = [cut([[n]]).map_rows(meet, dtype="i8", element_shape=(None,)).sum() for n in (1, 2)]
    assert dask.compute(*sums, num_workers=2) == (1, 2)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
def test_reductions_have_dasks_types_and_numpys_values(name, dtype):
    values = random_values(np.random.default_rng(0), dtype.replace("16", "32"), (9, 2, 3))
    if values.dtype.kind in "fc":
        values = (values / 100).astype(dtype)
        values[1, 1, 1] = np.nan
    elif "prod" not in name and dtype == "uint64":
        values >>= 8
    function = getattr(np, name)
    axes = [None, 0, -1] if "arg" in name else [None, 0, -1, (0, 2), (1, 2), (0, 1, 2)]
    for axis in axes:
        for options in [{}] if name == "count_nonzero" else [{}, {"keepdims": True}]:
            ours = function(with_gaps(values), axis=axis, **options)
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                dasks = function(da.from_array(values, 4), axis=axis, **options)
                expected = function(values, axis=axis, **options)
                assert (ours.dtype, ours.shape) == (dasks.dtype, dasks.shape)
                found = ours.compute(scheduler="sync")
            np.testing.assert_allclose(found, expected, 1e-2 if dtype == "float16" else 1e-5)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("values", [[], [np.nan, np.nan]], ids=["nothing", "only NaN"])
def test_reductions_without_numbers(name, values):
    rows = cut([[1.0], values, [1.0]], size=1, dtype="f8")
    array = rows[rows != 1].values
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = getattr(np, name)(np.array(values))
        except ValueError:
            with pytest.raises(ValueError):
                getattr(np, name)(array).compute()
        else:
            assert_identical(getattr(np, name)(array).compute(), expected)


@pytest.mark.parametrize("name", ["nanprod", "nanargmin", "nanargmax"])
def test_lists_take_the_reductions_that_skip_nan(name):
    rows, function = [[np.nan, 2.0, 3.0], [5.0, np.nan], [-1.0]], getattr(np, name)
    assert function(cut(rows, size=1)).compute() == function(np.concatenate(rows))
    assert function(cut(rows), axis=1).compute().tolist() == list(map(function, rows))


def test_a_result_does_not_depend_on_its_company_or_the_scheduler(table, _running_cluster):
    x = table["x"].values.astype("f4")
    alone = x.std().compute(scheduler="sync")
    assert dask.compute(x.sum(), x, x.std(), (x - x.mean()).max())[2] == alone
    assert x.std().compute(optimize_graph=False) == alone
    with _running_cluster.connect():
        assert x.std().compute() == alone


# A second pass


class Census:
    """Counts the most blocks of values that were alive at once."""

    def __init__(self, monkeypatch):
        self.alive, self.most = weakref.WeakValueDictionary(), 0
        real = block_reads._read_share

        def noting(jobs, share):
            found = real(jobs, share)
            if hasattr(content := found[0][0].content, "child") and jobs[0].depth is None:
                self.note(content.child.values.base)
            return found

        monkeypatch.setattr(block_reads, "_read_share", noting)

    def note(self, array):
        self.alive[id(array)] = array
        self.most = max(self.most, len(self.alive))
        return array


SECOND_PASSES = {
    "list": lambda x: ((x - x.mean()) / x.std()).max(),
    "array": lambda x: ((x.values - x.values.mean()) / x.values.std()).max(),
    "slice": lambda x: ((x[3:] - x.mean()) / x.std()).max(),
    "split": lambda x: do.tensor_list_split(
        (x.values - x.mean()) / x.std(), x.lengths, blocksize=5000
    ).max(),
    "dask's reduction": lambda x: ((x - da.mean(x.values)) / da.std(x.values)).max(),
    "dask's step": lambda x: da.where(x.values > x.mean(), x.values - x.mean(), 0).max() / x.std(),
}


@pytest.mark.parametrize("job", SECOND_PASSES)
def test_a_step_that_needs_a_reduction_reads_again(table, saved, monkeypatch, job):
    census, values = Census(monkeypatch), saved[1]
    found = SECOND_PASSES[job](table["x"]).compute(scheduler="sync")
    assert found == pytest.approx((values.max() - values.mean()) / values.std())
    assert 0 < census.most <= 3


def test_each_reduction_in_a_chain_takes_one_pass(table, saved, reads):
    x, expected = table["x"].values, saved[1]
    for _ in range(3):
        x, expected = ((v - v.mean()) / v.max() for v in (x, expected))
    np.testing.assert_allclose(x.compute(), expected)
    assert len(reads) == 4 * BLOCKS


@pytest.mark.parametrize("fails", [False, True])
def test_a_functions_results_wait_on_the_disk(table, saved, tmp_path, fails):
    calls, parked = [], []

    def doubled(values, lengths):
        calls.append(len(lengths))
        parked.append(len(list(tmp_path.glob("*/*"))))
        assert not (fails and len(calls) == BLOCKS)
        return values * 2, lengths

    x = table["x"].map_blocks(doubled, dtype="f8", element_shape=(None,))
    with dask.config.set({"temporary-directory": str(tmp_path), "scheduler": "sync"}):
        if fails:
            with pytest.raises(AssertionError) as held:
                (x / x.max()).min().compute()
            assert held.traceback
        else:
            assert (x / x.max()).min().compute() == saved[1].min() / saved[1].max()
    gc.collect()
    assert sum(calls) == BLOCKS * 50
    assert max(parked) >= BLOCKS - 2 and not os.listdir(tmp_path)


def test_shuffled_rows_are_not_moved_twice(table, saved):
    x = table.shuffle(0)["x"]
    with TaskLog() as log:
        assert (x - x.max()).min().compute() == saved[1].min() - saved[1].max()
    assert sum(key_split(key).startswith("sent") for key in log.keys) == 1


def test_a_second_pass_on_a_cluster(cluster, table, saved, tmp_path):
    x = table["x"].map_rows(lambda row: -row, dtype="f8", element_shape=(None,))
    do.to_parquet((x - x.mean()) / table["x"].std(), tmp_path / "out")
    found = do.read_parquet(tmp_path / "out").values.compute()
    np.testing.assert_allclose(found, (saved[1].mean() - saved[1]) / saved[1].std())


# Sizes


def test_our_own_steps_never_ask_for_sizes(table):
    with TaskLog() as log:
        kept = table[table["id"] > 60]
        rows = kept["x"][kept["x"] > 0]
        tensor, lengths = do.tensor_list_concat(rows)
        z = do.complex(tensor, np.where(tensor > 1, tensor, (rows * 2).values))
        z = do.is_inf(do.imag(z)) | (da.sqrt(abs(z)).astype("f4").round(1) > tensor.mean())
        results = [z[z], rows.with_values(z), do.tensor_list_split(z, lengths), kept[lengths > 2]]
        results += [rows - (rows.sum(axis=1) + kept["id"])[:, None], kept.with_columns(n=lengths)]
        assert "nan" in repr(tensor) and tensor._repr_html_() and tensor.ndim == 1
        assert tensor.npartitions == BLOCKS and pickle.loads(pickle.dumps(z)).dtype == bool
    assert not log.keys
    dask.compute(*results, z.persist())
    assert "nan" in repr(z)


def test_sizes_are_measured_once_for_all_arrays_and_from_lengths(table, reads):
    rows = table[table["id"] >= 60]["x"]
    tensor, lengths, doubled = rows.values, rows.lengths, (rows * 2).values
    assert len(tensor) == 9400
    assert {read for read in reads if read[0] == "x"} == {("x", False)}
    with TaskLog() as log:
        assert (len(lengths), len(doubled), len(tensor + 1)) == (940, 9400, 9400)
    assert not log.keys


@pytest.mark.parametrize(
    "add", [operator.add, np.add, da.add, lambda a, b: da.stack([a, b]).sum(0)]
)
def test_arrays_that_were_filtered_apart_line_up(add):
    rows = cut([[1, 5], [7, 9]], size=1)
    assert add(rows[rows > 4].values, rows[rows < 8].values).compute().tolist() == [6, 12, 16]
    assert add(rows[rows > 8].values[[0, 0]], rows[rows > 6].values).compute().tolist() == [16, 18]
    with pytest.raises(ValueError, match="shape"):
        add(rows[rows > 4].values, rows[rows > 6].values)


def assigned(x):
    x[1:3] = 0
    return x + 1


def into_itself(x):
    np.negative(x, out=x)
    return x.sum()


DASKS_FUNCTIONS = [
    lambda xp, x: xp.argmax(x),
    lambda xp, x: xp.nanargmin(x, axis=0),
    lambda xp, x: xp.cumsum(x, axis=0),
    lambda xp, x: xp.diff(x, axis=0),
    lambda xp, x: xp.concatenate([x, x[::-1]]),
    lambda xp, x: xp.reshape(x, (3, -1, 2)),
    lambda xp, x: xp.median(x, axis=0),
    lambda xp, x: xp.histogram(x, 3, (0, 9))[0],
    lambda xp, x: xp.histogramdd(x, [3, 3], [(0, 9)] * 2)[0],
    lambda xp, x: xp.histogram2d(x[:, 0], x[:, 1], 2, [(0, 9)] * 2)[0],
    lambda xp, x: (x - x.mean(0)) / x.max(np.int64(0)) + [1, 2] + x[0] - np.ones(2),
    lambda xp, x: np.add(x, 1, dtype="f4").sum((0,)),
    lambda xp, x: xp.linalg.svd(x)[1],
    lambda xp, x: xp.unique(x),
    lambda xp, x: xp.bincount(x[:, 0].astype(int)),
    lambda xp, x: xp.pad(x, 1),
    lambda xp, x: xp.take(x, [5, 0], axis=0),
    lambda xp, x: xp.cov(x),
    lambda xp, x: xp.diagonal(x),
    lambda xp, x: xp.roll(x, 2, 0),
    lambda xp, x: xp.ones_like(x),
    lambda xp, x: xp.percentile(x[:, 0], [0, 100]),
    lambda xp, x: x.T @ x,
    lambda xp, x: x[x > 3],
    lambda xp, x: x[x[:, 0] > 3],
    lambda xp, x: x * np.arange(6)[:, None],
    lambda xp, x: xr.DataArray(x).cumsum("dim_0").data,
    lambda xp, x: x.blocks[0] if xp is da else x[:1],
    lambda xp, x: x.to_dask_dataframe().compute().to_numpy() if xp is da else x,
    lambda xp, x: assigned(x),
    lambda xp, x: into_itself(x),
]


@pytest.mark.parametrize("function", DASKS_FUNCTIONS)
def test_dasks_functions_take_an_array_with_empty_blocks(function):
    values = np.array([[3.0, 1], [4, 1], [5, 9], [2, 6], [5, 3], [5, 8]])
    found = np.asarray(function(da, with_gaps(values)))
    np.testing.assert_allclose(found, function(np, values.copy()))


def test_a_step_neither_changes_its_operands_nor_follows_their_changes():
    x, wanted = cut([[1.0, np.nan], [2.0]], size=1).values, np.array([1.0])
    found = [np.isin(x, test_elements=wanted), x == wanted]
    wanted[0] = 2
    assert [marks.compute().tolist() for marks in found] == [[True, False, False]] * 2
    with pytest.raises(TypeError):
        np.nan_to_num(x, copy=False)


def test_dasks_own_checks_pass(table, saved):
    given = do.tensor_list_from_tensor(da.ones((6, 2), chunks=2))
    assert_eq(table["x"].values - table["x"].max(), saved[1] - saved[1].max())
    assert_eq(given.sum(axis=1) + da.from_array(given.lengths.compute()), np.full(6, 4.0))
    assert computed(with_gaps([1, 2, 3, 4])).tolist() == [1, 2, 3, 4]


def test_dask_can_clone_and_bind_them(table, saved):
    x = table[10:]["x"].values
    for same in clone(x), bind(x, x.max()):
        assert same.name != x.name
        assert (same - x).any().compute() is np.False_ and len(same.compute()) == len(x)


def test_long_chains_of_filters_and_steps(cluster):
    x = cut([[n] for n in range(600)], size=200).values
    for least in range(500):
        x = x[x > least] + 0
    assert x.sum().compute() == sum(range(500, 600))


# Random chains

STEPS = [
    lambda x, y: x + y,
    lambda x, y: np.maximum(y, x) - 1,
    lambda x, y: np.where(x > y, x, 0.5),
    lambda x, y: x - y.mean(),
    lambda x, y: x / (1 + abs(y).max()),
    lambda x, y: x * (x.sum() > y.std()),
    lambda x, y: (x[:, None] * np.arange(3)).sum(axis=1),
    lambda x, y: x[::-1] + y,
    lambda x, y: x.cumsum(axis=0) / 10,
    lambda x, y: x - x[y >= y.min()].var(),
    lambda x, y: x + y[y > 0].sum() + np.argmax(x * 0 + np.arange(len(x)) % 7),
    lambda x, y: do.imag(do.complex(x, y)) if isinstance(x + y, da.Array) else y,
]
ROUTES = {
    "plain": dask.compute,
    "unoptimised": lambda *arrays: dask.compute(*arrays, optimize_graph=False),
    "persisted": lambda *arrays: dask.compute(*(x + 0 for x in dask.persist(*arrays))),
    "optimised": lambda *arrays: dask.compute(*dask.optimize(*arrays)),
    "pickled": lambda *arrays: dask.compute(*pickle.loads(cloudpickle.dumps(arrays))),
    "delayed": lambda *arrays: [
        np.hstack(dask.compute(*x.to_delayed().ravel())).reshape(x.shape) for x in arrays
    ],
}


def random_arrays(rng):
    """Lazy arrays, ours and plain ones, each with NumPy's."""
    size = int(rng.integers(1, 30))

    def source(kind):
        values = rng.standard_normal(size)
        if kind == 0:
            return da.from_array(values, int(rng.integers(1, size + 1))), values
        padded = np.insert(values, rng.integers(0, size + 1, 5), np.inf)
        elements = np.split(padded, np.sort(rng.integers(0, len(padded), 8)))
        rows = cut(elements, rng) if kind == 2 else do.tensor_list(elements, blocksize=64)
        if kind == 1:
            rows = rows.map_rows(lambda row: row, dtype="f8", element_shape=(None,))
        return rows[rows < np.inf].values, values

    pairs = [source(kind) for kind in rng.integers(0, 6, 3)]
    for _ in range(rng.integers(1, 8)):
        step = STEPS[rng.integers(len(STEPS))]
        first, second = (pairs[number] for number in rng.integers(len(pairs), size=2))
        pairs.append(tuple(map(step, first, second)))
    for name in rng.choice(["sum", "max", "std", "any"], 3):
        pairs.append(tuple(map(getattr(np, name), pairs[rng.integers(4)])))
    return [pairs[number] for number in rng.permutation(len(pairs))[:6]]


def check_chains(route, seeds):
    for seed in seeds:
        lazy, expected = zip(*random_arrays(np.random.default_rng(seed)))
        for array, found, wanted in zip(lazy, ROUTES[route](*lazy), expected, strict=True):
            assert array.dtype == wanted.dtype, seed
            np.testing.assert_allclose(found, wanted, atol=1e-9, err_msg=f"seed {seed}")


@pytest.mark.parametrize("route", ROUTES)
def test_random_chains_agree_with_numpy(route):
    check_chains(route, range(int(os.environ.get("DASKOPS_EXAMPLES", 30))))


@pytest.mark.parametrize("route", ROUTES)
def test_random_chains_on_a_cluster(cluster, route):
    check_chains(route, range(100, 104))
