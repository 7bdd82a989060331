import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import wave

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pytest
from numpy.lib import format as npy_format

import daskops as do
from tests.helpers import assert_identical, computed
from tests.places import on

RECORD = np.dtype([("t", ">M8[ns]"), ("xy", ">f4", (2,)), ("name", "U2")])
DTYPES = ["?", "u1", ">i2", "<f2", ">f8", "<c8", ">c16", "S3", ">U2", ">m8[s]", "<M8[D]", RECORD]


def saved(array, version=None):
    sink = io.BytesIO()
    npy_format.write_array(sink, np.asanyarray(array), version)
    return sink.getvalue()


def native(array):
    return array.astype(array.dtype.newbyteorder("="))


def random_array(random, shape, dtype):
    numbers = random.integers(0, 100, shape)
    if not np.dtype(dtype).names:
        return np.asarray(numbers).astype(dtype)
    records = np.zeros(shape, dtype)
    records["t"], records["name"] = numbers, numbers
    records["xy"] = random.random((*shape, 2))
    return records


def record(folder, data, datatype, name="r", captures=(), **fields):
    fields = {f"core:{key}": value for key, value in {"datatype": datatype, **fields}.items()}
    listed = [{"core:sample_start": start, "core:header_bytes": size} for start, size in captures]
    document = {"global": fields, "captures": listed, "annotations": []}
    (folder / f"{name}.sigmf-meta").write_text(json.dumps(document))
    (folder / fields.get("core:dataset", f"{name}.sigmf-data")).write_bytes(bytes(data))


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def test_random_files_read_as_numpy_reads_them(tmp_path):
    random = np.random.default_rng(0)
    for trial in range(80):
        dtype = np.dtype(DTYPES[trial % len(DTYPES)])
        inner = tuple(random.choice([0, 1, 2, 3, 3, 5, 5], random.integers(0, 3)))
        orders = ["C", "F", "CF"][trial // len(DTYPES) % 3]
        paths = [tmp_path / f"{trial}-{number}.npy" for number in range(random.integers(1, 4))]
        for path in paths:
            array = random_array(random, (random.integers(0, 7), *inner), dtype)
            path.write_bytes(saved(array.copy(random.choice([*orders])), (1 + trial % 3, 0)))
        blocksize = int(random.integers(1, 30 * dtype.itemsize))
        array = do.read_array(paths, blocksize=blocksize)
        assert_identical(computed(array), np.concatenate([native(np.load(p)) for p in paths]))
        assert np.prod(array.chunksize) * dtype.itemsize <= max(blocksize, dtype.itemsize)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "array",
    [
        np.array(7, ">i4"),
        np.empty((0, 3)),
        np.empty((10**15, 0)),
        np.ones(2, [("温度", "f4"), ("é\\", "i1")]),
        np.ones(2, [(f"field{i}", "i1") for i in range(4000)]),
        np.ones(3, np.dtype([("a", "i1"), ("b", "f8")], align=True)),
    ],
    ids=["no axis", "no rows", "empty rows", "version 3", "long header", "padded"],
)
def test_unusual_arrays_go_there_and_back(here, array):
    np.save("x.npy", array)
    assert_identical(do.read_array("x.npy").compute(), native(array))
    do.to_npy(do.read_array("x.npy"), "y.npy")
    assert_identical(np.load("y.npy", max_header_size=10**6), native(array))


def test_raw_values(here):
    values = np.arange(-1, 11, dtype=">i4")
    (here / "x.bin").write_bytes(b"{{{" + values.tobytes())
    array = do.read_array("x.bin", dtype=">i4", offset=3, blocksize=20)
    assert array.chunks == ((5, 5, 2),)
    assert_identical(computed(array), native(np.fromfile("x.bin", ">i4", offset=3)))
    pairs = do.read_array(["x.bin"] * 2, dtype="(2,)>i4", offset=3)
    assert_identical(computed(pairs), native(np.tile(values, 2)).reshape(-1, 2))
    assert do.read_array("x.bin", dtype="f8", offset=51).shape == (0,)
    values.tofile("like-a-stream")
    assert do.detect_format("like-a-stream", raw=True) == "array"
    assert_identical(do.read_array("like-a-stream", dtype=">i4").compute(), native(values))


@on("disk", "memory", "s3", "http")
def test_globs_recordings_and_changes_on_every_store(place):
    for number in 10, 2:
        place.put(f"run{number}.npy", saved(np.full((3, 2), number)))
    place.put("run.md", b"notes")
    place.put("r.sigmf-data", bytes([1, 2, 3, 4]))
    place.put("r.sigmf-meta", b'{"global": {"core:datatype": "cu8"}}')
    for name in "r.sigmf-*", "r.sigmf-data", "r.sigmf-meta", ["r.sigmf-data", "r.sigmf-meta"]:
        assert place.read("array", name).compute().tolist() == [1 + 2j, 3 + 4j]
    array = place.read("array", "run*", blocksize=32)
    assert array.compute()[:, 0].tolist() == [2, 2, 2, 10, 10, 10]
    place.put("run2.npy", saved(np.full((3, 2), 5)))
    with pytest.raises(OSError, match=r"run2\.npy: it has changed"):
        array.compute()
    assert place.read("array", "run*", blocksize=32).name != array.name


def test_a_block_fetches_only_its_own_bytes_in_one_task(web, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1000, 100), "c8", order="F"))
    array = do.read_array(f"{web.url}/x.npy", blocksize=80_000)
    assert array.chunksize == (1000, 10) and web.bytes_sent < 5000
    web.log.clear()
    assert array[:, 10:20].compute().shape == (1000, 10) and web.bytes_sent == 80_000
    (optimised,) = dask.optimize(do.complex_abs(array) * 2)
    assert len(optimised.dask) <= array.npartitions + 1


@pytest.mark.parametrize("domain", "cr")
def test_every_sigmf_datatype(here, domain):
    for number in "f32", "f64", "i32", "u32", "i16", "u16", "i8", "u8":
        size = int(number[1:]) // 8
        for ending, order in [("_le", "<"), ("_be", ">")] if size > 1 else [("", "|")]:
            stored = np.array([0, 1, -1, 100] * 3).astype(f"{order}{number[0]}{size}")
            record(here, stored.tobytes(), f"{domain}{number}{ending}", num_channels=2)
            expected = native(stored)
            if domain == "c":
                wide = number in ("f64", "i32", "u32")
                expected = stored.astype("f8" if wide else "f4").view("c16" if wide else "c8")
            array = do.read_array("r.sigmf-meta", blocksize=24)
            assert_identical(computed(array), expected.reshape(-1, 2))


@pytest.mark.parametrize("origin", [0, 1000])
def test_a_recording_with_headers_and_a_trailer(here, origin):
    samples = np.arange(20, dtype="<i2")
    data = b"abc" + samples[:6].tobytes() + b"defgh" + samples[6:].tobytes() + b"end"
    captures = [(origin, 3), (origin + 2, 0), (origin + 3, 1), (origin + 3, 4)]
    record(here, data, "ci16_le", "r", captures, dataset="r.dat", trailing_bytes=3, offset=origin)
    for path, blocksize in ("r.sigmf-meta", 8), ("r.dat", 16), ("r.*", 24), (".", 1000):
        assert do.detect_format(path) == "array"
        array = do.read_array(path, blocksize=blocksize)
        assert_identical(computed(array), samples.astype("f4").view("c8"))
    assert do.read_array(["r.sigmf-meta"] * 2).shape == (20,)


@pytest.mark.parametrize(
    ("datatype", "options", "words"),
    [
        ("cf32_le", {}, "data: its 12 bytes of data are not a whole number of cf32_le samples"),
        ("ci8", {"num_channels": 4}, "data: .* not a whole number"),
        ("ci8", {"captures": [(0, 0), (7, 0)]}, "data: it is cut short"),
        ("ci8", {"trailing_bytes": 14}, "data: it is cut short"),
        ("ci8", {"captures": [(2, 2), (0, 2)]}, "meta: its captures are not in the order"),
        ("ci16", {}, "meta: .* needs a byte order"),
        ("ci12_le\x1b", {}, r"meta: .*\\x1b.* does not define"),
        ("ci8", {"num_channels": 0}, "meta: its core:num_channels must be"),
        ("ci8", {"header_bytes": 4}, "meta: its core:header_bytes must be in a capture"),
        ("ci8", {"extensions": [{"name": "x", "optional": False}]}, "meta: .* the extension 'x'"),
        ("ci8", {"extensions": {"w": "optional", "x": "v1.0"}}, "meta: .* the extension 'x'"),
        ("ci8", {"metadata_only": True}, "meta: .* has no samples"),
        ("ci8", {"dataset": "./r.dat"}, "meta: .* in the same folder"),
    ],
)
def test_bad_recordings(here, datatype, options, words):
    record(here, bytes(12), datatype, **options)
    with pytest.raises(ValueError, match=rf"r\.sigmf-{words}"):
        do.read_array("r.sigmf-meta")


def test_half_of_a_recording(here):
    record(here, bytes(4), "ci8")
    with pytest.raises(ValueError, match="holds complex64, not int8"):
        do.read_array("r.sigmf-data", dtype="i1")
    (here / "r.sigmf-data").rename("other.sigmf-data")
    with pytest.raises(FileNotFoundError, match=r"its samples, .*r\.sigmf-data, are missing"):
        do.read_array("r.sigmf-meta")
    with pytest.raises(ValueError, match=r"no \.sigmf-meta file describes it; .* dtype="):
        do.read_array("other.sigmf-data")
    assert do.read_array("other.sigmf-data", dtype="i1").shape == (4,)


GOOD = saved(np.zeros((4, 2), "f4"))


@pytest.mark.parametrize(
    ("name", "data", "options", "words"),
    [
        ("b.npy", GOOD[:-1], {}, "it is cut short: it has 159 bytes"),
        ("b.npy", GOOD * 2, {}, "it has 160 bytes after its array"),
        ("b.sigmf-collection", b"{}", {"dtype": "f4"}, "it is a SigMF collection"),
        ("b.npy", GOOD[:40], {}, "it is cut short, inside its header"),
        ("b.npy", b"", {}, "it is cut short, inside its header"),
        ("b.npy", GOOD.replace(b"(4, 2)", b"(4,-2)"), {}, "its .npy header is damaged"),
        ("b.npy", GOOD.replace(b"(4, 2)", b"exit()"), {}, "its .npy header is damaged"),
        ("b.npy", GOOD.replace(b"PY\x01", b"PY\x09"), {}, "it has the .npy version 9.0"),
        ("b.npy", saved(np.array([{}])), {}, "it holds pickled Python objects"),
        ("b.npy", pickle.dumps(np.ones(2)), {}, "it does not begin as an .npy file does"),
        ("b.npy", saved(np.zeros((4, 2))), {}, "it holds float64, but .*a.npy holds float32"),
        ("b.npy", saved(np.zeros(4, "f4")), {}, r"its shape \(4,\) does not continue .*a.npy"),
        ("b.npy", saved(np.float32(1)), {}, "it has no axis"),
        ("b.bin", bytes(8), {}, "it is not .npy, SigMF, WAV or FLAC; for raw values, pass dtype="),
        ("b.bin", bytes(9), {"dtype": "f4"}, "its 9 bytes .* not a whole number of float32"),
        ("b.bin", b"PAR1" * 4, {"dtype": "f4"}, "it is Parquet, not one array; use read_parquet"),
        ("b.npz", b"PK\x03\x04", {"dtype": "f4"}, "it is an archive"),
        ("b.sigmf", bytes(8), {}, "it is cut short, compressed, or not a tar"),
        ("b.sigmf-meta", b'{"global": {', {}, "it is not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(here, name, data, options, words):
    (here / "a.npy").write_bytes(GOOD)
    (here / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name}: {words}"):
        do.read_array(["a.npy", name], **options)


def test_bad_arguments(here):
    (here / "a.npy").write_bytes(GOOD)
    (here / "a.bin").write_bytes(bytes(4))
    for name, options, words in [
        ("a.npy", {"dtype": "f8"}, "casts nothing"),
        ("a.npy", {"offset": 4}, "offset= is for raw files"),
        ("a.bin", {"dtype": "u1", "offset": 5}, "a.bin: it has only 4 bytes"),
        ("a.bin", {"dtype": "u1", "offset": -1}, "at least 0"),
        ("a.bin", {"dtype": object}, "fixed size"),
        ("none*", {}, "no files of arrays"),
    ]:
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=words):
            do.read_array(name, **options)


def test_an_unfinished_file_is_refused_unless_it_is_a_copy(here):
    for name in "a.npy", "a.npy.tmp", "b.npy.bak", "notes.md.part":
        (here / name).write_bytes(GOOD)
    assert do.read_array(".").shape == (4, 2)
    (here / "b.npy.part").write_bytes(GOOD)
    with pytest.raises(ValueError, match=r"b\.npy\.part: it is not a finished file"):
        do.read_array(".")
    assert do.read_array("*.npy").shape == (4, 2)


SAMPLES = np.arange(-50, 50, dtype="<i2")


def as_wav(sink):
    with wave.open(sink, "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(2)
        sound.setframerate(44_100)
        sound.writeframes(SAMPLES.tobytes())


def as_tar(sink):
    with tarfile.open(fileobj=sink, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))


CONTAINERS = {
    "tar": as_tar,
    "npz": lambda sink: np.savez(sink, SAMPLES),
    "pickle": lambda sink: pickle.dump(SAMPLES, sink),
    "gzip": lambda sink: sink.write(gzip.compress(SAMPLES.tobytes())),
    "bzip2": lambda sink: sink.write(bz2.compress(SAMPLES)),
    "xz": lambda sink: sink.write(lzma.compress(SAMPLES)),
    "Zstandard": lambda sink: sink.write(pa.compress(SAMPLES, "zstd")),
    "LZ4": lambda sink: sink.write(pa.compress(SAMPLES, "lz4")),
    "HDF5": lambda sink: sink.write(b"\x89HDF\r\n\x1a\n" + bytes(88)),
    "Ogg": lambda sink: sink.write(b"OggS\0" + bytes(37)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_is_not_raw_values_whatever_its_name(here, kind):
    with open("take.bin", "wb") as sink:
        CONTAINERS[kind](sink)
    with pytest.raises(ValueError, match=rf"take\.bin: it is .*{kind}.*, not raw values"):
        do.read_array("take.bin", dtype="u1")


def test_a_header_that_an_offset_or_metadata_skips(here):
    as_wav("take.wav")
    assert_identical(do.read_array("take.wav", dtype="<i2", offset=44).compute(), SAMPLES)
    record(here, (here / "take.wav").read_bytes(), "ri16_le", "take", [(0, 44)], dataset="take.wav")
    for dtype in None, "<i2":
        assert_identical(do.read_array("take.wav", dtype=dtype).compute(), SAMPLES)


@pytest.mark.parametrize("count", [200, 199])
def test_the_tags_of_a_wav_file_are_not_samples(here, count):
    def chunk(name, data):
        return name + len(data).to_bytes(4, "little") + data + bytes(len(data) % 2)

    samples, tag = SAMPLES.tobytes()[:count], chunk(b"LIST", b"INFO!")
    head = b"RIFF\0\0\0\0WAVE" + chunk(b"fmt ", bytes(16)) + tag
    files = [chunk(b"data", samples), chunk(b"data", samples) + tag]
    files += [b"data" + unknown + samples for unknown in (bytes(4), b"\xff" * 4, b"\2\0\0\0")]
    for rest in files:
        (here / "take.wav").write_bytes(head + rest)
        assert do.read_array("take.wav", dtype="u1", offset=58).compute().tobytes() == samples
    with pytest.raises(ValueError, match=r"take\.wav: .* begin at offset=58"):
        do.read_array("take.wav", dtype="u1", offset=44)


@pytest.mark.parametrize("start", [b"RIFF", b"\x1f\x8b", b"PK", b"{", b"BZh", b"\xff\xfb", b"FORM"])
def test_raw_values_may_begin_somewhat_like_a_container(here, start):
    data = start + bytes(range(100, 200))
    (here / "take.wav").write_bytes(data)
    assert do.read_array("take.wav", dtype="u1").compute().tobytes() == data


def test_sidecars_are_passed_over_or_refused(here):
    for name in "a.iq", "b.IQ", "a.iq.hdr", "a.xml", "labels.csv":
        SAMPLES.tofile(name)
    for path in ".", "*":
        assert_identical(do.read_array(path, dtype="<i2").compute(), np.tile(SAMPLES, 2))
    assert do.read_array("labels.csv", dtype="<i2").shape == (100,)
    SAMPLES.tofile("a.gains")
    for path in ".", "a.*", ["a.iq", "a.xml"]:
        with pytest.raises(ValueError, match="different kinds of file"):
            do.read_array(path, dtype="<i2")
    assert do.read_array(["a.iq", "a.gains"], dtype="<i2").shape == (200,)
    for name in "take.001", "take.002":
        SAMPLES.tofile(name)
    assert do.read_array("take*", dtype="<i2").shape == (200,)


@pytest.mark.parametrize("order", "<>")
def test_a_dtype_gives_the_byte_order_that_a_datatype_lacks(here, order):
    for datatype, stored in ("cf32", "f4"), ("ci16", "i2"):
        record(here, SAMPLES.astype(order + stored).tobytes(), datatype)
        for path in "r.sigmf-meta", "r.sigmf-data":
            found = do.read_array(path, dtype=f"{order}c8").compute()
            assert_identical(found, SAMPLES.astype("f4").view("c8"))


def test_recordings_are_joined_only_on_one_scale(here):
    record(here, SAMPLES.tobytes(), "ci16_le", "a", extensions=[{"name": "x", "optional": True}])
    record(here, SAMPLES.astype(">i2").tobytes(), "ci16_be", "b")
    (here / "both.sigmf-collection").write_text('{"collection": {}}')
    assert do.detect_format(".") == "array"
    assert_identical(do.read_array(".").compute(), np.tile(SAMPLES, 2).astype("f4").view("c8"))
    for datatype, kind in ("ci8", "pairs of int8"), ("cf32_le", "complex64"):
        record(here, bytes(8), datatype, "c")
        with pytest.raises(ValueError, match=f"data: it holds {kind}, but .* holds pairs of int16"):
            do.read_array(".")


def test_dasks_stacks(here):
    values = np.arange(48).reshape(24, 2)
    for rows in 24, 8, 2:
        da.to_npy_stack("stack", da.from_array(values, (rows, 1)))
        assert do.detect_format("stack") == "array"
        assert_identical(do.read_array("stack", dtype=int).compute(), values)
    (here / "stack/11.npy").unlink()
    with pytest.raises(ValueError, match=r"info: it describes the files 0\.npy to 11\.npy"):
        do.read_array("stack")
    da.to_npy_stack("stack", da.from_array(values, 12))
    da.to_npy_stack("across", da.from_array(values, 1), axis=1)
    for pattern in "", "/*.npy":
        with pytest.raises(ValueError, match=r"0\.npy to 1\.npy, but there are 11"):
            do.read_array(f"stack{pattern}")
        with pytest.raises(ValueError, match="along axis 1"):
            do.read_array(f"across{pattern}")


def test_the_info_of_a_stack_is_never_unpickled(here):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.save("0.npy", SAMPLES)
    (here / "info").write_bytes(pickle.dumps({"chunks": ((100,),), "dtype": Trap(), "axis": 0}))
    assert_identical(do.read_array(".").compute(), SAMPLES)
    assert not (here / "sprung").exists()


def test_readers_point_to_one_another(here):
    do.to_npy(do.tensor_list([[1, 2], [3]]), "rows")
    with pytest.raises(ValueError, match=r"rows: .* use read_npy"):
        do.read_array("rows")
    assert do.read_array("rows/tensor.npy").compute().tolist() == [1, 2, 3]
    assert [do.detect_format(path) for path in ("rows", "rows/tensor.npy")] == ["npy", "array"]
    record(here, bytes(4), "ci8")
    for read in do.read_parquet, do.read_ipc, do.read_table, do.list_columns:
        for path in "rows/tensor.npy", "r.sigmf-meta", "r.sigmf-data":
            with pytest.raises(ValueError, match=f"{path}: .* use read_array"):
                read(path)
