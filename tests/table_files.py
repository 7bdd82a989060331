"""Tables for the tests to read, and a way to see what was read."""

import datetime as dt
from collections import defaultdict
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskops.storage.store import OpenFile
from tests.helpers import list_array, write_ipc


def save(table, path, format, rows=None, **options):
    """A file with groups of `rows` rows, and small pages."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path = path.with_suffix(".parquet" if format == "parquet" else ".arrow")
    if format == "ipc":
        return write_ipc(table, path, rows=rows)
    options = {"data_page_size": 256, "write_batch_size": 16} | options
    pq.write_table(table, path, row_group_size=rows, **options)
    return path


def load(path):
    """A file, or a folder's parts, as pyarrow reads them."""
    paths = sorted(path.glob("part-*")) if path.is_dir() else [path]
    return pa.concat_tables(
        pq.ParquetFile(own).read()
        if own.suffix == ".parquet"
        else pa.ipc.open_file(own.read_bytes()).read_all()
        for own in paths
    )


def events(count=120, seed=0):
    """Scalars, text, three lists of equal lengths, and a list of structs with other lengths."""
    rng = np.random.default_rng(seed)
    jets, muons = rng.integers(0, 6, count), rng.integers(0, 4, count)
    pt, eta = rng.integers(0, 100, jets.sum()), rng.integers(-16, 16, jets.sum()) / 4
    fields = [rng.integers(0, 50, muons.sum()) / 2, rng.choice(np.int8([-1, 1]), muons.sum())]
    return pa.table(
        {
            "event": np.arange(count),
            "run": (np.arange(count) * 10 // count).astype(np.uint32),
            "name": [f"event {i}" for i in range(count)],
            "pt": list_array(jets, pa.array(pt, pa.float32())),
            "eta": list_array(jets, pa.array(eta)),
            "tag": list_array(jets, pa.array([f"jet {i}" for i in range(jets.sum())])),
            "muons": list_array(muons, pa.StructArray.from_arrays(fields, ["pt", "charge"])),
            "met": [{"pt": i / 2, "phi": -i} for i in range(count)],
        }
    )


def every_type(repeats=1):
    """Columns of many Arrow types, each with nulls at every level that can have them."""
    moment = dt.datetime(2024, 3, 31, 1, 30, tzinfo=dt.UTC)
    record = pa.struct([("a", pa.int16()), ("b", pa.string())])
    pair = pa.struct([("real", pa.float32()), ("imag", pa.float32())])
    required = pa.large_list(pa.field("element", pa.float32(), nullable=False))
    columns = {
        "bool": (pa.bool_(), [True, None, False]),
        "int8": (pa.int8(), [-128, None, 127]),
        "uint64": (pa.uint64(), [2**64 - 1, None, 0]),
        "float16": (pa.float16(), [np.float16(1.5), None, np.float16(-2)]),
        "float64": (pa.float64(), [np.inf, None, 0.1]),
        "nothing": (pa.null(), [None, None, None]),
        "text": (pa.string(), ["é", None, ""]),
        "large_text": (pa.large_string(), ["a", None, "b" * 40]),
        "text_view": (pa.string_view(), ["a", None, "b" * 40]),
        "bytes": (pa.binary(), [b"\0a", None, b""]),
        "fixed_bytes": (pa.binary(2), [b"\0a", None, b"b\0"]),
        "dictionary": (pa.dictionary(pa.int32(), pa.string()), ["x", None, "y"]),
        "zoned": (pa.timestamp("us", "Europe/Paris"), [moment, None, moment]),
        "nanoseconds": (pa.timestamp("ns"), [1000, None, -1000]),
        "date": (pa.date32(), [1, None, -1]),
        "time": (pa.time64("us"), [1, None, 2]),
        "duration": (pa.duration("ms"), [1, None, -2]),
        "decimal": (pa.decimal128(20, 2), [Decimal("0.10"), None, Decimal("-1e17")]),
        "uuid": (pa.uuid(), [b"a" * 16, None, b"b" * 16]),
        "map": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], None, []]),
        "struct": (record, [{"a": 1, "b": None}, None, {"a": None, "b": "x"}]),
        "structs": (pa.list_(record), [[{"a": 1, "b": "x"}, None], None, [{"a": None}]]),
        "holder": (pa.struct([("x", pa.list_(pa.int8()))]), [{"x": [1, None]}, None, {}]),
        "complex": (pair, [{"real": 1, "imag": 2}, None, {"real": 3}]),
        "complexes": (pa.list_(pair), [[{"real": 1, "imag": 2}, None], None, [{"imag": 3}]]),
        "texts": (pa.list_(pa.string()), [["a", None], None, []]),
        "times": (pa.list_(pa.timestamp("ms", "UTC")), [[1, None], None, []]),
        "decimals": (pa.list_(pa.decimal128(5, 1)), [[Decimal("0.1"), None], None, []]),
        "integers": (pa.list_(pa.int16()), [[1, None, 3], None, []]),
        "floats": (pa.large_list(pa.float32()), [[1.5, None], None, []]),
        "bools": (pa.list_(pa.bool_()), [[True, None, False], None, []]),
        "required": (required, [[1.5], None, []]),
        "fixed": (pa.list_(pa.int32(), 2), [[1, None], None, [3, 4]]),
        "points": (pa.list_(pa.list_(pa.float32(), 2)), [[[1, 2], [3, None]], None, []]),
        "nested": (pa.list_(pa.list_(pa.int64())), [[[1], None, [], [2, None]], None, []]),
        "empty": (pa.list_(pa.null()), [[], None, []]),
    }
    return pa.table({name: pa.array(own * repeats, kind) for name, (kind, own) in columns.items()})


def assert_same(actual, expected):
    """Equal in names, types, values and nulls."""
    actual.validate(full=True)
    assert actual.column_names == expected.column_names
    for name in expected.column_names:
        assert actual[name].type == expected[name].type, name
        assert actual[name].to_pylist() == expected[name].to_pylist(), name


@contextmanager
def reads():
    """The byte ranges that are read in this process, by the path of each file that is opened."""
    log, read = defaultdict(list), OpenFile._require_inside

    def opening(handle, file, start=OpenFile.__init__):
        log[Path(file.path)] += []
        start(handle, file)

    def reading(handle, offset, size):
        log[Path(handle.file.path)].append((offset, offset + size))
        return read(handle, offset, size)

    with mock.patch.multiple(OpenFile, __init__=opening, _require_inside=reading):
        yield log


def chunks_read(log, path):
    """The (row group, top-level column) of each Parquet chunk whose middle byte was read."""
    metadata, found = pq.read_metadata(path), set()
    for group in range(metadata.num_row_groups):
        for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            middle = start + chunk.total_compressed_size // 2
            if any(low <= middle < high for low, high in log.get(path, ())):
                found.add((group, chunk.path_in_schema.split(".")[0]))
    return found
