"""How one file stores a list of numbers: its levels, its dtype, and any tensor type."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import (
    complex_parts,
    is_list,
    is_text,
    number_dtype,
    storage_type,
)
from daskops.columns.arrow.tensor_types import (
    TensorType,
    list_levels_of,
)
from daskops.columns.dotted_paths import show
from daskops.kernels.ndarrays import DType, PartialShape


class HoldsRecords(TypeError):
    """A column is structs, or lists of them, that are neither complex numbers nor tensors."""


@dataclass(frozen=True)
class Layout:
    """How one file stores a list column."""

    levels: PartialShape
    """Each list level's size, outermost first, where the type fixes it."""
    dtype: DType | None
    """That of the stored numbers; None if they are typed null, or there are none."""
    parts: tuple[str, str] | None = None
    """The real and imaginary fields of a complex struct."""
    tensor: TensorType | None = None
    """What the last level holds, if not plain values."""
    is_decimal: bool = False
    """Whether the numbers are decimals, which are only read when a dtype is asked for."""

    @property
    def is_lists(self) -> bool:
        """Whether the rows are list levels alone, with no shapes stored beside them."""
        return self.tensor is None or self.tensor.packing == "flat"

    @property
    def shape(self) -> PartialShape | None:
        """A row's shape as far as the type tells; None if not even its rank is known."""
        if self.tensor is None:
            return self.levels
        stored = self.tensor.shape
        if stored is None:
            return None
        order = self.tensor.permutation or range(len(stored))
        return self.levels[:-1] + tuple(stored[axis] for axis in order)

    @property
    def ragged_rank(self) -> int:
        """How many list levels it takes to reach the last one whose size may vary."""
        varying = [depth for depth, size in enumerate(self.levels, 1) if size is None]
        return max(varying, default=1)


def _struct_of_lists(levels: PartialShape, struct: pa.DataType, tensor: TensorType) -> Layout:
    if levels:
        raise TypeError("it is a list of tensors that each have a shape of their own")
    names = ["data", "shape"] if tensor.packing == "shaped" else ["values", "indices"]
    if not pa.types.is_struct(struct) or not all(
        struct.get_field_index(name) >= 0 and is_list(struct.field(name).type) for name in names
    ):
        raise TypeError(f"its tensor type is stored as {struct}")
    values, sizes = (struct.field(name).type for name in names)
    dtype = number_dtype(values.value_type)
    if dtype is None or not pa.types.is_integer(sizes.value_type):
        raise TypeError(f"its values are {values.value_type}, not numbers")
    if tensor.shape is None and pa.types.is_fixed_size_list(sizes):
        tensor = tensor._replace(shape=(None,) * max(sizes.list_size, 1))
    return Layout((None,), dtype, tensor=tensor)


def layout_of(field: pa.Field, complex: bool | None = None) -> Layout:
    """A TypeError says why the column is not a list of numbers."""
    levels, items, tensor = list_levels_of(field)
    item_type = storage_type(items.type)
    if tensor and tensor.packing != "flat":
        return _struct_of_lists(levels, item_type, tensor)
    if pa.types.is_null(item_type):
        return Layout(levels or (None,), None, tensor=tensor)
    if pa.types.is_struct(item_type):
        parts = complex_parts(item_type) if levels and complex is not False else None
        if parts and (complex or parts[1].kind == "f"):
            return Layout(levels, parts[1], parts[0], tensor)
        fields = show([f"{field.name}.{name}" for name in item_type.names])
        advice = ", or pass complex=True" if parts else ""
        raise HoldsRecords(f"it holds records; name one of {fields}{advice}")
    if not levels:
        advice = "; lists that were saved as JSON text must be parsed first"
        raise TypeError(f"it is {item_type}, not a list{advice if is_text(item_type) else ''}")
    if pa.types.is_decimal(item_type):
        return Layout(levels, np.dtype(np.float64), tensor=tensor, is_decimal=True)
    if (dtype := number_dtype(items.type)) is None:
        raise TypeError(f"its values are {item_type}, not numbers or bools")
    return Layout(levels, dtype, tensor=tensor)


def list_layout(field: pa.Field, complex: bool | None) -> Layout:
    """`layout_of`, with the column's name in an error."""
    try:
        return layout_of(field, complex)
    except TypeError as error:
        raise TypeError(f"column {field.name!r} cannot be read: {error}") from None
