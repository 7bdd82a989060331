"""Write to a terminal or a pipe: users' text stays text, and credentials stay out."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO


def without_secrets(text: str, words: Iterable[str]) -> str:
    """The text with no password or query of any URL, such as those in the command's `words`."""
    for word in words:
        address, _, query = word.partition("?")
        # In free text, a query that has a space or a quote would seem to end there.
        if "://" in address and ("=" in query or (query and "http" in address)):
            text = text.replace(f"?{query}", "").replace(repr(f"?{query}")[1:-1], "")
    if "://" not in text:
        return text
    from daskops.public import without_credentials  # which imports dask.array

    return without_credentials(text)


def reason_of(error: BaseException) -> str:
    reason = error.strerror if isinstance(error, OSError) and not error.filename else None
    return reason or str(error) or type(error).__name__


def write(text: str, stream: TextIO | None = None) -> None:
    """Write and flush, to stdout by default. A reader that has seen enough is no failure."""
    stream = stream or sys.stdout
    if stream is None:  # it was closed before the process began
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, stream.fileno())
        os.close(nowhere)
