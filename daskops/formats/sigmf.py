"""A SigMF recording: a file of samples, and a file of JSON that says how they are stored."""

import errno
import json
import posixpath
import re
from typing import Any, NamedTuple

import numpy as np

from daskops.columns.errors import naming
from daskops.formats.flat_array import FlatArray, Segment, whole_count
from daskops.formats.source import opened
from daskops.kernels.ndarrays import DType
from daskops.storage.store import File, OpenFile, Range

META, DATA, ARCHIVE, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf", ".sigmf-collection"
SUFFIXES = META, DATA, ARCHIVE
_DATATYPE = re.compile(r"([cr])(f32|f64|[iu](?:8|16|32))(_le|_be)?")


class _Capture(NamedTuple):
    first_sample: int
    header_bytes: int


def _whole_number(fields: dict[str, Any], key: str, least: int = 0) -> int:
    """The field, which is `least` if it is left out."""
    value = fields.get(key, least)
    if type(value) is float and value.is_integer():  # JSON does not tell 2.0 from 2
        value = int(value)
    if type(value) is not int or not least <= value < 2**63:
        raise ValueError(f"its {key} must be a whole number from {least} up, not {value!r:.40}")
    return value


def _stored_dtype(datatype: object, asked: DType | None) -> DType:
    """The `asked` dtype lends its byte order to a datatype that lacks one."""
    match = _DATATYPE.fullmatch(datatype) if isinstance(datatype, str) else None
    if match is None:
        raise ValueError(f"its core:datatype is {datatype!r:.40}, which SigMF does not define")
    domain, number, ending = match.groups()
    kind, size = number[0], int(number[1:]) // 8
    order = ">" if ending == "_be" else "<"
    if size > 1 and ending is None:
        if asked is None:
            raise ValueError(
                f"its core:datatype {datatype!r} needs a byte order; add _le or _be, or pass a "
                "dtype= that has it"
            )
        order = asked.str[0]
    if domain == "c" and kind == "f":
        return np.dtype(f"{order}c{2 * size}")
    part = np.dtype(f"{order}{kind}{size}")
    return np.dtype((part, (2,))) if domain == "c" else part


def _sections(text: bytes) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The global object and the captures."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON, or is cut short ({error})") from None
    if not (isinstance(document, dict) and isinstance(document.get("global"), dict)):
        raise ValueError("it is not SigMF metadata, which has an object named 'global'")
    captures = document.get("captures", [])
    if not (isinstance(captures, list) and all(isinstance(one, dict) for one in captures)):
        raise ValueError("its captures must be a list of objects")
    if _whole_number(document["global"], "core:header_bytes"):
        raise ValueError("its core:header_bytes must be in a capture, not in 'global'")
    return document["global"], captures


def _captures(captures: list[dict[str, Any]], offset: int) -> list[_Capture]:
    starts = [_whole_number(capture, "core:sample_start") for capture in captures]
    headers = [_whole_number(capture, "core:header_bytes") for capture in captures]
    if any(headers) and starts != sorted(starts):
        raise ValueError("its captures are not in the order of their core:sample_start")
    # Some recorders count from core:offset, and others from the file's first sample.
    origin = offset if min(starts, default=0) >= offset else 0
    return [_Capture(start - origin, header) for start, header in zip(starts, headers)]


def _data_path(meta_path: str, fields: dict[str, Any]) -> str:
    name = fields.get("core:dataset")
    if name is None:
        if fields.get("core:metadata_only") is True:
            raise ValueError("it is marked core:metadata_only, so it has no samples")
        return meta_path[: -len(META)] + DATA
    if not isinstance(name, str) or name in ("", ".", "..") or re.search(r"[/\\?\0]", name):
        raise ValueError(f"its core:dataset must name a file in the same folder, not {name!r:.80}")
    return posixpath.join(posixpath.dirname(meta_path), name)


def _require_no_extension(extensions: object) -> None:
    """One that is not optional may change what the samples mean."""
    if isinstance(extensions, dict):  # before SigMF 1.0, each name had a version or "optional"
        extensions = [{"name": n, "optional": need == "optional"} for n, need in extensions.items()]
    for extension in extensions if isinstance(extensions, list) else ():
        if isinstance(extension, dict) and extension.get("optional") is False:
            raise ValueError(
                f"it requires the extension {extension.get('name')!r:.40}, which daskops does not "
                "have; if the samples can be read without it, mark it as optional"
            )


def metadata_path(data_path: str) -> str:
    return posixpath.splitext(data_path)[0] + META


class Metadata(NamedTuple):
    data_path: str
    datatype: str
    dtype: DType
    channels: int
    trailing_bytes: int
    captures: list[_Capture]


def read_metadata(
    handle: OpenFile, place: Range, path: str, largest: int, asked: DType | None
) -> Metadata:
    start, stop = place
    if stop - start > largest:
        raise ValueError(f"it has {stop - start:,} bytes, more than daskops.limits.footer allows")
    fields, listed = _sections(handle.read(start, stop - start).tobytes())
    metadata = Metadata(
        dtype=_stored_dtype(fields.get("core:datatype"), asked),
        datatype=fields["core:datatype"],
        channels=_whole_number(fields, "core:num_channels", 1),
        trailing_bytes=_whole_number(fields, "core:trailing_bytes"),
        captures=_captures(listed, _whole_number(fields, "core:offset")),
        data_path=_data_path(path, fields),
    )
    _require_no_extension(fields.get("core:extensions"))
    return metadata


def samples_in(file: File, place: Range, metadata: Metadata) -> FlatArray:
    """Those in a range of a file, with a second axis if there are several channels."""
    _, datatype, dtype, channels, trailing, captures = metadata
    start, size, step = place[0], place[1] - place[0], dtype.itemsize * channels
    segments = [Segment(0, start)]
    skipped = 0
    for first_sample, header_bytes in captures:
        if header_bytes:
            skipped += header_bytes
            segments.append(Segment(first_sample * channels, start + first_sample * step + skipped))
    nbytes = size - skipped - trailing
    starts = [capture.first_sample for capture in captures]
    # Captures that neither begin at 0 nor place a header may be counted in a longer stream.
    least = max(starts) if skipped or 0 in starts else 0
    if nbytes < least * step:
        raise ValueError(
            f"it is cut short: it has {size:,} bytes, and its metadata describes at "
            f"least {least * step + skipped + trailing:,}"
        )
    count = whole_count(nbytes, step, f"{datatype} samples")
    shape = (count,) if channels == 1 else (count, channels)
    return FlatArray(file=file, shape=shape, stored_dtype=dtype, segments=tuple(segments))


def open_recording(meta: File, largest_metadata: int, asked: DType | None) -> FlatArray:
    with opened(meta) as handle:
        metadata = read_metadata(handle, (0, meta.size), meta.path, largest_metadata, asked)
    if (data := meta.store.file_at(metadata.data_path)) is None:
        label = meta.store.label(metadata.data_path)
        raise FileNotFoundError(errno.ENOENT, f"{meta.label}: its samples, {label}, are missing")
    with naming(data.label):
        return samples_in(data, (0, data.size), metadata)
