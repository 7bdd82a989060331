"""A SigMF archive: a tar file of recordings, whose samples are read where they lie in it."""

import posixpath
import tarfile

from daskops.formats import sigmf
from daskops.formats.flat_array import FlatArray
from daskops.formats.source import opened
from daskops.kernels.ndarrays import DType
from daskops.storage.path_listings import natural_order
from daskops.storage.spliced_file import Spliced, buffered
from daskops.storage.store import File, OpenFile, Range

_BLOCK = tarfile.BLOCKSIZE


def _members(handle: OpenFile) -> dict[str, Range]:
    """Where each of its files is."""
    size = handle.file.size
    try:
        with tarfile.open(fileobj=buffered(Spliced(handle, [(0, size)])), mode="r:") as archive:
            members = archive.getmembers()
    except tarfile.TarError as error:
        raise ValueError(f"it is cut short, compressed, or not a tar archive ({error})") from None
    if sparse := [member.name for member in members if member.issparse()]:
        raise ValueError(f"it holds {sparse[0]!r} as a sparse file; unpack it first, with tar")
    # tarfile takes a header that is missing or damaged for the end, which is a block of zeros.
    end = members[-1].offset_data + -(-members[-1].size // _BLOCK) * _BLOCK if members else 0
    if end + _BLOCK > size or handle.read(end, _BLOCK).any():
        raise ValueError(f"it is cut short or damaged, after {min(end, size):,} bytes")
    return {
        posixpath.normpath(member.name): (member.offset_data, member.offset_data + member.size)
        for member in members
        if member.isfile() and not posixpath.basename(member.name).startswith("._")  # from macOS
    }


def open_archive(file: File, largest_metadata: int, asked: DType | None) -> list[FlatArray]:
    """Its recordings, in the order of their names."""
    with opened(file) as handle:
        members, recordings = _members(handle), []
        unclaimed = {name for name in members if name.endswith(sigmf.DATA)}
        for name in sorted((n for n in members if n.endswith(sigmf.META)), key=natural_order):
            metadata = sigmf.read_metadata(handle, members[name], name, largest_metadata, asked)
            if metadata.data_path not in members:
                raise ValueError(f"its samples, {metadata.data_path!r}, are missing")
            unclaimed.discard(metadata.data_path)
            recordings.append(sigmf.samples_in(file, members[metadata.data_path], metadata))
        if unclaimed or not recordings:
            what = repr(min(unclaimed)) if unclaimed else "any recording"
            raise ValueError(f"it has no {sigmf.META} file for {what}")
    return recordings
