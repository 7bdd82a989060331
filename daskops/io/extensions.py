"""Add parts to an output that is there: after its own, or in place of some of its partitions."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from daskops.columns.arrow.tensor_types import OWN_METADATA_KEY, extension_of
from daskops.columns.type_inference import type_of
from daskops.columns.types import ListType, holds_numbers
from daskops.io import hive
from daskops.io.registry import FORMATS
from daskops.storage.manifest import PARTITION_KEYS, Manifest

_NUMBER = re.compile(r"part-(\d+)")


def next_part(earlier: Manifest | None) -> int:
    """Other tools read parts in the order of their names, so the numbers go on."""
    numbers = _NUMBER.findall("\n".join(earlier.files if earlier else ()))
    return max(map(int, numbers), default=-1) + 1


def _keys(record: Manifest) -> pa.Schema:
    """An output that has no rows has no folders, and only its schema tells its keys."""
    assert record.schema is not None
    encoded = record.details.get("keys") or (record.schema.metadata or {}).get(PARTITION_KEYS)
    if encoded is None:
        return pa.schema([])
    return hive.Partitioned.from_details({"keys": encoded, "order": []}).keys


def stored_names(record: Manifest) -> list[str]:
    """The columns in its files, in their order."""
    keys = _keys(record).names if record.schema else []
    return [name for name in (record.schema.names if record.schema else ()) if name not in keys]


def _described(field: pa.Field) -> str:
    """Its type, with what its metadata adds to that. A row's length may differ between parts."""
    text = str(field.type)
    if not isinstance(field.type, pa.BaseExtensionType) and (extension := extension_of(field))[0]:
        return f"{text} as {extension[0]} {extension[1].decode(errors='replace')}"
    held = type_of(field) if OWN_METADATA_KEY in (field.metadata or {}) else None
    if (
        isinstance(held, ListType)
        and holds_numbers(held)
        and "fixed_size" not in text
        and held.inner
    ):
        return f"{text} with the inner axes {held.inner}"
    return text


def _differences(kind: str, earlier: Iterable[pa.Field], new: Iterable[pa.Field]) -> Iterable[str]:
    theirs, ours = ({field.name: field for field in fields} for fields in (earlier, new))
    yield from (f"the new rows lack its {kind} {name!r}" for name in theirs if name not in ours)
    yield from (f"it has no {kind} {name!r}" for name in ours if name not in theirs)
    for name in (name for name in theirs if name in ours):
        one, other = theirs[name], ours[name]
        notes = [_described(field).removeprefix(str(field.type)) for field in (one, other)]
        if one.type != other.type or notes[0] != notes[1]:
            yield f"its {kind} {name!r} is {_described(one)}, and the new one {_described(other)}"
    if list(theirs) != list(ours):
        yield f"its {kind}s are in the order {list(theirs)}, and not {list(ours)}"


def require_alike(earlier: Manifest, new: Manifest, label: str) -> None:
    if earlier.format != new.format:
        title = FORMATS[earlier.format].title
        raise ValueError(
            f"{label} is {title}, so {FORMATS[new.format].title} cannot be added to it"
        )
    assert earlier.schema is not None
    keys = _keys(earlier), _keys(new)
    columns = (
        [field for field in schema if field.name not in keys[0].names]
        for schema in (earlier.schema, new.schema_as_read())
    )
    for problem in *_differences("partition key", *keys), *_differences("column", *columns):
        raise ValueError(f"the rows do not fit the output {label}: {problem}")


def _key_of(path: str) -> tuple[tuple[str, str | None], ...]:
    """Releases have spelled one key in different ways."""
    return tuple(hive.keys_in(path.split("/")[:-1]).items())


def merged(earlier: Manifest, new: Manifest, label: str, replaces_keys: bool) -> Manifest:
    """The manifest of both. With `replaces_keys`, the new rows' keys lose their earlier parts."""
    require_alike(earlier, new, label)
    if not new.files:
        return earlier
    if not new.is_partitioned:
        return replace(earlier, files=earlier.files | new.files, replaces=())
    if not earlier.is_partitioned:  # it has no rows, and one file that shows its columns
        return new
    files = earlier.files
    if replaces_keys:
        replaced = set(map(_key_of, new.files))
        files = {path: size for path, size in files.items() if _key_of(path) not in replaced}
    theirs, ours = (hive.Partitioned.from_details(one.details) for one in (earlier, new))
    categories = {
        name: hive.merged_order(name, [order, ours.categories[name]])
        for name, order in theirs.categories.items()
    }
    details = theirs._replace(categories=categories).as_details()
    home = posixpath.dirname(max(new.files))
    return replace(earlier, files=files | new.files, details=details, home=home, replaces=())
