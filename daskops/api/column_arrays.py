"""A column that is taken as a dask array, and is still that column if it is put in a table."""

from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np

from daskops.api.collection_base import as_column_value, wrapped
from daskops.api.dask_array import Array, Note
from daskops.columns.types import ListType
from daskops.compute import item_comparisons
from daskops.filters.comparisons import COMPARISONS, MIRRORED
from daskops.graph.alignment import pairs_with
from daskops.graph.partitioning import Partitioning
from daskops.plan import block_sizes, column_assembly, row_export
from daskops.plan.column_assembly import Taken
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn
from daskops.relational.subscripts import choose_rows


@dataclass(frozen=True)
class _ColumnNote(Note):
    """NumPy has no time zones, decimals or null integers, so the array alone would lose those.

    If its entries are lists, comparing it compares their items.
    """

    taken: Taken
    name: str

    def _frame(self) -> Frame:
        return Frame(partitioning=self.taken.partitioning, columns={"": self.taken.column})

    def zone(self) -> str | None:
        stored = self.taken.column.type.stored
        return getattr(stored.type, "tz", None) if stored else None

    def holds_lists(self, array: Array) -> bool:
        return isinstance(self.taken.column.type, ListType) and array.dtype == object

    def persisted(self, array: Array) -> Any:
        if array.entries is None:  # it has chunks of the user's choice
            return NotImplemented
        persisted = block_sizes.persist(self._frame())
        return column_array(persisted.partitioning, persisted.columns[""], self.name)

    def indexed(self, array: Array, key: Any) -> Any:
        is_rows = isinstance(key, slice) or (not isinstance(key, tuple) and np.ndim(key) == 1)
        is_lazy_positions = isinstance(key, da.Array) and key.dtype != bool
        if not is_rows or is_lazy_positions or not (self.holds_lists(array) or self.zone()):
            return NotImplemented
        chosen = choose_rows(self._frame(), key)
        taken = Taken(chosen.partitioning, chosen.columns[""])
        return Array.of(Array.of(array)[key], replace(self, taken=taken))

    def called(self, array: Array, function: Any, *arguments: Any, **options: Any) -> Any:
        if not self.holds_lists(array):
            return NotImplemented
        if function is np.isin and (arguments[0] if arguments else options["element"]) is array:
            return self._isin(*arguments, **options)
        if (name := function.__name__) not in COMPARISONS or not isinstance(function, np.ufunc):
            return NotImplemented
        left, other = arguments
        if left is not array:
            name, other = MIRRORED.get(name, name), left
        return wrapped(
            item_comparisons.compare_items(self.taken, self.name, name, as_column_value(other))
        )

    def _isin(
        self,
        element: Array,
        test_elements: Any,
        assume_unique: bool = False,
        invert: bool = False,
        *,
        kind: str | None = None,
    ) -> Any:
        is_one = isinstance(test_elements, str | bytes) or not np.iterable(test_elements)
        values = [test_elements] if is_one else test_elements
        values = values.compute() if isinstance(values, da.Array) else values
        return wrapped(item_comparisons.items_among(self.taken, self.name, values, invert))

    def finished(self, array: Array, function: Any, result: Any) -> Any:
        return self.in_zone(result) if function in (np.add, np.subtract) else result

    def in_zone(self, times: Any) -> Any:
        """Times that were computed from these, one for each, stay in their zone."""
        partitioning, model = self.taken
        is_times = isinstance(times, da.Array) and times.dtype.kind == "M" and times.ndim == 1
        if not is_times or not self.zone():
            return times
        if not pairs_with(times, partitioning) and len(times) != sum(partitioning.measure()):
            return times
        column = column_assembly.of_array(self.name, times, partitioning)
        zoned = Taken(partitioning, column_assembly.in_zone_of(column, model))
        return Array.of(times, replace(self, taken=zoned))


def column_array(
    partitioning: Partitioning, column: LazyColumn, name: str, fill_value: object = None
) -> da.Array:
    note = _ColumnNote(Taken(partitioning, column), name)
    array = Array.of(row_export.as_array(column, partitioning, name, fill_value), note)
    if fill_value is None or note.holds_lists(array):
        return array
    return note.in_zone(Array.of(array))
