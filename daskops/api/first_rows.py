"""Lay the first rows out as lines of text, for `show` and for the command."""

import shutil
from collections.abc import Sequence

from daskops.api.cell_text import Cell, cells_of
from daskops.plan import row_export
from daskops.plan.frame import Frame
from daskops.utils import GAP, aligned, printable, width_of

# A grid is a list of columns of text. Each starts with its title, and the first has the labels.
Grid = list[list[str]]
Named = Sequence[tuple[str, list[Cell]]]

_WIDTH_WITHOUT_TERMINAL = 100
# Cells are given the most of these that lets the lines fit.
_WIDTHS = 80, 60, 44, 32, 24
_WIDTH_IF_VERTICAL = 32


def _widest(texts: Sequence[str]) -> int:
    return max(map(width_of, texts))


def _total_width(grid: Grid) -> int:
    return sum(map(_widest, grid)) + len(GAP) * (len(grid) - 1)


def _wrapped(grid: Grid, width: int) -> str:
    """Columns that do not fit go on below, with the labels again."""
    labels, *columns = grid
    parts = [[labels]]
    for column in columns:
        if len(parts[-1]) > 1 and _total_width([*parts[-1], column]) > width:
            parts.append([labels])
        parts[-1].append(column)
    return "\n\n".join("\n".join(aligned(zip(*part))) for part in parts)


def _line_a_row(columns: Named, count: int, max_width: int) -> Grid:
    digits = max(len("row"), len(str(count - 1)))
    labels = [f"{label:>{digits}}" for label in ["row", *map(str, range(count))]]
    return [labels, *([name, *(cell(max_width) for cell in cells)] for name, cells in columns)]


def _line_a_column(columns: Named, count: int) -> Grid:
    rows = (
        [f"row {row}", *(cells[row](_WIDTH_IF_VERTICAL) for _, cells in columns)]
        for row in range(count)
    )
    return [["column", *(name for name, _ in columns)], *rows]


def _laid_out(columns: Named, width: int, vertical: bool | None) -> Grid:
    count = len(columns[0][1])
    if vertical:
        return _line_a_column(columns, count)
    for max_width in _WIDTHS:
        if _total_width(grid := _line_a_row(columns, count, max_width)) <= width:
            return grid
    return _line_a_column(columns, count) if vertical is None and len(columns) > count else grid


def as_lines(columns: Named, vertical: bool | None) -> str:
    titled = [(printable(name) or "''", cells) for name, cells in columns]
    width = shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns
    return _wrapped(_laid_out(titled, width, vertical), width)


def first_rows_as_text(rows: Frame, count: int, vertical: bool | None) -> str:
    lists = [(rows.name, rows.numbers)] if rows.is_list else []
    named = [*lists, *rows.kept.items()]
    first_blocks = row_export.first_blocks(
        [column for _, column in named], rows.partitioning, count
    )
    return as_lines(
        [(name, cells_of(blocks)) for (name, _), blocks in zip(named, first_blocks)], vertical
    )
