"""Choose the files of plain arrays among those that a path means, and open each as what it is."""

import errno
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from daskops import settings
from daskops.columns.errors import naming
from daskops.formats import audio, npy_stack, sigmf
from daskops.formats.flat_array import FlatArray, in_native_order, raw_array
from daskops.formats.npy_header import npy_array
from daskops.formats.raw_file_checks import FLAC, WAV, container_kind, wav_samples
from daskops.formats.sigmf_archive import open_archive
from daskops.formats.source import opened
from daskops.io import registry
from daskops.io.data_files import array_format
from daskops.io.registry import NPY
from daskops.kernels.ndarrays import DType
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.path_listings import Listing
from daskops.storage.store import File, OpenFile

StoredArray = FlatArray | audio.Audio

_ARCHIVES = ".npz", ".zip", ".gz", ".zst"
_MOST_FILES_LOOKED_INTO = 8
# Files that describe samples, beside those that `registry.NOTES` knows.
_SIDECARS = re.compile(
    r"\.(xml|hdr|csv|tsv|jsonl|cfg|conf|meta|info|sigmf-collection)$", re.IGNORECASE
)
_NUMBERED = re.compile(r"(0|[1-9][0-9]*)\.npy")


def _suffix(file: File) -> str:
    return posixpath.splitext(file.path)[1].lower()


def _is_named_as_array(file: File) -> bool:
    return _suffix(file) in (*NPY.suffixes, *sigmf.SUFFIXES, *audio.SUFFIXES)


def _is_named_as_table(file: File) -> bool:
    named = registry.by_suffix(file.path)
    return named is not None and named.opener is not None


def _place(file: File) -> tuple[str, ...]:
    """The same for one file, whether a listing or a recording's metadata has named it."""
    return file.store.token, *file.store.steps(file.path)


def _is_sidecar(path: str) -> bool:
    return bool(registry.NOTES.search(path) or _SIDECARS.search(path))


def _without_sidecars(listing: Listing) -> list[File]:
    return [file for file in listing.files if listing.is_one_file or not _is_sidecar(file.path)]


def _without_leftovers(files: list[File]) -> list[File]:
    """A file that is still being written is an error, since the array would lack its values."""
    paths = {file.path for file in files}
    finished = []
    for file in files:
        suffix = registry.leftover_suffix(file.path)
        original = file.path[: len(file.path) - len(suffix)]
        if not suffix:
            finished.append(file)
        elif not (original in paths or _is_sidecar(original) or suffix in registry.BACKUPS):
            raise ValueError(
                f"{file.label}: it is not a finished file; finish or remove it, or name the other "
                "files with a glob"
            )
    return finished


def _beside(file: File, path: str) -> File | None:
    try:
        return file.store.file_at(path)
    except PermissionError:  # which is how a store may say that there is no such file
        return None


def _without_stack_info(files: list[File]) -> list[File]:
    """Dask's stacks of .npy files are read if they are whole, and along axis 0."""
    numbered: dict[str, dict[int, File]] = defaultdict(dict)
    for file in files:
        folder, name = posixpath.split(file.path)
        if match := _NUMBERED.fullmatch(name):
            numbered[folder][int(match[1])] = file
    paths = {file.path for file in files}
    for folder, blocks in numbered.items():
        info = _beside(files[0], posixpath.join(folder, npy_stack.INFO))
        if info is None or (stack := npy_stack.read_stack(info)) is None:
            continue
        if stack.axis or not stack.blocks:
            raise ValueError(
                f"{info.label}: it describes a stack along axis {stack.axis} that read_array "
                "cannot join; use dask.array.from_npy_stack"
            )
        # A glob may choose some of the blocks. Dask leaves those of an earlier, longer stack.
        if max(blocks) >= stack.blocks or (info.path in paths and len(blocks) < stack.blocks):
            raise ValueError(
                f"{info.label}: it describes the files 0.npy to {stack.blocks - 1}.npy, but there "
                f"are {len(blocks)}, up to {max(blocks)}.npy"
            )
        paths.discard(info.path)
    return [file for file in files if file.path in paths]


def _data_files(listing: Listing) -> list[File]:
    label = listing.store.label(listing.path)
    if folder_format := array_format(listing):
        raise ValueError(
            f"{label}: it is a folder of rows, not one array; use read_{folder_format.name}"
        )
    files = _without_sidecars(listing)
    if not listing.is_one_file:
        files = _without_stack_info(_without_leftovers(files))
    if not files:
        raise FileNotFoundError(errno.ENOENT, f"{label}: no files of arrays are there")
    return files


def _recording_of(data: File, dtype: DType | None, largest_metadata: int) -> FlatArray | None:
    """The recording whose samples are in this file, if its metadata is beside it."""
    path = sigmf.metadata_path(data.path)
    meta = data.store.file_at(path) if _suffix(data) == sigmf.DATA else _beside(data, path)
    recording = None if meta is None else sigmf.open_recording(meta, largest_metadata, dtype)
    return recording if recording and _place(recording.file) == _place(data) else None


def _require_no_other_format(handle: OpenFile, has_dtype: bool) -> None:
    file = handle.file
    if _suffix(file) == sigmf.COLLECTION:
        raise ValueError("it is a SigMF collection; name its recordings, or their folder")
    if other := registry.table_format(handle):
        raise ValueError(f"it is {other.title}, not one array; use read_{other.name}")
    # Raw values may well begin with the byte or two by which an archive or JSON is known.
    if not has_dtype or _suffix(file) in _ARCHIVES:
        registry.require_readable(handle)


def _described(
    file: File, dtype: DType | None, offset: int, largest_metadata: int
) -> Sequence[StoredArray]:
    """Its arrays, if the file or its metadata says what they are. Raw values have none."""
    if _suffix(file) == sigmf.ARCHIVE:
        return open_archive(file, largest_metadata, dtype)
    if _suffix(file) == sigmf.DATA:
        recording = _recording_of(file, dtype, largest_metadata)
        return [recording] if recording else []
    has_dtype = dtype is not None
    with opened(file) as handle:
        container = container_kind(handle, _suffix(file))
        if registry.is_npy(handle):
            return [npy_array(handle)]
        _require_no_other_format(handle, has_dtype)
        if _suffix(file) in NPY.suffixes and not has_dtype:
            return [npy_array(handle)]  # which says what is wrong with it
    if has_dtype and offset:
        return []
    recording = _recording_of(file, dtype, largest_metadata)
    # A file of nothing but samples may be read as raw values, whatever its metadata says.
    if recording and not (has_dtype and recording.nbytes == file.size):
        return [recording]
    if container in (WAV, FLAC) or (_suffix(file) in audio.SUFFIXES and not has_dtype):
        return [audio.open_audio(file)]
    if container:
        raise ValueError(
            f"{file.label}: it is {container}, not raw values; decode it first, or pass dtype= "
            "and offset= if plain values follow its header"
        )
    return []


def _require_agreement(array: StoredArray, dtype: DType | None, offset: int) -> None:
    with naming(array.file.label):
        if offset:
            raise ValueError("it says itself where its values are; offset= is for raw files")
        if dtype is not None and in_native_order(dtype) != array.dtype:
            raise ValueError(
                f"it holds {array.dtype}, not {dtype}; dtype= is for raw files, and casts nothing"
            )


def _end_of_values(file: File, offset: int) -> int:
    with opened(file) as handle:
        start, stop = wav_samples(handle) or (0, file.size)
        if offset < start:
            raise ValueError(f"it is a WAV file whose samples begin at offset={start}")
    return stop


def _as_raw(file: File, dtype: DType | None, offset: int) -> FlatArray:
    stop = _end_of_values(file, offset) if offset else file.size
    with naming(file.label):
        if dtype is not None:
            return raw_array(file, dtype, offset, stop)
        is_alone = _suffix(file) == sigmf.DATA
        problem = (
            f"no {sigmf.META} file describes it"
            if is_alone
            else "it is not .npy, SigMF, WAV or FLAC"
        )
        raise ValueError(f"{problem}; for raw values, pass dtype=")


def _name_kind(file: File) -> str:
    """Its suffix, unless that is a number, as in take.001 or take_433.92MHz."""
    return "" if _suffix(file)[1:2].isdigit() else _suffix(file)


def _one_of_each_kind(files: list[File]) -> list[File]:
    return list({_name_kind(file): file for file in files if _suffix(file) != sigmf.META}.values())


def _require_named_alike(raw: File, others: list[File], is_named: bool) -> None:
    """Any bytes make raw values, so only its name can tell a stray file from the samples."""
    for other in others:
        is_stray = _is_sidecar(raw.path) and not _is_sidecar(other.path)
        if is_stray or (not is_named and _name_kind(other) != _name_kind(raw)):
            raise ValueError(
                f"{raw.label} and {other.label} are different kinds of file, so one may not hold "
                "raw values; name those that do with a glob, such as '*.bin'"
            )


def open_arrays(listings: list[Listing], dtype: DType | None, offset: int) -> list[StoredArray]:
    """The arrays of each file, in order. Where both files of a recording are listed, just one."""
    listed = list(map(_data_files, listings))
    files = [file for of_listing in listed for file in of_listing]
    width = min(file.store.requests_at_once for file in files)
    limit = settings.limits().footer
    metas = [file for file in files if _suffix(file) == sigmf.META]
    recordings = overlapped(
        partial(sigmf.open_recording, largest_metadata=limit, asked=dtype), metas, width
    )
    by_meta = dict(zip(map(_place, metas), recordings))
    described = {_place(recording.file) for recording in recordings}

    # For each file: one of each kind that came with it, and whether the user named it.
    company: dict[str, tuple[list[File], bool]] = {}
    named = _one_of_each_kind([listing.files[0] for listing in listings if listing.is_one_file])
    for listing, its_files in zip(listings, listed):
        kinds = named if listing.is_one_file else _one_of_each_kind(its_files)
        company |= {file.path: (kinds, listing.is_one_file) for file in its_files}

    def open_one(file: File) -> Sequence[StoredArray]:
        recording = by_meta.get(_place(file))
        if not (arrays := [recording] if recording else _described(file, dtype, offset, limit)):
            if dtype is not None:
                _require_named_alike(file, *company[file.path])
            return [_as_raw(file, dtype, offset)]
        for array in arrays:
            _require_agreement(array, dtype, offset)
        return arrays

    wanted = [file for file in files if _place(file) in by_meta or _place(file) not in described]
    return [array for arrays in overlapped(open_one, wanted, width) for array in arrays]


def _holds_table(file: File) -> bool:
    with opened(file) as handle:
        return registry.table_format(handle) is not None


def holds_arrays(listings: list[Listing], raw: bool) -> bool:
    """Whether the files are for `read_array`. With `raw`, those of no known format are."""
    files = [file for listing in listings for file in _without_sidecars(listing)]
    if not files or any(map(_is_named_as_table, files)) or any(map(array_format, listings)):
        return False
    unnamed = [file for file in files if not _is_named_as_array(file)]
    if any(map(_holds_table, (unnamed or files[:1])[:_MOST_FILES_LOOKED_INTO])):
        return False
    if raw or len(unnamed) < len(files):
        return True
    with opened(files[0]) as handle:
        if registry.is_npy(handle) or container_kind(handle, "") in (WAV, FLAC):
            return True
    return _recording_of(files[0], None, settings.limits().footer) is not None
