"""A WAV or FLAC file, decoded by libsndfile a range of frames at a time."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskops.formats.raw_file_checks import after_id3_tag, wav_data
from daskops.formats.source import opened
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import DType, NDArray, Shape
from daskops.storage.spliced_file import Part, Spliced, buffered
from daskops.storage.store import File, OpenFile

SUFFIXES = ".wav", ".wave", ".flac"
# For each encoding: its dtype, the one that libsndfile gives, and by how many bits that scales it.
_ENCODINGS = {
    "PCM_S8": ("int8", "int16", 8),
    "PCM_U8": ("uint8", "int16", 8),
    "PCM_24": ("int32", "int32", 8),
    "PCM_32": ("int32", "int32", 0),
    "FLOAT": ("float32", "float32", 0),
    "DOUBLE": ("float64", "float64", 0),
} | dict.fromkeys(["PCM_16", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM"], ("int16", "int16", 0))
_FORMATS = "WAV", "WAVEX", "RF64", "FLAC"
_UNCOUNTED = 2**62


class _Guarded(io.IOBase):
    """Holds back a read's error, which could not pass through libsndfile."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.error: BaseException | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer)
        except BaseException as error:
            self.error = self.error or error
            return 0


@contextmanager
def _decoder(handle: OpenFile, parts: Sequence[Part]) -> Iterator[Any]:
    try:
        import soundfile
    except ModuleNotFoundError:
        message = "WAV and FLAC files need soundfile; install it with pip install soundfile"
        raise ModuleNotFoundError(message, name="soundfile") from None
    file = _Guarded(buffered(Spliced(handle, parts)))
    try:
        with soundfile.SoundFile(file, "r") as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"it is cut short, damaged, or of an unknown kind ({error.error_string})"
        ) from None
    finally:
        if file.error is not None:
            raise file.error from None


@dataclass(frozen=True, kw_only=True)
class Audio:
    file: File
    parts: tuple[Part, ...]
    """What libsndfile is shown."""
    shape: Shape
    encoding: str
    rate: int
    is_fortran: ClassVar[bool] = False
    has_scale: ClassVar[bool] = True

    @property
    def dtype(self) -> DType:
        return np.dtype(_ENCODINGS[self.encoding][0])

    @property
    def kind(self) -> str:
        return f"{self.encoding} at {self.rate:,} Hz"

    @property
    def token(self) -> str:
        return self.file.token

    def read(self, first: int, count: int) -> NDArray:
        """So many values, flat, with the channels of each frame side by side."""
        _, decoded, scale = _ENCODINGS[self.encoding]
        channels = self.shape[1] if self.shape[1:] else 1
        start, skipped = divmod(first, channels)
        frames = allocate((-(-(skipped + count) // channels), channels), decoded)
        with opened(self.file) as handle, _decoder(handle, self.parts) as sound:
            if count and (sound.seek(start) != start or len(sound.read(out=frames)) < len(frames)):
                raise ValueError(f"it is cut short: its header says {self.shape[0]:,} frames")
        values = frames.reshape(-1)[skipped : skipped + count]
        if scale:
            values >>= scale
        if self.encoding == "PCM_U8":  # which libsndfile has centred on 0
            values += 128
        return values.astype(self.dtype, copy=False)


def _parts(handle: OpenFile) -> tuple[Part, ...]:
    """libsndfile goes by the lesser of a WAV file's size and its header's, and says nothing."""
    origin, size = after_id3_tag(handle), handle.file.size
    if (data := wav_data(handle, origin)) is None:
        return ((origin, size),)
    there = size - data.start
    if data.nbytes is not None and data.nbytes > there:
        raise ValueError(
            f"it is cut short: it has {there:,} of its {data.nbytes:,} bytes of samples"
        )
    if there - (data.nbytes or 0) >= 2**32 - 1:
        raise ValueError(
            f"it has more samples than its header can count; pass dtype= and offset={data.start}"
        )
    if data.nbytes is None:
        return (origin, data.start - 4), b"\xff" * 4, (data.start, size)
    return ((origin, size),)


def open_audio(file: File) -> Audio:
    with opened(file) as handle, _decoder(handle, parts := _parts(handle)) as sound:
        if sound.format not in _FORMATS or sound.subtype not in _ENCODINGS:
            raise ValueError(
                f"it is {sound.format} of {sound.subtype}; save it as PCM, in WAV or FLAC"
            )
        if not sound.frames and wav_data(handle, after_id3_tag(handle)) is None:
            raise ValueError("it is cut short, before its samples")
        if sound.frames >= _UNCOUNTED:
            raise ValueError("it was streamed, and does not say how long it is; encode it again")
        if sound.frames and sound.format == "FLAC":  # only its last frame shows that it is whole
            sound.seek(sound.frames - 1)
        shape = (sound.frames, sound.channels)[: 1 + (sound.channels > 1)]
        return Audio(
            file=file, parts=parts, shape=shape, encoding=sound.subtype, rate=sound.samplerate
        )
