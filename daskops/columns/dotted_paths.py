"""Find a column by its dotted name, and suggest others when it is not there."""

import difflib
from collections.abc import Container, Iterable, Iterator, Sequence

import pyarrow as pa

from daskops.columns.arrow.nested_types import Path, fields_below, innermost_type

_MOST_NAMES_SHOWN = 20


def show(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN])) or "none"
    return f"{shown} and {more:,} more" if more > 0 else shown


def no_such_column(name: str, names: Iterable[str], kind: str = "columns") -> str:
    """A message with all the names if they are few, and else the nearest."""
    names = list(dict.fromkeys(names))
    if len(names) <= _MOST_NAMES_SHOWN:
        return f"there is no column {name!r}; the {kind} are {show(names)}"
    by_lower_case = {known.lower(): known for known in names}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=5, cutoff=0)
    shown = show([by_lower_case[match] for match in nearest])
    return f"there is no column {name!r}; the nearest of the {len(names):,} {kind} are {shown}"


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores added as it takes to be none of those that are taken."""
    while name in taken:
        name += "_"
    return name


def dotted_names(fields: Iterable[pa.Field]) -> Iterator[str]:
    """The fields' names, and those of the fields inside them."""
    for field in fields:
        yield field.name
        yield from (f"{field.name}.{below}" for below in dotted_names(fields_below(field)))


def has_clashing_names(field: pa.Field) -> bool:
    """Whether two fields inside it have one dotted name."""
    names = list(dotted_names([field]))
    return len(set(names)) < len(names)


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Each way to read a dotted name as a field and a name inside it."""
    return ((name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == ".")


def with_outer_names(names: Iterable[str]) -> frozenset[str]:
    """Dotted names, and every column that one of them may be inside."""
    return frozenset(part for name in names for part in [name, *dict(splits(name))])


def _find(fields: pa.Schema | pa.StructType, name: str) -> pa.Field | None:
    indices = fields.get_all_field_indices(name)
    if len(indices) > 1:
        raise ValueError(f"{len(indices)} columns are named {name!r}")
    return fields.field(indices[0]) if indices else None


def find_path(fields: pa.Schema | pa.StructType, name: str) -> Path | None:
    """The fields that a dotted name passes through. Their own names may hold dots."""
    if _find(fields, name) is not None:
        return (name,)
    for outer, rest in splits(name):
        if (field := _find(fields, outer)) is not None:
            inside = innermost_type(field.type)
            if pa.types.is_null(inside):  # only empty lists were saved, so any field may be meant
                return (outer, rest)
            if pa.types.is_struct(inside) and (below := find_path(inside, rest)):
                return (outer, *below)
    return None
