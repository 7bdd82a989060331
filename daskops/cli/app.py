"""Parse the command line, run a subcommand, and turn any failure into one line."""

import argparse
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

import daskops as do
from daskops.cli import concat, inspect
from daskops.cli.terminal import message_of, one_line

_COMMANDS = {
    "concat": (
        concat,
        "write a list column as one tensor and its lengths, or as Parquet, IPC or Zarr",
    ),
    "inspect": (inspect, "list the usable columns, or describe one"),
}
# The library's messages name its arguments; these are the flags for them.
_FLAGS = {
    "overwrite=True": "--overwrite",
    "complex=True": "--complex",
    "use to_parquet": "use --format parquet",
    "pass column=": "pass --column",
    "pass dtype=": "pass --dtype",
    "pass element_shape=": "pass --element-shape",
    "pass fill_value=": "pass a fill_value with --fill-value",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {one_line(message)} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="daskops", description=do.__doc__)
    parser.add_argument("--version", action="version", version=f"daskops {do.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        module.add_flags(commands.add_parser(name, help=summary, description=summary))
    return parser


def _say(text: str) -> None:
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    print(f"daskops: {text}", file=sys.stderr)


def _show_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
    if not issubclass(category, DeprecationWarning):  # those are for programmers
        _say(f"warning: {one_line(message)}")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for i in reversed(range(len(words) - 1)):
        if words[i] in ("--element-shape", "--fill-value"):  # argparse takes -1,2 for a flag
            words[i : i + 2] = [f"{words[i]}={words[i + 1]}"]
    arguments = _parser().parse_args(words)
    if argv is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl-C
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _COMMANDS[arguments.command][0].run(arguments)
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except Exception as error:
        _say(message_of(error))
        return 1
    return 0
