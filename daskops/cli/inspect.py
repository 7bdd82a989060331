"""``daskops inspect``: list the columns at a path, show the first rows, or describe one column."""

import argparse
import json
from typing import Any

from daskops.cli import head, plain_arrays, reader_flags, scheduler_flags
from daskops.cli.column_summaries import Entry, Inventory
from daskops.utils import aligned, printable

FLAGS = reader_flags.FLAGS
_BAR_WIDTH = 40
_LONGEST_TYPE = 32


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--head",
        nargs="?",
        const=head.ROWS,
        type=reader_flags.count,
        metavar="N",
        help=f"show the first N rows, by default {head.ROWS}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    reader_flags.add_flags(parser)
    scheduler_flags.add_flags(parser)


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_TYPE else f"{text[: _LONGEST_TYPE - 3]}..."


def _cells(column: Entry) -> list[str]:
    counts = [f"{column[key]:,}" if key in column else "" for key in ("rows", "values")]
    dtype = _shortened(column.get("dtype") or column.get("type", "?"))
    return [column["name"] or "''", dtype, str(column.get("element_shape", "")), *counts]


def _details(column: dict[str, Any]) -> list[str]:
    counts = {
        "null rows": "null_rows",
        "null values": "null_values",
        "infinities": "infinities",
        "NaN": "nans",
    }
    lines = ["", ", ".join(f"{title}: {column[key]:,}" for title, key in counts.items())]
    if bins := column["length_histogram"]:
        names = {"0": "min", "100": "max"}
        lines += [
            "lengths: "
            + ", ".join(
                f"{names.get(p, f'p{p}')} {n:,}" for p, n in column["length_percentiles"].items()
            ),
            "",
        ]
        labels = [
            f"{b['from']:,}" if b["from"] == b["to"] else f"{b['from']:,}-{b['to']:,}" for b in bins
        ]
        tallest = max(b["rows"] for b in bins)
        for label, b in zip(labels, bins):
            bar = "#" * -(-b["rows"] * _BAR_WIDTH // tallest)
            lines.append(f"{label:>{max(map(len, labels))}} | {bar:<{_BAR_WIDTH}} {b['rows']:,}")
    return lines


def _as_text(columns: list[Entry]) -> list[str]:
    titles = ["column", "dtype", "element shape", "rows", "values"]
    lines = aligned([titles, *map(_cells, columns)], right=(3, 4)) if columns else ["no columns"]
    for column in columns:
        if "reason" in column:
            lines.append(printable(f"not usable: {column['name']}: {column['reason']}"))
        elif "null_rows" in column:
            lines += _details(column)
    return lines


def _as_json(format: str, columns: list[Entry]) -> dict[str, Any]:
    return {
        "format": format,
        "columns": [column for column in columns if "values" in column],
        "unusable": [
            {key: column[key] for key in ("name", "reason")}
            for column in columns
            if "reason" in column
        ],
        "other_columns": [column for column in columns if not column.keys() & {"values", "reason"}],
    }


def _of_array(arguments: argparse.Namespace) -> str:
    array = plain_arrays.read(arguments)
    if arguments.json:
        report = _as_json(reader_flags.ONE_ARRAY, []) | {"array": plain_arrays.describe(array)}
        if arguments.head is not None:
            report["head"] = head.plain(plain_arrays.first_rows(array, arguments.head))
        return json.dumps(report, indent=2)
    lines = plain_arrays.as_text(array)
    if arguments.head is not None:
        table = plain_arrays.first_rows_as_table(array, arguments.head)
        lines += ["", *head.as_text(table, arguments.head, vertical=False)]
    return "\n".join(lines)


def run(arguments: argparse.Namespace) -> str:
    with scheduler_flags.running(arguments) as status:
        format = reader_flags.detect(arguments)
        if format == reader_flags.ONE_ARRAY:
            return _of_array(arguments)
        survey = Inventory(arguments, format)
        status.doing("measuring the columns")
        columns = survey.columns()
        if arguments.head is not None:
            status.doing(head.READING)
        if arguments.json:
            report = _as_json(survey.format, columns)
            if arguments.head is not None:
                report["head"] = head.as_json(survey.table.head(arguments.head))
            return json.dumps(report, indent=2)
        lines = _as_text(columns)
        if arguments.head is not None:
            lines += ["", *head.as_text(survey.table, arguments.head, vertical=True)]
        return "\n".join(lines)
