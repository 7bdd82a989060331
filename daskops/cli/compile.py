"""``daskops compile``: compile the loops ahead of time."""

import argparse
import time

import daskops as do

FLAGS: dict[str, str] = {}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dtype", action="append", help="a dtype to compile for, more than once; by default all"
    )


def run(arguments: argparse.Namespace) -> str:
    start = time.monotonic()
    do.compile_kernels(arguments.dtype)
    return f"compiled in {time.monotonic() - start:.0f} s"
