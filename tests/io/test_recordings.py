"""WAV, FLAC and SigMF archives, against the samples that were saved."""

import io
import json
import re
import struct
import sys
import tarfile
import wave

import numpy as np
import pytest
import soundfile

import daskops as do
from daskops.cli import main
from tests.helpers import assert_identical
from tests.places import on

# For each encoding: its dtype, and its bits.
INTEGERS = {"PCM_16": ("i2", 16), "PCM_24": ("i4", 24), "PCM_32": ("i4", 32), "PCM_S8": ("i1", 8)}
ID3_TAG = b"ID3\3\0\0\0\0\1\x10" + bytes(144)
STEREO = np.random.default_rng(0).integers(-(2**15), 2**15, (20_000, 2), np.int16)


def encoded(samples, kind="WAV", subtype="PCM_16", rate=8000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()


def read(path, data, **options):
    path.write_bytes(data)
    return do.read_array(path, **options).compute()


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(
            (k, s)
            for k in ("WAV", "WAVEX", "RF64")
            for s in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")
        ),
        *(("FLAC", subtype) for subtype in ("PCM_S8", "PCM_16", "PCM_24")),
        ("WAV", "DOUBLE"),
    ],
)
def test_values_are_unscaled(tmp_path, kind, subtype, channels):
    random, shape = np.random.default_rng(0), (9001, *channels)
    if subtype in INTEGERS:
        dtype, bits = INTEGERS[subtype]
        samples = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, dtype)
        data = encoded(samples.astype("i4") << (32 - bits), kind, subtype)
    else:
        samples = random.normal(0, 5, shape).astype("f4" if subtype == "FLOAT" else "f8")
        data = encoded(samples, kind, subtype)
    assert_identical(read(tmp_path / "no-suffix", data, blocksize=3000), samples)
    assert_identical(do.read_array(tmp_path / "no-suffix", blocksize=4)[:9].compute(), samples[:9])


def test_bytes_that_another_library_wrote(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(255)))
    assert_identical(do.read_array(tmp_path / "a.wav").compute(), np.arange(255, dtype="u1"))


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM"])
def test_lossy_encodings_do_not_depend_on_the_blocks(tmp_path, subtype):
    found = read(tmp_path / "a.wav", encoded(STEREO, subtype=subtype), blocksize=5000)
    assert_identical(found, soundfile.read(tmp_path / "a.wav", dtype="int16")[0])


def with_length(data, nbytes):
    return data[:40] + struct.pack("<I", nbytes) + data[44:]


@pytest.mark.parametrize(
    "data",
    [
        *(with_length(encoded(STEREO), n) for n in (0, 0xFFFFFFFF, 0x7FFFF000, 0x80000000)),
        encoded(STEREO, endian="BIG"),
        encoded(STEREO) + b"LIST\4\0\0\0INFO",
        encoded(STEREO) + b"TAG" + bytes(125),
        ID3_TAG + encoded(STEREO, "FLAC"),
        ID3_TAG + encoded(STEREO),
    ],
    ids=range(9),
)
def test_streamed_and_tagged_files_read_as_clean_ones(tmp_path, data):
    path = tmp_path / ("a.flac" if b"fLaC" in data else "a.wav")
    assert_identical(read(path, data, blocksize=30_000), STEREO)


def test_no_samples(tmp_path):
    assert read(tmp_path / "a.wav", encoded(STEREO[:0])).shape == (0, 2)


def archive(recordings, **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", **options) as tar:
        for name, data in recordings.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def recording(name, samples, channels=2):
    meta = {"global": {"core:datatype": "ri16_le", "core:num_channels": channels}}
    return {
        f"{name}.sigmf-data": samples.tobytes(),
        f"{name}.sigmf-meta": json.dumps(meta).encode(),
    }


FILES = {
    "a.wav": encoded(STEREO),
    "b.wav": encoded(STEREO, "RF64"),
    "c.wav": ID3_TAG + encoded(STEREO),
    "a.flac": encoded(STEREO, "FLAC"),
    "a.sigmf": archive(
        recording("./r10/r10", STEREO[500:])
        | {"r9/._r9.sigmf-meta": b"\0\5", "notes.txt": b"hello"}
        | recording("r9/" + "r" * 120, STEREO[:500])
    ),
}


@pytest.mark.parametrize("name", FILES)
@on("disk", "s3", "http", "memory")
def test_anywhere(place, name):
    place.put(name, FILES[name])
    array = do.read_array(place / name, blocksize=30_000, **place.options)
    assert_identical(array.compute(), STEREO)


@pytest.mark.parametrize("name", FILES)
def test_on_a_cluster_and_in_the_command(cluster, name, here, capsys):
    assert_identical(read(here / name, FILES[name], blocksize=30_000), STEREO)
    assert main(["inspect", name]) == 0 and "(20000, 2)" in capsys.readouterr().out
    assert main(["concat", name, "--output", "out.npy"]) == 0
    assert_identical(np.load("out.npy"), STEREO)
    with pytest.raises(ValueError, match="use read_array"):
        do.read_table(name)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_named(tmp_path, name):
    whole = FILES[name].rstrip(b"\0") if name.endswith("sigmf") else FILES[name]
    for size in 0, 3, 20, 43, 44, 100, len(whole) - 1, *range(512, len(whole), 512 * 13):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(ValueError, match=re.escape(name)):
            do.read_array(tmp_path / name)


def test_damage_inside_a_flac_file_is_named(tmp_path):
    data = FILES["a.flac"]
    with pytest.raises(ValueError, match=r"a\.flac: it is cut short"):
        read(tmp_path / "a.flac", data[:30_000] + bytes(50) + data[30_050:])


def test_a_stores_error_is_not_taken_for_damage(s3):
    s3.fs.pipe(f"{s3.url}/a.flac", FILES["a.flac"])
    array = do.read_array(f"{s3.url}/a.flac", storage_options=s3.options)
    s3.fault = lambda method, path: 403 if method == "GET" else None
    with pytest.raises(PermissionError, match=r"a\.flac"):
        array.compute()


def test_only_files_of_one_scale_and_rate_are_joined(tmp_path):
    for name in "a.flac", "b.wav":
        (tmp_path / name).write_bytes(FILES[name])
    assert_identical(do.read_array(tmp_path).compute(), np.concatenate([STEREO, STEREO]))
    (tmp_path / "c.wav").write_bytes(encoded(STEREO, rate=16_000))
    with pytest.raises(ValueError, match=r"c\.wav: it holds PCM_16 at 16,000 Hz"):
        do.read_array(tmp_path)


@pytest.mark.parametrize(
    ("lacking", "message"),
    [("meta", "no .sigmf-meta file for 'b.sigmf-data'"), ("data", "missing")],
)
def test_an_archive_that_lacks_half_a_recording(tmp_path, lacking, message):
    members = recording("a", STEREO) | recording("b", STEREO)
    del members[f"b.sigmf-{lacking}"]
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.sigmf", archive(members))


def test_without_soundfile(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ImportError, match="pip install soundfile"):
        read(tmp_path / "a.wav", FILES["a.wav"])
