"""The examples, against plain Python loops."""

import dask
import numpy as np
import pyarrow.parquet as pq
import pytest

import daskops as do
from examples import demo, point_clouds, radio_bursts, sample_data, token_corpus


@pytest.fixture(autouse=True)
def _small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"daskops.blocksize": "100kB"}):
        yield


def saved(tmp_path, column, make):
    folder = sample_data.save(tmp_path / "data", column, make, 60, files=2, groups=2)
    return folder, pq.read_table(folder)[column].to_pylist()


def test_radio_bursts(tmp_path):
    folder, bursts = saved(tmp_path, "iq", sample_data.bursts)
    expected = {}
    for i, burst in enumerate(bursts):
        samples = [complex(sample["real"], sample["imag"]) for sample in burst]
        peak = max(map(abs, samples), default=0)
        if 4 < peak < float("inf"):
            power = sum(abs(sample) ** 2 for sample in samples) / len(samples)
            expected[i] = peak, power, [sample / peak for sample in samples]
    do.to_parquet(radio_bursts.loudest(folder, 4), "loud")
    loud = do.read_parquet("loud", keep=["id", "peak", "power"])
    ids, *found = dask.compute(*map(loud.column, loud.columns))
    assert ids.tolist() == list(expected) and 10 < len(ids) < 200
    for got, want in zip(zip(*found, loud.to_list()), expected.values()):
        for one, other in zip(got, want):
            np.testing.assert_allclose(one, other, rtol=1e-6)


def test_token_corpus(tmp_path):
    folder, corpus = saved(tmp_path, "tokens", sample_data.tokens)
    documents = do.read_parquet(folder, keep=["id"])
    counts = [sum(len(tokens) // 100 == i for tokens in corpus) for i in range(21)]
    assert token_corpus.length_histogram(documents).tolist() == counts
    kept = {i: tokens[:1536] for i, tokens in enumerate(corpus) if len(tokens) >= 64}
    stream = [token for tokens in kept.values() for token in [*tokens, token_corpus.END]]
    lines = [stream[start : start + 2048] for start in range(0, len(stream) - 2047, 2048)]
    assert token_corpus.packed(token_corpus.trimmed(documents)).compute().tolist() == lines

    table = do.read_table(folder)
    assert token_corpus.length_histogram(table).tolist() == counts
    table = token_corpus.labelled(token_corpus.trimmed(table))
    labels = {i: [-100] * 16 + tokens[16:] for i, tokens in kept.items()}
    found = token_corpus.training_lines(table).compute().to_pydict()
    assert found["input_ids"] == lines
    stream = [label for own in labels.values() for label in [*own, -100]]
    assert np.ravel(found["labels"]).tolist() == stream[: 2048 * len(lines)]
    for values, lengths, columns in do.batches(table, 32, seed=0):
        for row, (length, i) in enumerate(zip(lengths["labels"], columns["id"])):
            assert values["input_ids"][row, :length].tolist() == kept.pop(i)
            assert values["labels"][row, :length].tolist() == labels[i]
    assert not kept


def test_point_clouds(tmp_path):
    folder, clouds = saved(tmp_path, "points", sample_data.clouds)
    expected = []
    for cloud in filter(None, clouds):
        centre = [float(np.float32(sum(axis) / len(cloud))) for axis in zip(*cloud)]
        centred = [[value - mean for value, mean in zip(point, centre)] for point in cloud]
        near = [point for point in centred if sum(value**2 for value in point) <= 4]
        if len(near) >= 32:
            expected.append((near + [[0, 0, 0]] * 128)[:128])
    np.testing.assert_allclose(point_clouds.dense_clouds(folder).compute(), expected, atol=1e-6)


def test_they_run_as_programs(tmp_path, capsys):
    with dask.config.set({"daskops.blocksize": "4MB"}):
        for example in radio_bursts, token_corpus, point_clouds:
            example.main()
    assert (tmp_path / "document_lengths.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("\n") == 5


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_demo(capsys):
    demo.main(rows=20)
    assert "agree" in capsys.readouterr().out
