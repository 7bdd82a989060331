"""Take Arrow arrays that are not from files as a column: in memory, or a DataFrame's partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from daskops.columns.arrow.nested_types import has_values
from daskops.columns.errors import naming
from daskops.columns.origin import SourceRows
from daskops.columns.tree import Column
from daskops.formats.stored.arrow_buffers import observed_shape
from daskops.formats.stored.layout import Layout, layout_of, list_layout
from daskops.formats.stored.list_options import Conversion, ListOptions, resolve_conversion
from daskops.formats.stored.stored_rows import StoredBlock, StoredRows, Target, as_lists
from daskops.kernels.ndarrays import PartialShape


def stored_block(
    data: pa.ChunkedArray, label: str, name: str, start: int, stop: int
) -> StoredBlock:
    """Some rows, as a reader would give them."""
    parts = []
    first_row = start
    for array in data[start:stop].chunks:
        parts.append(StoredRows(array, None, SourceRows(label, name, len(array), first_row)))
        first_row += len(array)
    return StoredBlock(parts, start)


def holds_lists_of_numbers(field: pa.Field) -> bool:
    """In any form that needs no options, tensors included."""
    try:
        layout = layout_of(field)
    except TypeError:
        return False
    return layout.dtype is not None and not layout.is_decimal


def _as_typed(field: pa.Field, array: pa.Array) -> pa.Field:
    return field if array.type == field.type else pa.field(field.name, array.type)


def shape_in(array: pa.Array, field: pa.Field, complex: bool | None) -> PartialShape | None:
    """A row's shape, with the inner sizes that these rows show; None if they show none."""
    layout = list_layout(_as_typed(field, array), complex)
    return None if layout.dtype is None else observed_shape(array, layout)


@dataclass(frozen=True)
class ArrowLists:
    """What a reader's options make of arrays of one field."""

    label: str
    field: pa.Field
    options: ListOptions
    _layout: Layout
    _conversion: Conversion

    @classmethod
    def of(
        cls,
        label: str,
        field: pa.Field,
        options: ListOptions,
        observe: Callable[[], PartialShape | None],
    ) -> "ArrowLists":
        """`observe` gives the first `shape_in` the arrays, and is called only if it is needed."""
        with naming(label):
            layout = list_layout(field, options.complex)
        conversion = resolve_conversion(field.name, [(label, layout)], options, observe)
        return cls(label, field, options, layout, conversion)

    @property
    def target(self) -> Target:
        return Target(self._conversion.type, self._conversion)

    def _layout_of(self, rows: StoredRows) -> Layout:
        """An array of another type is held to the rules for several files."""
        array, label = rows.content, rows.source.label
        assert isinstance(array, pa.Array)
        if array.type == self.field.type:
            return self._layout
        with naming(label):
            layout = list_layout(_as_typed(self.field, array), self.options.complex)
        if layout.dtype is None:
            return layout
        if not has_values(array):
            return Layout((None,), None)
        conversion = self._conversion
        shape = (*[None] * conversion.type.ragged_rank, *conversion.stored_inner)
        layouts = [(self.label, self._layout), (label, layout)]
        resolve_conversion(self.field.name, layouts, self.options, lambda: shape)
        return layout

    def stored(self, block: StoredBlock) -> StoredBlock:
        """A `stored_block`, ready to be made into the `target`."""
        parts = [replace(part, layout=self._layout_of(part)) for part in block.parts]
        return replace(block, parts=parts)

    def column(self, array: pa.Array) -> Column:
        """Of an array of the field's type. The caller names the row in an error."""
        return as_lists(array, self._layout, self._conversion)
