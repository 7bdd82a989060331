"""Parse the command line, run a subcommand, and turn any failure into one line."""

import argparse
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import daskops as do
from daskops.cli import concat, head, inspect, status_line
from daskops.cli.terminal import reason_of, without_secrets, write
from daskops.utils import printable

_COMMANDS = {
    "concat": (concat, "write columns as one tensor and its lengths, or as Parquet, IPC or Zarr"),
    "head": (head, "show the first rows"),
    "inspect": (inspect, "list the columns, show the first rows, or describe one column"),
}
# Quoted names, and paths, are the user's own text. What is left may be one of Python's names.
_TERMS = re.compile(r"(?<!\w)'[^']*'|\S*/\S*|\b([a-z_]+=|to_[a-z]+\b)")


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{self.prog}: {message} (see --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="daskops", description=do.__doc__)
    parser.add_argument("--version", action="version", version=f"daskops {do.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        module.add_flags(commands.add_parser(name, help=summary, description=summary))
    return parser


def _with_values_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take -1,2 for a flag, and a path after --head for its number."""
    words = list(arguments)
    for i in reversed(range(len(words))):
        following = "".join(words[i + 1 : i + 2])
        if words[i] in ("--element-shape", "--fill-value") and following:
            words[i : i + 2] = [f"{words[i]}={following}"]
        elif words[i] == "--head" and not following.removeprefix("-").isdecimal():
            words[i] = f"--head={head.ROWS}"
    return words


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    try:
        arguments, unknown = parser.parse_known_args(_with_values_attached(words))
        if unknown:  # a mistyped flag's value is not shown: it may be a secret
            flags = [word.partition("=")[0] for word in unknown if word.startswith("-")]
            parser.error(f"unrecognized arguments: {' '.join(flags or unknown)}")
    except _UsageError as error:
        write(printable(without_secrets(str(error), words)) + "\n", sys.stderr)
        raise SystemExit(2) from None
    finally:
        write("")  # --help may have met a closed pipe
    arguments.words = words
    return arguments


def _note_on_flags(message: str, flags: dict[str, str]) -> str:
    """Says which flags stand for the Python names in a message. The message is left as it is."""
    terms = dict.fromkeys(term for term in _TERMS.findall(message) if term in flags)
    notes = ", ".join(f"{term} is {flags[term]}" for term in terms)
    return f" (here, {notes})" if notes else ""


def _say(arguments: argparse.Namespace, message: str) -> None:
    message = without_secrets(message, arguments.words)
    note = _note_on_flags(message, _COMMANDS[arguments.command][0].FLAGS)
    status_line.StatusLine().erase()  # a warning may come while a bar is drawn
    write(f"daskops: {printable(message)}{note}\n", sys.stderr)


def _show_warning(
    arguments: argparse.Namespace, message: object, category: type[Warning], *_: object
) -> None:
    if not issubclass(category, DeprecationWarning):  # those are for programmers
        _say(arguments, f"warning: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    if argv is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl-C
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, arguments)
            report = _COMMANDS[arguments.command][0].run(arguments)
        write(f"{report}\n")
    except KeyboardInterrupt:
        _say(arguments, "interrupted")
        return 130
    except Exception as error:
        _say(arguments, reason_of(error))
        return 1
    return 0
