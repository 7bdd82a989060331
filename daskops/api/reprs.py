"""Describe a list or a table, as text and as HTML, with its first values if they are in memory.

Nothing is computed, read or fetched for it.
"""

import html
from collections.abc import Mapping
from itertools import islice

from dask.utils import format_bytes

from daskops.api.cell_text import Cell, cells_of, listed
from daskops.columns.types import ColumnType, ListType, NumpyType, StructType, holds_numbers
from daskops.kernels.block_cuts import Counts
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.number_lists import numbers_at_hand
from daskops.utils import aligned, printable

_MOST_COLUMNS_IN_TEXT, _MOST_COLUMNS_IN_HTML = 20, 100
_LONGEST_TYPE = 80
_ROWS = 5
_WIDTH_FOR_A_ROW, _WIDTH_FOR_A_COLUMN = 76, 48


def _total(counts: Counts | None) -> str:
    return "unknown" if counts is None else f"{sum(counts):,}"


def _described(column_type: ColumnType) -> str:
    if column_type.stored is not None:
        return str(column_type.stored.type)
    if isinstance(column_type, NumpyType):
        return f"{column_type.dtype}{list(column_type.inner) or ''}"
    if isinstance(column_type, ListType) and holds_numbers(column_type):
        return f"{column_type.dtype}{list(column_type.element_shape)}".replace("None", "var")
    if isinstance(column_type, ListType):
        return f"list<{_described(column_type.item)}>"
    assert isinstance(column_type, StructType)
    return (
        "{"
        + ", ".join(f"{n}: {_described(member)}" for n, member in column_type.fields.items())
        + "}"
    )


def describe(column: LazyColumn) -> str:
    """A column's type, in a few words."""
    try:
        text = _described(column.type)
    except (TypeError, ValueError):
        text = "differs between files"
    return text if len(text) <= _LONGEST_TYPE else f"{text[: _LONGEST_TYPE - 3]}..."


def _types(columns: Mapping[str, LazyColumn], most: int) -> list[tuple[str, str]]:
    shown = [
        (printable(n), printable(describe(column))) for n, column in islice(columns.items(), most)
    ]
    return shown + ([("...", f"{len(columns) - most:,} more")] if len(columns) > most else [])


def _value_counts(numbers: LazyColumn, sizes: Counts | None) -> Counts | None:
    list_type = numbers.list_type
    if list_type.length is not None and list_type.ragged_rank == 1 and sizes is not None:
        return tuple(rows * list_type.length for rows in sizes)
    counts = numbers.counts_at_hand()
    return None if counts is None else counts[-1]


def _list_facts(rows: Frame) -> dict[str, str]:
    sizes = rows.partitioning.sizes
    if (numbers := numbers_at_hand(rows.lists)) is None:
        facts = {"type": printable(describe(rows.lists)), "rows": _total(sizes)}
    else:
        list_type, counts = numbers.list_type, _value_counts(numbers, sizes)
        facts = {
            "dtype": printable(str(list_type.dtype)),
            "element_shape": str(list_type.element_shape if list_type.leaf.has_shape else None),
            "rows": _total(sizes),
            "values": _total(counts),
            "size": format_bytes(list_type.leaf.value_bytes * sum(counts)) if counts else "unknown",
        }
    return {"name": repr(rows.name), **facts, "blocks": f"{rows.partitioning.count:,}"}


def _table_facts(rows: Frame) -> dict[str, str]:
    return {
        "rows": _total(rows.partitioning.sizes),
        "columns": f"{len(rows.kept):,}",
        "blocks": f"{rows.partitioning.count:,}",
    }


def _listed(facts: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in facts.items())


def _first_cells(column: LazyColumn) -> list[Cell]:
    """Empty unless the rows are in memory. One more than is shown tells that there are others."""
    try:
        rows = column.held_rows(_ROWS + 1)
        return [] if rows is None else cells_of([rows])
    except (TypeError, ValueError, NotImplementedError):  # computing it will say what is wrong
        return []


def _list_cells(rows: Frame) -> list[Cell]:
    return _first_cells(numbers_at_hand(rows.lists) or rows.lists)


def _one_a_line(cells: list[Cell], max_width: int) -> list[str]:
    return [cell(max_width) for cell in cells[:_ROWS]] + ["..."] * len(cells[_ROWS:])


def as_text(rows: Frame) -> str:
    if rows.is_list:
        kept = {"columns": repr(list(rows.kept))} if rows.kept else {}
        title = f"TensorList<{_listed(_list_facts(rows) | kept)}>"
        lines = _one_a_line(_list_cells(rows), _WIDTH_FOR_A_ROW)
    else:
        title = f"Table<{_listed(_table_facts(rows))}>"
        shown = map(_first_cells, islice(rows.kept.values(), _MOST_COLUMNS_IN_TEXT))
        values = [listed(iter(cells[:_ROWS]), len(cells), _WIDTH_FOR_A_COLUMN) for cells in shown]
        types = _types(rows.kept, _MOST_COLUMNS_IN_TEXT)
        lines = aligned((*pair, text) for pair, text in zip(types, [*values, ""]))
    return "\n".join([title, *(f"  {line}" for line in lines)])


def _html_rows(pairs: list[tuple[str, str]], first_tag: str) -> str:
    style = 'style="text-align: left"'
    return "".join(
        f"<tr><{first_tag} {style}>{html.escape(key)}</{first_tag}>"
        f"<td {style}>{html.escape(value)}</td></tr>"
        for key, value in pairs
    )


def _html_values(rows: Frame) -> str:
    """A table of the first rows of the columns that are in memory, if any is."""
    lists = [(rows.name, _list_cells(rows))] if rows.is_list else []
    others = islice(rows.kept.items(), _MOST_COLUMNS_IN_HTML)
    named = [*lists, *((name, _first_cells(column)) for name, column in others)]
    max_width = _WIDTH_FOR_A_ROW if len(named) == 1 else _WIDTH_FOR_A_COLUMN
    grid = [[printable(name), *_one_a_line(cells, max_width)] for name, cells in named if cells]
    lines = []
    for index, texts in enumerate(zip(*grid)):
        tag = "td" if index else "th"
        style = 'style="text-align: left; white-space: pre"'
        lines.append("".join(f"<{tag} {style}>{html.escape(text)}</{tag}>" for text in texts))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    # Notebooks would typeset whatever stands between two dollar signs.
    return body and f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def as_html(rows: Frame) -> str:
    if rows.is_list:
        title = "TensorList"
        facts = _list_facts(rows)
        heading = "kept column"
    else:
        title = "Table"
        facts = _table_facts(rows)
        heading = "column"
    body = _html_rows(list(facts.items()), "th")
    if rows.kept:
        style = 'style="text-align: left; padding-top: 1em"'
        body += f"<tr><th {style}>{heading}</th><th {style}>type</th></tr>"
        body += _html_rows(_types(rows.kept, _MOST_COLUMNS_IN_HTML), "td")
    return f"<table><caption>daskops.{title}</caption>{body}</table>{_html_values(rows)}"
