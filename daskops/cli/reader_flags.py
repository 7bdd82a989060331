"""The readers' options as flags."""

import argparse
import json
from contextlib import suppress
from typing import Any

import daskops as do
from daskops.cli import filter_flag

_LIST_OPTIONS = "dtype", "complex", "fill_value", "element_shape", "ragged_rank"
# The flag for each of the readers' arguments.
FLAGS = {
    f"{name}=": f"--{name.replace('_', '-')}"
    for name in (
        *_LIST_OPTIONS,
        "column",
        "keep",
        "missing_columns",
        "offset",
        "storage_options",
        "schema",
    )
} | {"filters=": "--filter"}
ARRAY_FORMATS = "npy", "zarr"
TABLE_FORMATS = "jsonl", "delta"  # which have no reader of one list
ONE_ARRAY = "array"
_ROW_OPTIONS = "complex", "fill_value", "element_shape", "ragged_rank", "keep", "known_sizes"


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _number(text: str) -> Any:
    for kind in (int, float, complex):
        with suppress(ValueError):
            return kind(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")


def _shape(text: str) -> tuple[int | None, ...]:
    sizes = [size.strip().lower() for size in text.strip("()[],").split(",")]
    try:
        return tuple(None if size in ("", "none", "?") else int(size) for size in sizes)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as None,3") from None


def _options(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(options := json.loads(text), dict):
            return options
    raise argparse.ArgumentTypeError("it must be a JSON object")  # not shown: it may hold secrets


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="+", metavar="PATH", help="files, folders, globs or fsspec URLs"
    )
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--column",
        "-c",
        action="append",
        default=[],
        help="a column; a dotted path reaches into structs; repeatable",
    )
    group.add_argument(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="another column to carry along; repeatable",
    )
    group.add_argument(
        "--filter",
        action="append",
        default=[],
        type=filter_flag.parse,
        metavar="CONDITION",
        help='only the rows where it holds, such as "run >= 7"; repeatable',
    )
    group.add_argument(
        "--missing-columns",
        choices=["error", "null"],
        default="error",
        help="null fills a column with nulls in the files that lack it",
    )
    group.add_argument(
        "--schema",
        type=_options,
        metavar="JSON",
        help='for JSON Lines, the fields to read, such as {"id": "int64", "x": ["float32"]}',
    )
    group.add_argument("--dtype", help="cast the values to this; or what a raw file's values are")
    group.add_argument(
        "--offset", type=count, metavar="BYTES", help="skip this much at the start of a raw file"
    )
    group.add_argument(
        "--complex",
        action=argparse.BooleanOptionalAction,
        help="read pairs or interleaved values as complex",
    )
    group.add_argument(
        "--fill-value", type=_number, metavar="NUMBER", help="stands for a null value inside a row"
    )
    group.add_argument(
        "--element-shape", type=_shape, metavar="SHAPE", help="a row's shape, such as None,3"
    )
    group.add_argument(
        "--ragged-rank", type=int, metavar="N", help="how many levels of lists may vary in length"
    )
    group.add_argument(
        "--blocksize",
        default="auto",
        metavar="SIZE",
        help="the decoded size of a block, such as 32MiB",
    )
    group.add_argument(
        "--known-sizes",
        action=argparse.BooleanOptionalAction,
        help="count values before reading (the default)",
    )
    group.add_argument(
        "--storage-options", type=_options, metavar="JSON", help="passed to fsspec, for URLs"
    )


def path_of(arguments: argparse.Namespace) -> Any:
    return arguments.path[0] if len(arguments.path) == 1 else arguments.path


def detect(arguments: argparse.Namespace) -> str:
    may_be_raw = arguments.dtype is not None or arguments.offset is not None
    options = arguments.storage_options
    format = do.detect_format(path_of(arguments), raw=may_be_raw, storage_options=options)
    if format != ONE_ARRAY and arguments.offset is not None:
        raise ValueError(f"--offset does not apply to {format} input")
    if format != "jsonl" and arguments.schema is not None:
        raise ValueError(f"--schema does not apply to {format} input")
    return format


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def list_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that say how to read a list's values."""
    return _given(arguments, *_LIST_OPTIONS)


def _scan_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = _given(
        arguments, "missing_columns", "blocksize", "known_sizes", "storage_options", "schema"
    )
    return options | {"filters": filter_flag.all_of(arguments.filter)}


def array_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options for one plain array. Those for rows and columns are refused."""
    refused = [*_given(arguments, *_ROW_OPTIONS)]
    refused += [name for name in ("column", "filter") if getattr(arguments, name)]
    if refused:
        raise ValueError(f"--{refused[0].replace('_', '-')} does not apply to one plain array")
    return _given(arguments, "dtype", "offset", "blocksize", "storage_options")


def refuse_for_arrays(arguments: argparse.Namespace, format: str) -> None:
    """npy and Zarr outputs are read as they were written."""
    options = _given(arguments, "keep", *_LIST_OPTIONS, "known_sizes")
    if format in ARRAY_FORMATS and options:
        flag = next(iter(options)).replace("_", "-")
        raise ValueError(f"--{flag} does not apply to {format} input")


def _list_in_table(
    arguments: argparse.Namespace, column: str, options: dict[str, Any]
) -> "do.TensorList":
    kept = arguments.keep or []
    names = list(dict.fromkeys([column, *kept]))
    table = do.read_table(
        path_of(arguments),
        names,
        column_options={column: {"ragged_rank": 1} | options},
        **_scan_options(arguments),
    )
    if not isinstance(rows := table[column], do.TensorList):
        raise TypeError(f"the column {column!r} is not a list of numbers")
    return rows.with_columns(**{name: table[name] for name in kept})


def read_list(
    arguments: argparse.Namespace, format: str, column: str | None, **changes: Any
) -> "do.TensorList":
    path = path_of(arguments)
    if format in TABLE_FORMATS:
        assert column is not None
        return _list_in_table(arguments, column, list_options(arguments) | changes)
    reader = getattr(do, f"read_{format}")
    if format in ARRAY_FORMATS:  # which hold only one list
        return reader(path, **_given(arguments, "blocksize", "storage_options"))
    options = _given(arguments, "keep") | list_options(arguments) | changes
    return reader(path, column, **options, **_scan_options(arguments))


def is_nested(arrow_type: Any) -> bool:
    """Whether it is a list or a record, as against a scalar or text."""
    return bool(getattr(arrow_type, "storage_type", arrow_type).num_fields)


def open_table(arguments: argparse.Namespace, **changes: Any) -> "do.Table":
    """The columns that are named or kept, or else all of them, as they are stored."""
    names = [*arguments.column, *(arguments.keep or ())] if arguments.column else None
    return do.read_table(path_of(arguments), names, **_scan_options(arguments) | changes)


def nested_columns(arguments: argparse.Namespace, table: "do.Table") -> list[str]:
    """The columns that options and ops are for: not scalars, text or kept ones."""
    names = dict.fromkeys(arguments.column or table.columns)
    return [field.name for field in table[list(names)].schema if is_nested(field.type)]


def read_table(arguments: argparse.Namespace) -> "do.Table":
    if not (options := list_options(arguments)):
        return open_table(arguments)
    names = nested_columns(arguments, open_table(arguments, known_sizes=False))
    if not names:
        flag = next(iter(options)).replace("_", "-")
        raise ValueError(f"--{flag} is for lists, and no --column is one")
    return open_table(arguments, column_options=dict.fromkeys(names, options))
