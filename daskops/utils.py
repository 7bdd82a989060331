"""Small helpers that know nothing of daskops: text for terminals, and cleaning up."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import starmap

GAP = "  "  # between the columns of a table


def to_the_end(action: Callable[[], None]) -> None:
    """Finish an action that can be begun again, and only then raise KeyboardInterrupt."""
    interrupt = None
    while True:
        try:
            action()
            break
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt


def printable(text: str) -> str:
    """Text that cannot break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def width_of(text: str) -> int:
    """The columns of a terminal that printable text takes: two for 字, and none for an accent."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def aligned(lines: Iterable[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Lines of cells as a table. The columns whose numbers are in `right` are set to the right."""
    cells = [list(map(printable, line)) for line in lines]
    widths = [max(map(width_of, column)) for column in zip(*cells)]

    def padded(number: int, text: str) -> str:
        spaces = " " * (widths[number] - width_of(text))
        return spaces + text if number in right else text + spaces

    return [GAP.join(starmap(padded, enumerate(line))).rstrip() for line in cells]
