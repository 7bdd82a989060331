"""The examples, against plain Python loops."""

import cmath
import itertools
import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import daskops as do
from benchmarks import adl
from examples import (
    adl_queries,
    daily_corpus,
    demo,
    point_clouds,
    polygons,
    radio_bursts,
    sample_data,
    token_corpus,
)
from tests.helpers import ROOT

PUBLIC = Path(__file__).parents[2] / "shared" / "public"


@pytest.fixture(autouse=True)
def _small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"daskops.blocksize": "100kB"}):
        yield


def saved(tmp_path, column, make):
    folder = sample_data.save(tmp_path / "data", column, make, 60, files=2, groups=2)
    return folder, pq.read_table(folder)[column].to_pylist()


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"{name} is not here")
    return PUBLIC / name


def particles(event, kind):
    fields = {name.partition("_")[2]: own for name, own in event.items() if name.startswith(kind)}
    return [dict(zip(fields, own), kind=kind) for own in zip(*fields.values())]


def pt_and_mass(group):
    transverse = sum(cmath.rect(own["pt"], own["phi"]) for own in group)
    pz = sum(own["pt"] * math.sinh(own["eta"]) for own in group)
    energy = sum(math.hypot(own["pt"] * math.cosh(own["eta"]), own["mass"]) for own in group)
    return abs(transverse), math.sqrt(energy**2 - abs(transverse) ** 2 - pz**2)


def opposite_pairs(leptons):
    pairs = itertools.combinations(leptons, 2)
    return [(a, b) for a, b in pairs if a["kind"] == b["kind"] and a["charge"] == -b["charge"]]


def distance(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], math.tau))


def adl_entries(event):
    """What one event adds to each of the nine histograms."""
    met, jets, muons = event["MET_pt"], particles(event, "Jet"), particles(event, "Muon")
    leptons = particles(event, "Electron") + muons
    yield [met]
    yield [jet["pt"] for jet in jets]
    yield [jet["pt"] for jet in jets if abs(jet["eta"]) < 1]
    yield [met] if sum(jet["pt"] > 40 for jet in jets) >= 2 else []
    yield [met] if any(60 < pt_and_mass(pair)[1] < 120 for pair in opposite_pairs(muons)) else []

    tops = sorted(itertools.combinations(jets, 3), key=lambda own: abs(pt_and_mass(own)[1] - 172.5))
    yield [pt_and_mass(top)[0] for top in tops[:1]]
    yield [max(jet["btagDeepB"] for jet in top) for top in tops[:1]]

    hard = [lepton for lepton in leptons if lepton["pt"] > 10]
    isolated = [jet for jet in jets if all(distance(jet, lepton) >= 0.4 for lepton in hard)]
    yield [sum(jet["pt"] for jet in isolated if jet["pt"] > 30)]

    if len(leptons) < 3 or not opposite_pairs(leptons):
        yield []
        return
    z = min(opposite_pairs(leptons), key=lambda pair: abs(pt_and_mass(pair)[1] - 91.2))
    third = max((own for own in leptons if own not in z), key=lambda own: own["pt"])
    yield [2 * math.sqrt(met * third["pt"]) * abs(math.sin((third["phi"] - event["MET_phi"]) / 2))]


def check_adl_queries(path):
    events = pq.read_table(path, columns=adl_queries.COLUMNS).to_pylist()
    expected = [list(itertools.chain(*own)) for own in zip(*map(adl_entries, events))]
    table = do.read_table(path, adl_queries.COLUMNS)
    found = dask.compute(*(own for query in adl_queries.QUERIES for own in query(table)))
    for got, want in zip(found, expected, strict=True):
        assert want
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=0.01)


def test_adl_queries(tmp_path):
    check_adl_queries(sample_data.save_collisions(tmp_path / "events", 200, files=2, groups=2))


def test_adl_queries_on_real_events():
    check_adl_queries(public("nano_dimuon.parquet"))


def test_adl_histograms_are_those_of_awkward(tmp_path):
    folder = sample_data.save_collisions(tmp_path / "events", 200, groups=2)
    for query in adl.COLUMNS:
        np.testing.assert_array_equal(
            adl.with_daskops(query, folder), adl.with_awkward(query, folder)
        )


def check_radio_analysis(tmp_path):
    random = np.random.default_rng(0)
    bursts = sample_data.tones(random, 24)
    # These are too short for a frame, or even for a difference.
    short = pa.array([bursts[0].as_py()[:n] for n in (0, 1, 3, 63, 64)], bursts.type)
    table = pa.table({"iq": pa.concat_arrays([bursts, short]), "id": np.arange(29)})
    pq.write_table(table, tmp_path / "fm.parquet", row_group_size=8)
    do.to_parquet(radio_bursts.analysed(tmp_path / "fm.parquet"), tmp_path / "analysed")
    results = do.read_table(tmp_path / "analysed")
    assert results["id"].compute().tolist() == list(range(29))

    found = zip(*(results[name].to_list() for name in ("iq", "audio", "power")))
    for burst, (trimmed, audio, power) in zip(table["iq"].to_pylist(), found, strict=True):
        iq = np.array([complex(sample["real"], sample["imag"]) for sample in burst])
        iq -= sum(iq) / max(len(iq), 1)
        turns = [cmath.phase(after / before) for before, after in itertools.pairwise(iq)]
        np.testing.assert_allclose(audio, turns, atol=1e-3)
        frames = [iq[start : start + 64] * np.hanning(64) for start in range(0, len(iq) - 63, 32)]
        spectra = [abs(np.fft.fft(frame)) ** 2 for frame in frames]
        np.testing.assert_allclose(power, np.reshape(spectra, (-1, 64)), rtol=1e-4, atol=1e-4)
        median = statistics.median(abs(iq)) if burst else 0
        loud = [i for i, sample in enumerate(iq) if abs(sample) > median]
        np.testing.assert_allclose(trimmed, iq[loud[0] : loud[-1] + 1] if loud else [], atol=1e-6)


def test_bursts_of_a_capture(tmp_path):
    starts, lengths, tones = zip(*sample_data.save_capture(tmp_path / "capture.npy", 30))
    do.to_parquet(radio_bursts.find_bursts(tmp_path / "capture.npy", 0.5), "bursts")
    found = pq.read_table("bursts").to_pydict()
    assert (found["start"], list(map(len, found["values"]))) == (list(starts), list(lengths))
    np.testing.assert_allclose(found["frequency"], tones, atol=1 / 64)
    np.testing.assert_allclose(found["power"], 1, atol=0.05)


def test_radio_analysis(tmp_path):
    check_radio_analysis(tmp_path)


def rings_of(shape):
    if shape and isinstance(shape[0], dict):
        return [shape]
    return [ring for part in shape for ring in rings_of(part)]


def area_of(ring):
    """The sum of a fan of triangles."""
    first, *others = (complex(point["x"], point["y"]) for point in ring)
    sides = itertools.pairwise(point - first for point in others)
    return abs(sum((a.conjugate() * b).imag for a, b in sides)) / 2


def check_polygons(path, column):
    shapes = pq.read_table(path)[column].to_pylist()
    found = polygons.measured(path, column).compute().to_pylist()
    for shape, got in zip(shapes, found, strict=True):
        rings = rings_of(shape)
        assert len(got["ring_areas"]) == len(shape)
        np.testing.assert_allclose(np.hstack([[], *got["ring_areas"]]), list(map(area_of, rings)))
        x, y = ([point[axis] for ring in rings for point in ring] or [np.nan] for axis in "xy")
        box = {"xmin": min(x), "ymin": min(y), "xmax": max(x), "ymax": max(y)}
        np.testing.assert_equal(got["bbox"], box)


def test_polygons(tmp_path):
    check_polygons(saved(tmp_path, "polygon", sample_data.polygons)[0], "polygon")


@pytest.mark.parametrize("column", ["polygon", "multipolygon"])
def test_polygons_of_seattle(column):
    check_polygons(public("seattle.parquet"), column)


def test_on_a_cluster(tmp_path, cluster):
    check_adl_queries(sample_data.save_collisions(tmp_path / "events", 200, groups=2))
    check_radio_analysis(tmp_path)
    check_polygons(saved(tmp_path, "polygon", sample_data.polygons)[0], "polygon")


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


def trained_tokenizer(texts, path):
    """The commonest words of some texts get the lowest ids, after the end of a text."""
    counts = Counter(re.findall(r"\w+|\.", " ".join(texts)))
    words = ["<|endoftext|>", "[UNK]", *dict(counts.most_common())]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(words[:1])
    tokenizer.save(path)
    return daily_corpus.load_tokenizer(path)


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
        for example in radio_bursts, token_corpus, point_clouds, polygons, adl_queries:
            example.main()
    for plot in "document_lengths.png", "adl_queries.png":
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("\n") == 11


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_demo(capsys):
    demo.main(rows=20)
    assert "agree" in capsys.readouterr().out


KILLED_AT_THE_FOURTH_PART = """
import itertools, os, signal, sys
from daskops.storage.disk_output import _DiskStaging
from examples import daily_corpus

calls, write_receipt = itertools.count(1), _DiskStaging.write_receipt
def mortal(*arguments):
    if next(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    write_receipt(*arguments)
_DiskStaging.write_receipt = mortal
daily_corpus.main(*sys.argv[1:])
"""


def test_the_daily_corpus_for_three_days_with_a_kill_in_the_second(tmp_path, capsys):
    pages = pq.read_table(sample_data.save_crawl(tmp_path / "pages", 900)).to_pylist()
    pages = [page | {"id": i} for i, page in enumerate(pages)]
    tokenizer = trained_tokenizer([page["text"] for page in pages], "tokenizer.json")
    env = os.environ | {"PYTHONPATH": str(ROOT), "DASK_DASKOPS__BLOCKSIZE": "20kB"}
    for day, (start, stop) in enumerate([(0, 300), (250, 600), (550, 900)]):
        lines = "".join(json.dumps(page) + "\n" for page in pages[start:stop])
        Path(f"{day}.jsonl.zst").write_bytes(pa.compress(lines.encode(), "zstd"))
        arguments, finished = [f"{day}.jsonl.zst", "corpus", "tokenizer.json"], set()
        if day == 1:
            command = [sys.executable, "-c", KILLED_AT_THE_FOURTH_PART, *arguments]
            assert subprocess.run(command, env=env).returncode == -signal.SIGKILL
            assert pq.read_table("corpus").num_rows == 300
            finished = {path.name for path in tmp_path.glob(".corpus.*/*/part-*")}
        with dask.config.set({"daskops.blocksize": "20kB"}):
            daily_corpus.main(*arguments)
        assert capsys.readouterr().out.startswith("300 new pages")
        assert day != 1 or finished & {path.name for path in tmp_path.glob("corpus/*/part-*")}
    assert pq.read_table("corpus").sort_by("id").to_pylist() == [
        {"id": page["id"], "input_ids": tokenizer.encode(page["text"]).ids, "lang": page["lang"]}
        for page in pages
    ]
