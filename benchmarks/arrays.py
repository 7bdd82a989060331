"""`complex_abs` of one large .npy file, against Dask on a memmap."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np

import daskops as do
from benchmarks.harness import THREADS, made, peak_running, print_table, race, times
from benchmarks.places import local_cluster

VALUES = 250_000_000
_VALUES_MADE_AT_ONCE = 5_000_000


def capture() -> str:
    def make(folder: Path) -> None:
        parts = da.random.default_rng(0).standard_normal(
            2 * VALUES, chunks=2 * _VALUES_MADE_AT_ONCE, dtype=np.float32
        )
        do.to_npy(parts.view(np.complex64), folder / "capture.npy")

    return str(made("capture", make) / "capture.npy")


def _ours(paths: list[str], scheduler: Any = "threads") -> float:
    with dask.config.set(scheduler=scheduler, num_workers=THREADS):
        return float(do.complex_abs(do.read_array(paths)).max().compute())


class _Uncopied:
    """``da.from_array`` would copy the whole of a memmap. This shows it only the slices."""

    def __init__(self, mapped: Any) -> None:
        self._mapped = mapped
        self.shape, self.dtype, self.ndim = mapped.shape, mapped.dtype, mapped.ndim

    def __getitem__(self, key: Any) -> Any:
        return self._mapped[key]


def _on_memmap(path: str, copies: bool) -> float:
    mapped = np.load(path, mmap_mode="r")
    array = da.from_array(mapped) if copies else da.from_array(_Uncopied(mapped), name=False)
    magnitudes = np.abs(array)
    return float(magnitudes.max().compute(scheduler="threads", num_workers=THREADS))


def arrays() -> None:
    path = capture()

    def peak(copies: int, step: str) -> str:
        code = f"magnitudes = do.complex_abs(do.read_array([{path!r}] * {copies})); {step}"
        return f"{peak_running(code):.0f} MB"

    def rows() -> Iterator[list[str]]:
        ours = partial(_ours, [path])
        memmap, uncopied = partial(_on_memmap, path, True), partial(_on_memmap, path, False)
        took = race({"ours": ours, "memmap": memmap, "uncopied": uncopied}, 5)
        yield ["seconds for the largest magnitude", f"{took['ours']:.2f}"]
        yield ["as fast as `np.abs` of a memmap in Dask", times(took["memmap"] / took["ours"])]
        yield [
            "the same, if Dask neither copies nor hashes it",
            times(took["uncopied"] / took["ours"]),
        ]
        yield ["peak memory", peak(1, "magnitudes.max().compute()")]
        yield ["peak memory at ten times the size", peak(10, "magnitudes.max().compute()")]
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            write = f"do.to_npy(magnitudes, {f'{folder}/out.npy'!r})"
            yield ["peak memory when all are written to a file", peak(1, write)]
        with local_cluster(THREADS, 1) as client:
            took = race({"threads": ours, "cluster": partial(_ours, [path], client)}, 5)
        yield ["time on a cluster, against threads", times(took["cluster"] / took["threads"])]

    print_table("`complex_abs` of a 2 GB .npy file, on two threads", ["figure", "value"], rows())
