"""Find out what each column at a path is, opening the files as seldom as possible."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import dask
import numpy as np

import daskops as do
from daskops.cli import reader_flags
from daskops.cli.terminal import reason_of, without_secrets

_PERCENTILES = 0, 1, 5, 25, 50, 75, 95, 99, 100
_BINS = 12
# What is said of one column. A usable list has "values", and any other list a "reason".
Entry = dict[str, Any]

_NUMPY_NAMES = {"halffloat": "float16", "float": "float32", "double": "float64"}


def _tally(lengths: Any) -> Any:
    box = np.empty(1, object)
    box[0] = Counter(dict(zip(*(part.tolist() for part in np.unique(lengths, return_counts=True)))))
    return box


def _distribution(tally: Counter[int]) -> dict[str, Any]:
    if not tally:
        return {"length_percentiles": {}, "length_histogram": []}
    lengths, counts = np.array(sorted(tally.items())).T
    # The smallest length that at least this share of the rows do not exceed.
    ranks = np.searchsorted(
        np.cumsum(counts), [max(-(-p * counts.sum() // 100), 1) for p in _PERCENTILES]
    )
    width = int(lengths[-1] - lengths[0]) // _BINS + 1
    return {
        "length_percentiles": dict(zip(map(str, _PERCENTILES), lengths[ranks].tolist())),
        "length_histogram": [
            {
                "from": low,
                "to": low + width - 1,
                "rows": int(counts[(lengths >= low) & (lengths < low + width)].sum()),
            }
            for low in range(int(lengths[0]), int(lengths[-1]) + 1, width)
        ],
    }


def _statistics(rows: "do.TensorList", other_fill: "do.TensorList") -> dict[str, Any]:
    """`rows` has its null values filled with 0, and `other_fill` with something else."""
    is_nan = np.isnan(rows)
    counts = {
        "null_rows": rows.is_null.sum(),
        "null_values": ((rows != other_fill) & ~is_nan).sum(),
        "infinities": do.is_inf(rows).sum(),
        "nans": is_nan.sum(),
    }
    counts, tallies = dask.compute(
        counts, rows.lengths.map_blocks(_tally, chunks=(1,), meta=np.empty(0, object))
    )
    total: Counter[int] = Counter()
    for tally in tallies:
        total.update(tally)
    return {name: int(count) for name, count in counts.items()} | _distribution(total)


def _list_entry(name: str, rows: "do.TensorList") -> Entry:
    rows = rows.compute_chunk_sizes()  # which counts rows and values in one pass
    return {
        "name": name,
        "dtype": str(rows.dtype),
        "element_shape": rows.element_shape,
        "rows": len(rows),
        "values": rows.count_values(),
    }


class Inventory:
    def __init__(self, arguments: argparse.Namespace, format: str) -> None:
        self._arguments = arguments
        self.format = format
        self._options = reader_flags.list_options(arguments)
        reader_flags.refuse_for_arrays(arguments, self.format)

    @cached_property
    def table(self) -> "do.Table":
        """The columns as they are stored."""
        return reader_flags.open_table(self._arguments, known_sizes=True)

    @cached_property
    def _reasons(self) -> dict[str, str | None]:
        """This opens a file again, so it is only for lists that are not plainly usable."""
        if self.format in reader_flags.ARRAY_FORMATS + reader_flags.TABLE_FORMATS:
            return {}
        path = reader_flags.path_of(self._arguments)
        options = self._arguments.storage_options
        return do.list_columns(path, complex=self._arguments.complex, storage_options=options)

    def _unusable(self, name: str, reason: str) -> Entry:
        return {"name": name, "reason": without_secrets(reason, self._arguments.words)}

    def _read_alone(self, name: str) -> Entry:
        """A list as `concat` would read it."""
        reason = self._reasons.get(name)
        if reason is not None and not self._options:
            return self._unusable(name, reason)
        try:
            entry = _list_entry(name, reader_flags.read_list(self._arguments, self.format, name))
        except (TypeError, ValueError) as error:
            return self._unusable(name, reason or reason_of(error))
        # Only the lengths were read, and those do not show a list that is ragged further down.
        is_mended = self._options.keys() & {"dtype", "ragged_rank"}
        return entry if reason is None or is_mended else self._unusable(name, reason)

    def _entries(self, table: "do.Table", column: str, name: str) -> Iterator[Entry]:
        """One for the column, or one for each field in it. `name` is its dotted path."""
        try:
            arrow_type = table[[column]].schema.field(0).type
        except (TypeError, ValueError) as error:  # the files disagree
            is_list = self._options and name in self._reasons
            yield self._read_alone(name) if is_list else self._unusable(name, reason_of(error))
            return
        shown = _NUMPY_NAMES.get(str(arrow_type), str(arrow_type))
        stored = {"name": name, "type": shown, "rows": len(table)}
        taken = None
        if not reader_flags.is_nested(arrow_type):
            yield stored
            return
        with suppress(TypeError, ValueError):  # reading it alone tells why
            taken = table[column]
        is_plain = isinstance(taken, do.TensorList) and taken.ragged_rank == 1
        if isinstance(taken, do.TensorList) and (
            (is_plain and not self._options) or self.format in reader_flags.ARRAY_FORMATS
        ):
            yield _list_entry(name, taken)
        elif isinstance(taken, do.Table) and not (self._options and name in self._reasons):
            for field in taken.columns:
                yield from self._entries(taken, field, f"{name}.{field}")
        elif inside := [other for other in self._reasons if other.startswith(f"{name}.")]:
            yield from map(self._read_alone, inside)
        elif name in self._reasons or isinstance(taken, do.TensorList):
            entry = self._read_alone(name)
            yield entry if "values" in entry else stored | entry
        else:
            yield stored

    def _measured(self, name: str) -> Entry:
        """One list, with what only its values can tell."""
        arguments, format = self._arguments, self.format
        rows = reader_flags.read_list(arguments, format, name, fill_value=0)
        other_fill = 1 + 1j if rows.dtype.kind == "c" else 1
        other = reader_flags.read_list(arguments, format, name, fill_value=other_fill)
        return _list_entry(name, rows) | _statistics(rows, other)

    def _one_column(self, name: str) -> list[Entry] | None:
        """None if it is to be listed like any other column."""
        if self.format in reader_flags.ARRAY_FORMATS:
            is_filtered = bool(self._arguments.filter)
            if (
                is_filtered
                or name in reader_flags.read_list(self._arguments, self.format, None).columns
            ):
                return None
        try:
            return [self._measured(name)]
        except TypeError:  # it is not a list of numbers
            if self._options:
                raise
            return None

    def columns(self) -> list[Entry]:
        named = self._arguments.column
        if len(named) == 1 and (entries := self._one_column(named[0])):
            return entries
        try:
            table = self.table
        except (TypeError, ValueError) as error:
            # Files that do not make one table may still have lists that can be read alone.
            if named or self._arguments.filter or not self._reasons:
                raise
            entries = [self._read_alone(name) for name in self._reasons]
            warnings.warn(f"only lists are shown: {reason_of(error)}", stacklevel=1)
            return entries
        return [entry for name in table.columns for entry in self._entries(table, name, name)]
