"""``daskops inspect``: list the columns at a path, or describe one."""

import argparse
import json
from typing import Any

import daskops as do
from daskops.cli import reading, scheduling, statistics
from daskops.cli.terminal import message_of, one_line

_BAR_WIDTH = 40


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    reading.add_flags(parser)
    scheduling.add_flags(parser)


def _summary(name: str, rows: "do.TensorList") -> dict[str, Any]:
    rows = rows.compute_chunk_sizes()
    shape = rows.element_shape
    return {
        "name": name,
        "dtype": str(rows.dtype),
        "element_shape": shape,
        "rows": len(rows),
        "values": len(rows.values),
    }


def _one_column(arguments: argparse.Namespace, format: str) -> dict[str, Any]:
    if format in ("npy", "zarr"):
        rows = other = reading.read(arguments, format)
    else:
        rows = reading.read(arguments, format, fill_value=0)
        other = reading.read(arguments, format, fill_value=1 + 1j if rows.dtype.kind == "c" else 1)
    return _summary(arguments.column, rows) | statistics.measure(rows, other)


def _survey(arguments: argparse.Namespace) -> dict[str, Any]:
    format = reading.detect(arguments)
    usable, unusable = [], []
    if arguments.column is not None:
        usable.append(_one_column(arguments, format))
    elif format in ("npy", "zarr"):
        usable.append(_summary("tensor", reading.read(arguments, format)))
    else:
        path = reading.path_of(arguments)
        for name, reason in do.list_columns(
            path, complex=arguments.complex, storage_options=arguments.storage_options
        ).items():
            try:
                if reason is None:
                    usable.append(_summary(name, reading.read(arguments, format, column=name)))
            except (TypeError, ValueError) as error:
                reason = message_of(error)
            if reason is not None:
                unusable.append({"name": name, "reason": reason})
    return {"format": format, "columns": usable, "unusable": unusable}


def _table(columns: list[dict[str, Any]]) -> list[str]:
    cells = [["column", "dtype", "element shape", "rows", "values"]] + [
        [
            one_line(c["name"]) or "''",
            c["dtype"],
            str(c["element_shape"]),
            f"{c['rows']:,}",
            f"{c['values']:,}",
        ]
        for c in columns
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths))
        for row in cells
    ]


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


def run(arguments: argparse.Namespace) -> None:
    with scheduling.running(arguments):
        found = _survey(arguments)
    if arguments.json:
        print(json.dumps(found, indent=2))
        return
    lines = _table(found["columns"]) if found["columns"] else ["no usable list column"]
    if arguments.column is not None:
        lines += _details(found["columns"][0])
    lines += [
        one_line(f"not usable: {column['name']}: {column['reason']}")
        for column in found["unusable"]
    ]
    print("\n".join(lines))
