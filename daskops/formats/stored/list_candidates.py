"""Find the columns that are lists of numbers, and the one that is meant when none is named."""

from collections.abc import Iterator

import pyarrow as pa

from daskops.columns.arrow.nested_types import field_at, fields_below, has_list, is_text
from daskops.columns.arrow.tensor_types import OWN_METADATA_KEY
from daskops.columns.dotted_paths import find_path, show
from daskops.formats.source import Source, opened
from daskops.formats.stored.arrow_buffers import unpack_levels
from daskops.formats.stored.layout import HoldsRecords, Layout, layout_of

_DECIMALS = "it holds decimals, which NumPy lacks; pass dtype= to cast them"
UNTYPED = "it is typed null and has no values to tell its type; pass dtype="


def _child_field(field: pa.Field, name: str) -> pa.Field:
    """A field of a struct, or of a list of structs, under its dotted name."""
    return field_at(field, (name,)).with_name(f"{field.name}.{name}")


def _layouts(
    fields: pa.Schema | list[pa.Field], complex: bool | None = None
) -> Iterator[tuple[str, Layout | str]]:
    """Every column with a list in it, and its layout or why it cannot be used."""
    for field in fields:
        if not has_list(field.type):
            continue
        try:
            yield field.name, layout_of(field, complex)
        except TypeError as error:
            names = [member.name for member in fields_below(field)]
            if isinstance(error, HoldsRecords) and names and len(set(names)) == len(names):
                yield from _layouts([_child_field(field, name) for name in names], complex)
            else:
                yield field.name, str(error)


def only_column(schema: pa.Schema, complex: bool | None, keep: tuple[str, ...]) -> str:
    """The column that is meant when none is named."""
    kept = set(keep)
    others = [field for field in schema if field.name not in kept]
    ours = [field.name for field in others if OWN_METADATA_KEY in (field.metadata or {})]
    if len(ours) == 1:  # the rows of an output, beside its kept columns
        return str(ours[0])
    candidates = dict(_layouts(others, complex)) or dict(_layouts(schema, complex))
    layouts = {name: layout for name, layout in candidates.items() if isinstance(layout, Layout)}
    typed = [
        name
        for name, layout in layouts.items()
        if layout.dtype is not None and not layout.is_decimal
    ]
    names = typed or list(layouts)
    if len(names) == 1 or len(candidates) == 1:
        return (names or list(candidates))[0]
    if names:
        raise ValueError(f"several columns qualify; pass column= with one of {show(names)}")
    has_text = any(is_text(field.type) for field in schema)
    advice = ", and lists that were saved as JSON text must be parsed first" if has_text else ""
    raise ValueError(
        f"no column is a list of numbers; the columns are {show(schema.names)}{advice}"
    )


def _varying_depth(source: Source, name: str, stored: Layout) -> int:
    """How many levels of lists differ in length, as far as the first rows show."""
    path = find_path(source.schema, name)
    if (
        path is None
        or stored.ragged_rank == 1
        or not stored.is_lists
        or not source.group_rows.any()
    ):
        return 1
    with opened(source.file, name) as handle:
        group = source.groups(path)[source.group_rows > 0][0]
        first: pa.Array = next(source.reader(path, stored, for_arrow=True).arrays(handle, group))
        levels = unpack_levels(first, stored, stored.ragged_rank)
    sizes = [set(level.lengths[~level.null_mask()].tolist()) for level in levels]
    return max((depth for depth, level in enumerate(sizes, 1) if len(level) > 1), default=1)


def _why_unusable(source: Source, name: str, stored: Layout | str) -> str | None:
    if isinstance(stored, str):
        return stored
    try:
        if path := find_path(source.schema, name):
            source.groups(path)
    except ValueError as error:  # such as that it is encrypted
        return str(error)
    if stored.dtype is None:
        return UNTYPED
    if (depth := _varying_depth(source, name, stored)) > 1:
        return f"it is ragged at {depth} levels; pass ragged_rank={depth}, or use read_table"
    return _DECIMALS if stored.is_decimal else None


def lists_in_file(source: Source, complex: bool | None) -> dict[str, str | None]:
    """Each column with a list in it: None if it is usable as it is, or else why not."""
    layouts = _layouts(source.schema, complex)
    return {name: _why_unusable(source, name, stored) for name, stored in layouts}


def lists_in_schema(schema: pa.Schema, complex: bool | None) -> dict[str, str | None]:
    """Like `lists_in_file`, by types alone."""
    return {
        name: stored if isinstance(stored, str) else UNTYPED if stored.dtype is None else None
        for name, stored in _layouts(schema, complex)
    }
