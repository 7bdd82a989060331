"""``daskops concat``: read a list column, apply ops, and write it."""

import argparse
import os
import time

from dask.utils import format_bytes

import daskops as do
from daskops.cli import reading, scheduling

_OPS = "imag", "complex_abs", "is_inf", "real", "conj", "angle", "is_nan", "is_finite"
_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".zarr": "zarr",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", "-o", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument(
        "--format",
        choices=["npy", "parquet", "ipc", "zarr"],
        help="by default from DIR's suffix, or else npy",
    )
    parser.add_argument(
        "--apply",
        action="append",
        default=[],
        choices=_OPS,
        metavar="OP",
        help=f"{', '.join(_OPS)}; repeatable",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")
    reading.add_flags(parser)
    scheduling.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    suffix = os.path.splitext(arguments.output.rstrip("/"))[1].lower()
    write = getattr(do, f"to_{arguments.format or _FORMATS.get(suffix, 'npy')}")
    format = reading.detect(arguments)
    with scheduling.running(arguments):
        start = time.perf_counter()
        rows = reading.read(arguments, format)
        for op in arguments.apply:
            rows = getattr(do, op)(rows)
        written = write(
            rows,
            arguments.output,
            overwrite=arguments.overwrite,
            storage_options=arguments.storage_options,
        )
        seconds = time.perf_counter() - start
    print(
        f"{written.rows:,} rows, {written.values:,} values, {written.nbytes:,} bytes "
        f"in {seconds:.2f} s ({format_bytes(int(written.nbytes / seconds))}/s)"
    )
