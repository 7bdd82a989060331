"""Zarr arrays: ranges of their entries, and their files as bytes.

Files are encoded in memory. Zarr's own stores would make a folder again after a failed write.
"""

from collections.abc import Mapping
from typing import Any

from daskops.kernels.arrays import DType, NDArray, Shape
from daskops.storage.remote import Remote
from daskops.storage.store import File, Store

METADATA = "zarr.json"


def _zarr() -> Any:
    try:
        import zarr
    except ImportError:
        raise ModuleNotFoundError(
            "Zarr needs the package zarr: install daskops with its zarr extra", name="zarr"
        ) from None
    return zarr


def encode(
    options: Mapping[str, Any], first: int = 0, entries: NDArray | None = None
) -> dict[str, bytes]:
    """The chunks that hold some entries; without any, the array's and its group's metadata."""
    zarr, files = _zarr(), dict[str, Any]()
    # Empty chunks are written too, so that a missing chunk is never normal.
    config = {"write_empty_chunks": True}
    store = zarr.storage.MemoryStore(files)
    array = zarr.create_array(store, zarr_format=3, config=config, **options)
    if entries is not None:
        array[first : first + len(entries)] = entries
    wanted = [name for name in files if name.endswith(METADATA) == (entries is None)]
    return {name: files[name].to_bytes() for name in wanted}


class ZarrArray:
    def __init__(self, store: Store, path: str, files: Mapping[str, File]) -> None:
        """`files` are the array's own, by their path within it."""
        storage = _zarr().storage
        with store.explaining(path):
            if isinstance(store, Remote):
                source = storage.FsspecStore.from_mapper(store.fs.get_mapper(path), read_only=True)
            else:
                source = storage.LocalStore(path, read_only=True)
            self._array = _zarr().open_array(source, mode="r")
        self._store, self._path, self._metadata = store, path, files[METADATA]
        self.dtype: DType = self._array.dtype
        self.shape: Shape = self._array.shape
        if self.dtype.kind not in "biufc" or not self.shape:
            raise ValueError("its arrays must hold numbers or bools, with at least one axis")
        self._entries_a_file = (self._array.shards or self._array.chunks)[0]
        self._files: dict[int, list[File]] = {}
        for name, file in files.items():
            indices = name.removeprefix("c").strip("./").replace(".", "/").split("/")
            if indices[0].isdecimal():
                self._files.setdefault(int(indices[0]), []).append(file)
        self.token = " ".join(file.token for file in files.values())

    def read(self, first: int, count: int) -> NDArray:
        step = self._entries_a_file
        indices = range(first // step, -(-(first + count) // step))
        try:
            with self._store.explaining(self._path):
                return self._array[first : first + count]
        finally:  # Zarr reads a chunk that has gone as zeros
            for file in self._metadata, *(own for i in indices for own in self._files.get(i, ())):
                file.require_unchanged()
