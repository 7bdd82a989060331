"""The spectrogram and the bursts of a 2 GB capture."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.array.lib.stride_tricks import sliding_window_view

import daskops as do
from benchmarks.arrays import VALUES, capture
from benchmarks.harness import fresh, made, peak_running, print_table, race, ratio, times

_SIZE, _STEP = 1024, 512
_PERIOD, _BURST = 100_003, 5000


def _bursty_capture() -> str:
    """Noise, with a burst in a twentieth of the time."""

    def make(folder: Path) -> None:
        noise = do.read_array(capture())
        is_on = da.arange(VALUES, chunks=noise.chunks) % _PERIOD < _BURST
        do.to_npy(noise + is_on.astype(np.float32) * 12, folder / "capture.npy")

    return str(made("bursty-capture", make) / "capture.npy")


def spectrum(paths: list[str], by_dask: bool = False) -> Any:
    """The mean of a spectrogram."""
    signal = do.read_array(paths)
    frames = (
        sliding_window_view(signal, _SIZE)[::_STEP] if by_dask else do.frame(signal, _SIZE, _STEP)
    )
    window = np.hanning(_SIZE).astype(np.float32)
    return abs(np.fft.fft(frames * window)).mean(axis=0, dtype=float).compute()


def write_bursts(paths: list[str], out: str) -> None:
    signal = do.read_array(paths)
    bursts = do.segments(signal, do.complex_abs(signal) > 6, min_length=100, max_gap=10)
    written = do.to_parquet(bursts, fresh(Path(out)))
    assert written.rows == len(paths) * -(-VALUES // _PERIOD)


def signals() -> None:
    path = _bursty_capture()

    def peaks(job: str, *arguments: str) -> Iterator[int]:
        for copies in 1, 10:
            call = f"signals.{job}(*{([path] * copies, *arguments)!r})"
            yield round(peak_running(f"from benchmarks import signals; {call}"))

    def rows(out: str) -> Iterator[list[object]]:
        sides = {"ours": partial(spectrum, [path]), "Dask": partial(spectrum, [path], True)}
        ours, dasks = race(sides, 3, 1e-4).values()
        yield [
            "spectrogram",
            f"{times(dasks / ours)} as fast as Dask's windows",
            *peaks("spectrum"),
        ]
        slower = ratio(
            partial(write_bursts, [path], out),
            lambda: do.complex_abs(do.read_array(path)).max().compute(),
        )
        yield ["bursts", f"{times(slower)} the time of a maximum", *peaks("write_bursts", out)]

    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        header = "job", "speed", "peak MB", "at ten times"
        print_table("A 2 GB capture", header, rows(f"{folder}/bursts"))
