"""The compiled core: both of its paths give the same bits, and it trusts no index."""

import ast
import os
import re
import subprocess
import sys

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from daskops import _core
from tests.helpers import ROOT, examples, random_values

DTYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "complex64"]


def results(rows):
    positions = rows.local_index()
    table = random_values(np.random.default_rng(0), rows.dtype, (300, 5))
    yield from (rows.sum(axis=1), rows.mean(axis=1), rows.var(axis=1), rows.hash())
    yield from (rows.max(axis=1, empty=0), rows.min(axis=1, empty=0), rows.argsort().values)
    yield from (rows.sort().values, rows[positions % 3 > 0].values, rows[:, 1:].values)
    yield (rows == rows.any(axis=1, keepdims=True)).values
    yield do.embedding_bag(table, positions, "sum")
    yield np.convolve(rows, table[:3, 0]).values
    if rows.dtype.kind == "c":
        yield from (do.complex_abs(rows).values, do.is_inf(do.imag(rows.values)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_paths_give_the_same_bits(dtype, tmp_path):
    rng = np.random.default_rng(0)
    lengths = [*rng.integers(0, 10, 400), *range(70), *[299] * 500, 3]
    values = random_values(rng, dtype, (sum(lengths),))
    if values.dtype.kind in "fc":
        values[::1013], values[::2027] = np.inf, np.nan

    def run(path):
        do.to_parquet(do.tensor_list_split(values, lengths), path)
        found = dask.compute(*results(do.read_parquet(path)), scheduler="sync")
        # Which NaN an addition passes on depends on the order of its operands.
        found = [np.where(array != array, array.dtype.type(1), array) for array in found]
        return [(path / "part-00000.parquet").read_bytes(), *(array.tobytes() for array in found)]

    with np.errstate(all="ignore"):
        wide = run(tmp_path / "wide")
        was_wide = _core.use_wide_vectors(False)
        try:
            assert run(tmp_path / "baseline") == wide
        finally:
            _core.use_wide_vectors(was_wide)


def test_the_baseline_can_be_forced():
    code = "from daskops import _core; raise SystemExit(_core.use_wide_vectors(True))"
    environment = os.environ | {"DASKOPS_BASELINE": "1"}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0


AT_EXIT = """
import sys, threading, time, types
import numpy as np
from daskops import _core

def sums():
    _core.sums(np.ones(10**5), 1, np.array([10**5]), False, np.empty(1))

def pages():
    def read(offset, size):
        time.sleep(0.001)
        return np.resize(np.roll(header, -offset), size)

    header = np.array([0x15, 2, 0x15, 0, 0x15, 0, 0], np.uint8)  # of an empty index page
    record = types.SimpleNamespace
    leaf = record(list_levels=[], value_level=0, holder_level=0, compresses_all=False)
    span = record(start=0, stop=7 * 10**9, codec=0, entries=1, skip=-1)
    span.dictionary_start = span.dictionary_stop = 0
    file = record(read=read, page_limit=0, least_read=0)
    _core.list_pages(file, leaf, span)

def repeat(job):
    while True:
        job()

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

sys.modules["slow"] = SlowToGo()
threading.Thread(target=repeat, args=[globals()[sys.argv[1]]], daemon=True).start()
time.sleep(0.1)
"""


@pytest.mark.parametrize("job", ["sums", "pages"])
def test_python_can_exit_while_a_thread_is_in_the_core(job):
    done = subprocess.run([sys.executable, "-c", AT_EXIT, job], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


VALUES = np.arange(20, dtype=np.float32)
BYTES, WORDS = VALUES.view(np.uint8), VALUES.view(np.int32)
IDS = np.arange(20)
PLACES = np.arange(20.0)


def room(dtype="f4", size=4):
    return np.empty(size, dtype)


# Each is given four lengths that should add up to 20.
LOOPS = {
    "gather_runs": lambda n: (BYTES, 4, np.zeros(4, int), n, room("u1", 80)),
    "repeat": lambda n: (BYTES[:16], 4, n, room("u1", 80)),
    "count_up": lambda n: (n, n, 1, room(int, 20)),
    "count_marked": lambda n: (BYTES[:20], n, room(int)),
    "take_within": lambda n: (BYTES, 4, n, IDS[:4], np.ones(4, int), BYTES[:0], room("u1", 16)),
    "sum_bags": lambda n: (VALUES, 1, IDS, n, False, room()),
    "max_bags": lambda n: (VALUES, 1, IDS, n, room()),
    "sums": lambda n: (VALUES, 1, n, True, room()),
    "products": lambda n: (VALUES, 1, n, room()),
    "squared_deviations": lambda n: (VALUES, 1, n, np.zeros(4), room(float)),
    "largest_keys": lambda n: (WORDS, 1, n, 0, 0, 0, 0, room("i4")),
    "extreme_positions": lambda n: (VALUES, 1, n, True, room(int)),
    "accumulate": lambda n: (VALUES, 1, n, False, room(size=20)),
    "unwrap": lambda n: (VALUES, 1, n, 6.0, 3.0, room(size=20)),
    "convolve": lambda n: (VALUES, n, VALUES[:3], np.ones(4, int), n, room(size=20)),
    "interpolate": lambda n: (
        PLACES,
        PLACES,
        1,
        n,
        PLACES,
        n,
        PLACES[:0],
        PLACES[:1],
        room(float, 20),
    ),
    "sort_short_rows": lambda n: (WORDS, n, WORDS, room("i4", 20)),
    "argsort_short_rows": lambda n: (WORDS, n, room(int, 20)),
    "quantiles": lambda n: (VALUES, n, 0.5, True, room()),
    "combination_members": lambda n: (BYTES, 4, n, 1, 0, room("u1", 80)),
    "hash_runs": lambda n: (WORDS, n, room("u8")),
}
WILD = st.integers(-3, 25) | st.sampled_from([2**31, 2**62, 2**63 - 1, -(2**63), -(2**62)])


@pytest.mark.parametrize("name", LOOPS)
@examples(25)
@given(st.lists(WILD, min_size=3, max_size=3), st.integers(-1, 1))
def test_lengths_are_checked(name, first, error):
    last = (20 + error - sum(first) + 2**63) % 2**64 - 2**63  # so that their sum may wrap to 20
    lengths = np.array([*first, last])
    if error or lengths.min() < 0 or lengths.max() > 20:
        with pytest.raises(ValueError, match="lengths do not match"):
            getattr(_core, name)(*LOOPS[name](lengths))
    else:
        getattr(_core, name)(*LOOPS[name](lengths))


@pytest.mark.parametrize("start", [-1, 18, 21, 2**62, -(2**63)])
def test_positions_are_checked(start):
    starts, counts, out = np.array([start]), np.array([3]), room("u1", 12)
    for call in (
        lambda: _core.gather_runs(BYTES, 4, starts, counts, out),
        lambda: _core.copy_runs(BYTES, 4, starts, counts, IDS[:1], out),
        lambda: _core.copy_runs(BYTES, 4, IDS[:1], counts, starts, out),
        lambda: _core.convolve(VALUES[:19], IDS[19:], VALUES[:2], starts, counts, room(size=3)),
        lambda: _core.hash_bytes(BYTES[:20], np.array([start, 21]), room("u8", 1)),
    ):
        with pytest.raises(ValueError, match="lengths do not match"):
            call()
    place = _core.gather(BYTES, 4, np.array([0, start, 1]), out)
    assert place == (None if -20 <= start < 20 else 1)


def test_a_batchs_limits_may_pass_64_bits():
    (batch,) = do.batches(do.tensor_list([[1, 2], [3]]), 2**70, max_tokens=2**70)
    assert batch.lengths.tolist() == [2, 1]


def test_an_array_of_another_layout_is_refused_and_not_copied():
    for out in (
        room(size=8)[::2],
        room("f2"),
        np.frombuffer(bytes(16), "f4"),
        room("u1", 17)[1:].view("f4"),
    ):
        with pytest.raises(TypeError):
            _core.sums(VALUES, 1, np.full(4, 5), False, out)


def test_the_bindings_name_their_arguments_as_the_stubs_do():
    stubs = ast.parse((ROOT / "daskops/_core.pyi").read_text()).body
    functions = [stub for stub in stubs if isinstance(stub, ast.FunctionDef)]
    assert len(functions) == sum(
        hasattr(value, "__nb_signature__") for value in vars(_core).values()
    )
    for stub in functions:
        signature = getattr(_core, stub.name).__doc__
        assert re.findall(r"(\w+): ", signature) == [name.arg for name in stub.args.args]
