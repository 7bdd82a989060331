"""``daskops concat``: read columns, apply ops to the lists among them, and write them."""

import argparse
import os
import time
from typing import TYPE_CHECKING, TypeVar

from dask.utils import format_bytes

import daskops as do
from daskops.cli import plain_arrays, reader_flags, scheduler_flags

if TYPE_CHECKING:
    import dask.array as da

Values = TypeVar("Values", "do.TensorList", "da.Array")

_OPS = "imag", "complex_abs", "is_inf", "real", "conj", "angle", "is_nan", "is_finite"
_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".zarr": "zarr",
}
FLAGS = (
    reader_flags.FLAGS
    | {"overwrite=": "--overwrite"}
    | {"to_parquet": "--format parquet", "to_ipc": "--format ipc"}
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        "-o",
        required=True,
        metavar="DIR",
        help="the folder to write, or for one plain array an .npy file",
    )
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
    reader_flags.add_flags(parser)
    scheduler_flags.add_flags(parser)


def _applied(rows: Values, ops: list[str]) -> Values:
    for op in ops:
        rows = getattr(do, op)(rows)
    return rows


def _applied_in_table(arguments: argparse.Namespace, table: "do.Table") -> "do.Table":
    columns = {name: table[name] for name in reader_flags.nested_columns(arguments, table)}
    if not columns:
        raise ValueError("--apply is for lists, and no --column is one")
    for name, column in columns.items():
        if not isinstance(column, do.TensorList):
            raise TypeError(f"--apply is for lists of numbers; carry {name!r} along with --keep")
    return table.with_columns(
        **{n: _applied(column, arguments.apply) for n, column in columns.items()}
    )


def _result(arguments: argparse.Namespace, format: str) -> "do.TensorList | do.Table | da.Array":
    if format == reader_flags.ONE_ARRAY:
        return _applied(plain_arrays.read(arguments), arguments.apply)
    reader_flags.refuse_for_arrays(arguments, format)
    is_table = len(arguments.column) > 1 or (
        format in reader_flags.TABLE_FORMATS and not arguments.column
    )
    if is_table or (arguments.filter and format in reader_flags.ARRAY_FORMATS):
        table = reader_flags.read_table(arguments)
        return _applied_in_table(arguments, table) if arguments.apply else table
    column = arguments.column[0] if arguments.column else None
    return _applied(reader_flags.read_list(arguments, format, column), arguments.apply)


def run(arguments: argparse.Namespace) -> str:
    suffix = os.path.splitext(arguments.output.rstrip("/"))[1].lower()
    output_format = arguments.format or _FORMATS.get(suffix, "npy")
    write = getattr(do, f"to_{output_format}")
    format = reader_flags.detect(arguments)
    if format == reader_flags.ONE_ARRAY and output_format != "npy":
        raise ValueError(f"one plain array is written as an .npy file, not as {output_format}")
    with scheduler_flags.running(arguments) as status:
        start = time.perf_counter()
        result = _result(arguments, format)
        status.doing(f"writing {output_format}")
        written = write(
            result,
            arguments.output,
            overwrite=arguments.overwrite,
            storage_options=arguments.storage_options,
        )
        seconds = time.perf_counter() - start
    return (
        f"{written.rows:,} rows, {written.values:,} values, {written.nbytes:,} bytes "
        f"in {seconds:.2f} s ({format_bytes(int(written.nbytes / seconds))}/s)"
    )
