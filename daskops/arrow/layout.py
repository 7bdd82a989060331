"""Find a column in a schema, and say how its rows are stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from daskops.arrow.tensor_types import OWN_METADATA_KEY, TensorType, storage_type, tensor_type
from daskops.kernels.arrays import DType, PartialShape

_COMPLEX_NAMES = [("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")]
_MOST_NAMES_SHOWN = 20
_MOST_AXES = 30

Path = tuple[str, ...]


class UnusableType(TypeError, ValueError):
    """A file's column has a type that cannot be read: a wrong dtype, and bad data too."""


@dataclass(frozen=True)
class Layout:
    """How one file stores a column."""

    path: Path  # field names from the top; lists on the way have no name
    levels: PartialShape  # each list level's size, outermost first, where the type fixes it
    dtype: DType | None  # of the stored numbers; None if they are typed null
    parts: tuple[str, str] | None = None  # the real and imaginary fields of a complex struct
    tensor: TensorType | None = None  # what the last level holds, if not plain values

    @property
    def name(self) -> str:
        return ".".join(self.path)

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
        return self.levels[:-1] + tuple(
            stored[i] for i in self.tensor.permutation or range(len(stored))
        )


def is_list(arrow_type: pa.DataType) -> bool:
    kinds = (
        pa.ListType,
        pa.LargeListType,
        pa.FixedSizeListType,
        pa.ListViewType,
        pa.LargeListViewType,
    )
    return isinstance(arrow_type, kinds) and not pa.types.is_map(arrow_type)


def number_dtype(arrow_type: pa.DataType) -> DType | None:
    arrow_type = storage_type(arrow_type)
    if pa.types.is_boolean(arrow_type):
        return np.dtype(bool)
    if pa.types.is_floating(arrow_type):
        return np.dtype(f"f{arrow_type.bit_width // 8}")
    if pa.types.is_integer(arrow_type):
        return np.dtype(str(arrow_type))
    return None


def _complex_parts(struct: pa.StructType) -> tuple[tuple[str, str], DType] | None:
    names = {field.name.lower(): field for field in struct}
    for pair in _COMPLEX_NAMES:
        if struct.num_fields == 2 and set(pair) == set(names):
            real, imag = (names[name] for name in pair)
            # A part with nothing but nulls may be typed null.
            first, second = (
                number_dtype((b if pa.types.is_null(a.type) else a).type)
                for a, b in [(real, imag), (imag, real)]
            )
            if first is not None and second is not None and "b" not in (first.kind, second.kind):
                return (real.name, imag.name), np.result_type(first, second)
    return None


def _struct_of_lists(
    path: Path, levels: PartialShape, struct: pa.DataType, tensor: TensorType
) -> Layout:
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
    return Layout(path, (None,), dtype, tensor=tensor)


def _with_stated_shape(layout: Layout, depth: int, tensor: TensorType) -> Layout:
    """Add what metadata says about the list levels from `depth` on."""
    outer, own, stated = layout.levels[:depth], layout.levels[depth:], tensor.shape or ()
    sizes = (math.prod(size or 0 for size in stated),) if tensor.packing == "flat" else stated
    if (
        layout.tensor
        or len(own) != len(sizes)
        or any(None not in pair and pair[0] != pair[1] for pair in zip(own, sizes))
    ):
        raise TypeError(f"its metadata gives the shape {stated}, which its type cannot hold")
    levels = outer + tuple(b if a is None else a for a, b in zip(own, sizes))
    return replace(layout, levels=levels, tensor=tensor if tensor.packing == "flat" else None)


def _fields_below(field: pa.Field) -> list[pa.Field]:
    """The fields of the struct that this field is, or is a list of."""
    arrow_type = storage_type(field.type)
    if is_list(arrow_type):
        return _fields_below(arrow_type.value_field)
    return list(arrow_type) if pa.types.is_struct(arrow_type) else []


def _describe(
    field: pa.Field, path: Path, rest: Path, levels: PartialShape, complex: bool | None
) -> Layout:
    """The layout of what `rest` names under `field`. A TypeError says why it is unusable."""
    arrow_type, tensor = storage_type(field.type), tensor_type(field)
    if len(levels) > _MOST_AXES:
        raise TypeError(f"it has more than {_MOST_AXES} levels of lists")
    if pa.types.is_struct(arrow_type) and rest:
        return _describe(arrow_type.field(rest[0]), path, rest[1:], levels, complex)
    if tensor and tensor.packing in ("shaped", "vector"):
        return _struct_of_lists(path, levels, arrow_type, tensor)
    if is_list(arrow_type):
        size = arrow_type.list_size if pa.types.is_fixed_size_list(arrow_type) else None
        layout = _describe(arrow_type.value_field, path, rest, (*levels, size), complex)
        return _with_stated_shape(layout, len(levels), tensor) if tensor else layout
    if pa.types.is_null(arrow_type):
        return Layout(path, levels or (None,), None)
    if pa.types.is_struct(arrow_type):
        parts = _complex_parts(arrow_type) if levels and complex is not False else None
        if parts and (complex or parts[1].kind == "f"):
            return Layout(path, levels, parts[1], parts[0])
        fields = _show([".".join((*path, name)) for name in arrow_type.names])
        advice = ", or pass complex=True" if parts else ""
        raise TypeError(f"it holds records; name one of {fields}{advice}")
    if not levels:
        raise TypeError(f"it is {arrow_type}, not a list")
    dtype = number_dtype(arrow_type)
    if dtype is None:
        raise TypeError(f"its values are {arrow_type}, not numbers or bools")
    return Layout(path, levels, dtype)


def _has_list(arrow_type: pa.DataType) -> bool:
    arrow_type = storage_type(arrow_type)
    if pa.types.is_struct(arrow_type):
        return any(_has_list(field.type) for field in arrow_type)
    return is_list(arrow_type) or pa.types.is_map(arrow_type)


def list_columns(
    schema: pa.Schema, complex: bool | None = None
) -> Iterator[tuple[str, Layout | str]]:
    """Every column with a list in it, and its layout or why it cannot be used."""

    def visit(
        top: pa.Field, field: pa.Field, path: Path, in_list: bool
    ) -> Iterator[tuple[str, Layout | str]]:
        if not (in_list or _has_list(field.type)):
            return
        try:
            yield ".".join(path), _describe(top, path, path[1:], (), complex)
        except (TypeError, KeyError) as error:
            children = _fields_below(field)
            if not children or _is_extension(field):
                yield ".".join(path), str(error)
                return
            in_list = in_list or is_list(storage_type(field.type))
            for child in children:
                yield from visit(top, child, (*path, child.name), in_list)

    for top in schema:
        yield from visit(top, top, (top.name,), False)


def _is_extension(field: pa.Field) -> bool:
    return b"ARROW:extension:name" in (field.metadata or {})


def _show(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN])) or "none"
    return f"{shown} and {more} more" if more > 0 else shown


def split_name(fields: list[pa.Field], name: str) -> Path | None:
    """The fields that a dotted name passes through. Their own names may hold dots."""
    exact = [field for field in fields if field.name == name]
    if len(exact) > 1:
        raise ValueError(f"{len(exact)} columns are named {name!r}")
    if exact:
        return (name,)
    for field in fields:
        if name.startswith(field.name + "."):
            rest = split_name(_fields_below(field), name[len(field.name) + 1 :])
            if rest and split_name(fields, field.name):
                return (field.name, *rest)
    return None


def _only_column(schema: pa.Schema, complex: bool | None, keep: Path) -> str:
    ours = [field.name for field in schema if OWN_METADATA_KEY in (field.metadata or {})]
    if len(ours) == 1 and ours[0] not in keep:  # the rows of an output, beside its kept columns
        return str(ours[0])
    found = dict(list_columns(pa.schema([f for f in schema if f.name not in keep]), complex))
    found = found or dict(list_columns(schema, complex))
    usable = {name: layout for name, layout in found.items() if isinstance(layout, Layout)}
    names = [name for name, layout in usable.items() if layout.dtype is not None] or list(usable)
    if len(names) == 1 or len(found) == 1:
        return (names or list(found))[0]
    if names:
        raise ValueError(f"several columns qualify; pass column= with one of {_show(names)}")
    raise ValueError(f"no column is a list of numbers; the columns are {_show(schema.names)}")


def find_layout(schema: pa.Schema, column: str | None, complex: bool | None, keep: Path) -> Layout:
    column = _only_column(schema, complex, keep) if column is None else column
    path = split_name(list(schema), column)
    if path is None:
        names = [name for name, _ in list_columns(schema, complex)]
        others = (
            f"list columns are {_show(names)}" if names else f"columns are {_show(schema.names)}"
        )
        raise ValueError(f"there is no column {column!r}; the {others}")
    try:
        return _describe(schema.field(path[0]), path, path[1:], (), complex)
    except TypeError as error:
        raise TypeError(f"column {column!r} cannot be read: {error}") from None
