"""Know files that hold a header, or compressed data, and so are not raw values."""

import re
import struct
from typing import NamedTuple

from daskops.storage.store import OpenFile, Range

WAV, FLAC = "a WAV file", "a FLAC file"
_WAV = rb"(RIFF|RIFX|RF64|BW64).{4}WAVE"
# Raw values may begin with anything, so each pattern fixes about four bytes or more.
_SIGNATURES = {
    WAV: _WAV,
    "a Wave64 file": rb"riff\x2e\x91\xcf\x11",
    "an AIFF file": rb"FORM.{4}AIF[FC]",
    FLAC: rb"fLaC[\0\x80]",
    "an Ogg file": rb"OggS\0",
    "an AU file": rb"\.snd\0\0",
    "a CAF file": rb"caff\0\x01",
    "a NIST SPHERE file": rb"NIST_1A",
    "an audio file with an ID3 tag": rb"ID3[\x02-\x04]\0",
    "a video or audio container": rb"\0\0..ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ",
    "an image": rb"\x89PNG\r\n|\xff\xd8\xff.{3}(JFIF|Exif)|GIF8[79]a|RIFF.{4}WEBP",
    "a TIFF file": rb"II[*+]\0|MM\0[*+]",
    "a DICOM file": rb".{128}DICM",
    "a NIfTI file": rb".{344}n\+1\0|.{4}n\+2\0",
    "an NRRD file": rb"NRRD000",
    "a FITS file": rb"SIMPLE  =",
    "an HDF5 file": rb"(.{512})?\x89HDF\r\n\x1a\n",
    "a netCDF file": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "a Midas BLUE file": rb"BLUE(EEEI|IEEE)",
    "a TDMS file": rb"TDSm.\0\0\0",
    "a safetensors file": rb'.{4}\0{4}\{"[ -~]{8}',
    "a pickle": rb"\x80[\x04\x05]\x95.{4}\0{4}|\x80[\x02\x03]cnumpy",
    "an SQLite database": rb"SQLite format 3",
    "a zip or npz archive": rb"PK\x03\x04.\0|PK\x05\x06\0{4}",
    "a tar archive": rb".{257}ustar",
    "a 7z archive": rb"7z\xbc\xaf\x27\x1c",
    "compressed with gzip": rb"\x1f\x8b\x08[\0-\x1f].{4}[\0\x02\x04][\0-\x13\xff]",
    "compressed with bzip2": rb"BZh[1-9]1AY&SY",
    "compressed with xz": rb"\xfd7zXZ\0",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "compressed with LZ4": rb"\x04\x22\x4d\x18[\x40-\x7f]",
    "a Git LFS pointer": rb"version https://git-lfs",
}
# These begin with too few fixed bytes, so the name must agree.
_WITH_SUFFIX = {
    ".mp3": ("an MP3 file", rb"\xff[\xe0-\xff]"),
    ".aac": ("an AAC file", rb"\xff[\xf0-\xf9]"),
    ".bmp": ("an image", rb"BM"),
    ".pkl": ("a pickle", rb"\x80"),
    ".pt": ("a pickle", rb"\x80"),
}
_ANY = re.compile(b"|".join(_SIGNATURES.values()), re.DOTALL)
_LONGEST = 520
_MOST_CHUNKS = 64


def container_kind(handle: OpenFile, suffix: str) -> str | None:
    """What the file is, in words, if its first bytes tell."""
    start = handle.read(0, min(handle.file.size, _LONGEST)).tobytes()
    if _ANY.match(start):
        return next(
            kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)
        )
    kind, pattern = _WITH_SUFFIX.get(suffix, (None, b""))
    return kind if re.match(pattern, start) else None


class WavData(NamedTuple):
    start: int
    nbytes: int | None
    """What the header says; None if the recorder streamed, or was stopped before it could say."""
    is_borne_out: bool
    """Whether only whole chunks follow so many bytes."""


def _is_placeholder(nbytes: int) -> bool:
    """Recorders that cannot go back write about the most that 31 or 32 bits hold."""
    return 0x7FFF0000 <= nbytes <= 0x80000000 or 0xFFFFFF00 <= nbytes <= 0xFFFFFFFF


def after_id3_tag(handle: OpenFile) -> int:
    """Where a file's own header starts. Some programs put a tag before it."""
    start = handle.read(0, min(handle.file.size, 10)).tobytes()
    if len(start) < 10 or not start.startswith(b"ID3"):
        return 0
    length = sum(byte << 7 * place for place, byte in enumerate(reversed(start[6:])))
    has_footer = bool(start[5] & 0x10)
    return min(10 + length + 10 * has_footer, handle.file.size)


def wav_data(handle: OpenFile, origin: int = 0) -> WavData | None:
    """Where a WAV file's samples are. Tags may come before them and after."""
    size = handle.file.size
    start = handle.read(origin, min(size - origin, 12)).tobytes()
    if not re.match(_WAV, start, re.DOTALL):
        return None
    header = struct.Struct(">4sI" if start.startswith(b"RIFX") else "<4sI")
    position, data, long_length = origin + len(start), None, 0
    for _ in range(_MOST_CHUNKS):
        if position + header.size > size:
            break
        name, length = header.unpack(handle.read(position, header.size).tobytes())
        if not re.fullmatch(rb"[ -~]{4}", name):
            break
        position += header.size
        if name == b"ds64" and position + 16 <= size:  # RF64 counts in 64 bits here
            long_length = int(handle.read(position + 8, 8).view("<u8")[0])
        if name == b"data" and data is None:
            length = long_length or length
            data = WavData(position, length, True)
        position += length
        if data and position in (size, size - length % 2):
            return data
        position += length % 2
    if data is None:
        return None
    is_counted = long_length or (data.nbytes and not _is_placeholder(data.nbytes))
    return WavData(data.start, data.nbytes if is_counted else None, False)


def wav_samples(handle: OpenFile) -> Range | None:
    """For reading them as raw values. A count that has passed 4 GiB has gone round."""
    if (data := wav_data(handle)) is None:
        return None
    return data.start, data.start + (data.nbytes or 0) if data.is_borne_out else handle.file.size
