"""Frames and segments of flat signals, against plain loops, for any chunks."""

import dask
import dask.array as da
import numpy as np
import pytest

import daskops as do
from daskops.relational import segments


def chunked(array, random, path):
    """Somehow: of NumPy, in uneven or empty chunks, of unknown sizes, or from a file."""
    kind = random.integers(5)
    if kind == 0:
        return array
    if kind == 1:
        np.save(path, array)
        return do.read_array(path, blocksize=int(random.integers(1, 300)))
    edges = np.sort([0, *random.integers(0, len(array) + 1, random.integers(30)), len(array)])
    lazy = da.from_array(array, (tuple(np.diff(edges).tolist()), *[1] * (array.ndim - 1)))
    if kind == 2:
        unknown = ((np.nan,) * lazy.numblocks[0], *lazy.chunks[1:])
        return da.Array(lazy.dask, lazy.name, unknown, meta=lazy)
    return lazy.map_blocks(lambda block: block.copy()) if kind == 3 else lazy


def plain_segments(mask, min_length, max_gap):
    spans = []
    for position in np.flatnonzero(mask).tolist():
        if spans and position - spans[-1][1] <= max_gap:
            spans[-1][1] = position + 1
        else:
            spans.append([position, position + 1])
    return [(start, stop) for start, stop in spans if stop - start >= min_length]


def check(seed, tmp_path):
    random = np.random.default_rng(seed)
    shape = (int(random.choice([0, 1, 7, 200, 200])), *[(), (), (2,)][seed % 3])
    signal = random.integers(0, 100, shape).astype(random.choice(["i2", "f8", "c8"]))
    mask = np.cumsum(random.random(len(signal)) < random.choice([0, 0.03, 0.3, 1])) % 2 == seed % 2
    lazy = chunked(signal, random, tmp_path / f"{seed}.npy")
    size, step = random.choice([1, 3, 8, 60], 2).tolist()
    rule = {"min_length": random.choice([1, 1, 4, 30]), "max_gap": random.choice([0, 0, 1, 3, 40])}
    with dask.config.set({"daskops.blocksize": int(random.choice([100, 2000, 10**6]))}):
        frames = do.frame(lazy, size, step)
        table = do.segments(lazy, chunked(mask, random, tmp_path / f"{seed}-mask.npy"), **rule)

    expected = [signal[at : at + size] for at in range(0, len(signal) - size + 1, step)]
    assert frames.shape == (len(expected), size, *shape[1:]) == frames.compute().shape
    assert frames.compute().tolist() == [frame.tolist() for frame in expected]

    spans = plain_segments(mask, **rule)
    assert len(table) == len(spans) and table["values"].dtype == signal.dtype
    assert table["start"].compute().tolist() == [start for start, _ in spans]
    found = [row.tolist() for row in table["values"].to_list()]
    assert found == [signal[start:stop].tolist() for start, stop in spans]
    assert table["values"].values.shape[0] == sum(stop - start for start, stop in spans)


@pytest.mark.parametrize("seed", range(80))
def test_any_chunks(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_MOST_RUNS_ON_THE_CLIENT", [0, 0, 0, 30, 1000][seed % 5])
    check(seed, tmp_path)


def test_on_a_cluster(cluster, tmp_path):
    for seed in 1, 2, 4:
        check(seed, tmp_path)


def test_the_blocks_of_frames_follow_the_blocksize(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10_000))
    frames = do.frame(do.read_array(tmp_path / "x.npy", blocksize=8000), 50, 1)
    assert max(frames.chunks[0]) * 50 * 8 <= 8000
    assert frames.sum().compute() == sum(sum(range(n, n + 50)) for n in range(9951))


@pytest.mark.parametrize("chunks", [7, 1000])
def test_a_segment_past_the_limit_is_refused_with_its_position(chunks):
    position = da.arange(1000, chunks=chunks)
    mask = (position % 100 == 0) | ((position >= 123) & (position < 190))
    with dask.config.set({"daskops.limits.block": 500}):
        with pytest.raises(ValueError, match="segment that starts at 123"):
            do.segments(position, mask)
        assert len(do.segments(position.astype("i4"), mask)) == 11


def test_a_threshold_from_the_signal_itself_and_a_write(tmp_path):
    np.save(tmp_path / "x.npy", np.tile([0, 0, 0, 3 + 4j, 5j], 40))
    level = do.complex_abs(signal := do.read_array(tmp_path / "x.npy", blocksize=200))
    do.to_parquet(do.segments(signal, level > level.mean()), tmp_path / "bursts")
    bursts = do.read_table(tmp_path / "bursts")
    assert bursts["start"].compute().tolist() == list(range(3, 200, 5))
    assert [row.tolist() for row in bursts["values"].to_list()] == [[3 + 4j, 5j]] * 40


def test_more_runs_than_the_client_holds():
    position = da.arange(400_000, chunks=100_001)
    table = do.segments(position, position % 3 > 0)
    assert np.array_equal(table["start"].compute(), np.arange(1, 400_000, 3))
    assert np.array_equal(table["values"].sum(axis=1).compute(), np.arange(3, 800_000, 6))


@pytest.mark.parametrize("function", [np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft])
@pytest.mark.parametrize("options", [{}, {"n": 9, "norm": "ortho"}, {"axis": 1}, {"axis": 0}])
def test_transforms_of_frames(function, options):
    signal = np.random.default_rng(0).normal(size=(9000, 2)).astype("f4")
    frames = do.frame(signal, 16, 3)
    found, expected = function(frames, **options), function(frames.compute(), **options)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found.compute(), expected, atol=1e-5)


def test_a_mask_that_only_claims_to_be_bools():
    signal = da.from_array(np.array([0, 1, 2, 3, 0.0]))
    table = do.segments(signal, signal.map_blocks(lambda block: block, dtype=bool))
    assert table.compute().to_pydict() == {"start": [1], "values": [[1, 2, 3]]}


def test_bad_arguments():
    signal = np.arange(4)
    with pytest.raises(ValueError, match="4 rows and the mask 3"):
        do.segments(signal, signal[1:] > 0)
    with pytest.raises(TypeError, match="must be bools"):
        do.segments(signal, signal)
    with pytest.raises(ValueError, match="max_gap"):
        do.segments(signal, signal > 0, max_gap=-1)
    with pytest.raises(TypeError, match="flat array"):
        do.segments(do.tensor_list([[1]]), [True])
    with pytest.raises(ValueError, match="at least one axis"):
        do.frame(3, 1, 1)
