"""The readers' options as flags."""

import argparse
import json
from contextlib import suppress
from typing import Any

import daskops as do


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
    group.add_argument("--column", "-c", help="the list column; a dotted path reaches into structs")
    group.add_argument(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="another column to carry along; repeatable",
    )
    group.add_argument("--dtype", help="cast the values to this")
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
    return do.detect_format(path_of(arguments), storage_options=arguments.storage_options)


def read(arguments: argparse.Namespace, format: str, **changes: Any) -> "do.TensorList":
    names = "column", "keep", "dtype", "complex", "fill_value", "element_shape", "known_sizes"
    options = {
        name: value
        for name in names
        if (value := changes.get(name, getattr(arguments, name))) is not None
    }
    if format in ("npy", "zarr"):
        options.pop("column", None)  # there is only one
        if options:
            raise ValueError(
                f"--{next(iter(options)).replace('_', '-')} does not apply to {format} input"
            )
    reader = getattr(do, f"read_{format}")
    return reader(
        path_of(arguments),
        blocksize=arguments.blocksize,
        storage_options=arguments.storage_options,
        **options,
    )
