"""Describe a list, as text and as HTML."""

import html

from dask.utils import format_bytes

from daskops.ragged.rows import Rows
from daskops.ragged.streams import Counts


def _total(counts: Counts | None) -> str:
    return "unknown" if counts is None else f"{sum(counts):,}"


def _facts(rows: Rows) -> dict[str, str]:
    size = rows.item_counts and format_bytes(int(rows.budget(1).item) * sum(rows.item_counts))
    facts = {
        "name": repr(rows.name),
        "dtype": str(rows.dtype),
        "element_shape": str(rows.element_shape if rows.has_shape else None),
        "rows": _total(rows.row_counts),
        "values": _total(rows.item_counts),
        "size": size or "unknown",
        "blocks": f"{rows.block_count:,}",
    }
    return facts | ({"columns": repr(list(rows.columns))} if rows.columns else {})


def as_text(rows: Rows) -> str:
    return f"TensorList<{', '.join(f'{key}={value}' for key, value in _facts(rows).items())}>"


def as_html(rows: Rows) -> str:
    lines = "".join(
        f'<tr><th style="text-align: left">{key}</th><td>{html.escape(value)}</td></tr>'
        for key, value in _facts(rows).items()
    )
    return f"<table><caption>daskops.TensorList</caption>{lines}</table>"
