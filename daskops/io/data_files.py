"""Choose the data files among those that a path means, and read their Hive partition keys."""

import errno
import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from daskops.columns.errors import naming
from daskops.columns.type_inference import unify_fields
from daskops.formats.format import Format
from daskops.formats.source import opened
from daskops.io import hive
from daskops.io.registry import (
    DOWNLOADS,
    FORMATS,
    JSON_LINES,
    NOTES,
    by_content,
    by_suffix,
    leftover_suffix,
    require_not_other,
)
from daskops.storage import file_identity, lakes, manifest
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.locations import Locations, StorageOptions, each_path, locate
from daskops.storage.path_listings import Listing, list_paths
from daskops.storage.store import File, Store

# Hive, Trino, Athena and Redshift write parts with no suffix.
_NUMBERED_PART = re.compile(r"(part[-_])?\d{4,}[\w-]*")
# These wrote `key=NULL` for a null key.
_EARLY_DUCKDB = re.compile(r"DuckDB( version v(0\.|1\.[0-4]\.).*)?")

Spelled = dict[str, str | None]


class DataFiles(NamedTuple):
    files: list[File]
    keys: list[dict[str, pa.Scalar]]
    """Each file's partition keys."""
    key_columns: list[str]
    """The keys that count as columns without being asked for."""
    order: Sequence[str] = ()
    """The order that the columns had before their keys were taken out of the files."""
    outer_keys: Sequence[dict[str, pa.Scalar]] = ()
    """Each file's keys from folders above its table. They have no say in any file's column."""


def _require_no_rows_lost(file: File, beside: set[str]) -> None:
    """Raise for an unread file that is plainly one of the table's, among the paths `beside`."""
    stem, suffix = posixpath.splitext(file.path)
    if suffix and stem in beside:
        return
    inner = by_suffix(stem)
    if suffix.lower() in DOWNLOADS:
        raise ValueError(f"{file.label} is an unfinished download; finish it, or remove it")
    if inner and inner.opener and not leftover_suffix(suffix):
        raise ValueError(
            f"{file.label} stands for a file that is not there; unpack it if it is compressed as "
            "a whole, or else fetch that file, or remove this one"
        )
    if file.size and _NUMBERED_PART.fullmatch(posixpath.basename(file.path)):
        raise ValueError(f"{file.label} is named as a part, and is neither Parquet nor Arrow IPC")


def _is_data(file: File, wanted: Format | None, beside: set[str]) -> bool:
    named = by_suffix(file.path)
    if named and (named is wanted or (wanted is None and named.opener)):
        return True
    if NOTES.search(file.path):
        return False
    if file.size and not leftover_suffix(file.path):
        with opened(file) as handle:
            format = by_content(handle) or named
            if wanted and format and format.opener and format is not wanted:
                raise ValueError(format.instead_of(wanted))
        if format and format.opener:
            return True
    _require_no_rows_lost(file, beside)
    if file.size:
        warnings.warn(
            f"{file.label} is not read: it is not a finished Parquet or Arrow file", stacklevel=2
        )
    return False


def format_of(file: File) -> Format:
    with opened(file) as handle:
        require_not_other(handle, None)
        format = by_content(handle) or by_suffix(file.path)
        if format is None:
            raise ValueError("it is neither Parquet nor Arrow IPC")
    return format


def array_format(listing: Listing) -> Format | None:
    """The format of a folder of arrays, if the listing is of one."""
    prefix = listing.path.rstrip("/") + "/"
    names = {file.path.removeprefix(prefix) for file in listing.files}
    if not listing.is_folder or any(manifest.PART.fullmatch(name) for name in names):
        return None
    for format in FORMATS.values():
        if format.marker and {format.marker, format.marker.replace("tensor", "lengths")} <= names:
            return format
    if any(named and named.opener for named in map(by_suffix, names)):
        return None
    record = manifest.read_manifest(listing.store.walk(listing.path, enter=lambda name: False))
    written = FORMATS.get(record.format) if record else None
    return written if written and written.marker else None


def _data_files(listing: Listing, wanted: Format | None) -> list[File]:
    if listing.is_one_file:
        return listing.files
    label = listing.store.label(listing.path)
    if wanted and (folder_format := array_format(listing)):
        raise ValueError(f"{label}: {folder_format.instead_of(wanted)}")
    unnamed = [file for file in listing.files if not wanted or by_suffix(file.path) is not wanted]
    width = listing.store.requests_at_once
    beside = {file.path for file in listing.files}
    are_data = overlapped(lambda file: _is_data(file, wanted, beside), unnamed, width)
    passed_over = {file.path for file, is_data in zip(unnamed, are_data) if not is_data}
    if files := [file for file in listing.files if file.path not in passed_over]:
        return files
    kind = wanted.title if wanted else "Parquet or Arrow"
    has_json = not wanted and any(file.path.endswith(".json") for file in listing.files)
    advice = "; if its .json files are JSON Lines, name them, as with *.json" if has_json else ""
    raise FileNotFoundError(errno.ENOENT, f"{label}: no {kind} files are there{advice}")


def _is_json(listing: Listing, file: File) -> bool:
    name = listing.store.steps(file.path)[-1].lower()
    is_named = not listing.is_folder and ".json" in listing.store.steps(listing.path)[-1].lower()
    return bool(JSON_LINES.search(name)) or (is_named and name.endswith(".json"))


def _has_table_magic(file: File) -> bool:
    with opened(file) as handle:
        return by_content(handle) is not None


def holds_json_lines(listings: list[Listing]) -> bool:
    """Whether they are to be read as that. Beside Parquet or Arrow files, JSON is not the data."""
    if any(by_suffix(file.path) for one in listings for file in one.files):
        return False
    files = [(file, _is_json(one, file)) for one in listings for file in one.files]
    first = next((file for file, is_json in files if is_json), None)
    if first is None:
        return False
    others = (f for f, is_json in files if not (is_json or NOTES.search(f.path)))
    return not any(map(_has_table_magic, [first, *others]))


def _json_files(listing: Listing) -> list[File]:
    beside = {file.path for file in listing.files}
    for file in listing.files:
        stem, suffix = posixpath.splitext(file.path)
        if _is_json(listing, file) or (NOTES.search(file.path) and not listing.is_one_file):
            continue
        if listing.is_one_file:
            raise ValueError(f"{file.label} is not named as JSON Lines, unlike the other files")
        if JSON_LINES.search(stem) and stem not in beside and not leftover_suffix(suffix):
            raise ValueError(f"{file.label}: only gzip, Zstandard and bzip2 are read; unpack it")
        _require_no_rows_lost(file, beside)
        if file.size:
            warnings.warn(f"{file.label} is not read: it is not named as JSON Lines", stacklevel=2)
    if files := [file for file in listing.files if _is_json(listing, file)]:
        return files
    label = listing.store.label(listing.path)
    raise FileNotFoundError(errno.ENOENT, f"{label}: no JSON Lines files are there")


def _declared(listings: list[Listing]) -> dict[str, hive.Partitioned]:
    """What each partitioned output of ours says of its keys, by its label."""
    declared = {}
    for label, details in dict(item for one in listings for item in one.declared.items()).items():
        with naming(label):
            declared[label] = hive.Partitioned.from_details(details)
    return declared


def _scalars(
    name: str, spellings: set[str | None], declared: dict[str, hive.Partitioned]
) -> dict[str | None, pa.Scalar]:
    owners = {label: owner for label, owner in declared.items() if name in owner.keys.names}
    if not owners:
        return hive.as_inferred(spellings)
    key = unify_fields([(label, owner.keys.field(name)) for label, owner in owners.items()])
    orders = [owner.categories[name] for owner in owners.values() if name in owner.categories]
    with naming(next(iter(owners))):
        categories = hive.merged_order(name, orders) if len(orders) == len(owners) else None
        return hive.as_declared(spellings, key, categories)


def _typed(
    spelled: Sequence[Spelled], declared: dict[str, hive.Partitioned]
) -> list[dict[str, pa.Scalar]]:
    spellings: dict[str, set[str | None]] = defaultdict(set)
    for keys in spelled:
        for name, text in keys.items():
            spellings[name].add(text)
    scalars = {name: _scalars(name, texts, declared) for name, texts in spellings.items()}
    return [{name: scalars[name][text] for name, text in keys.items()} for keys in spelled]


class _Folder(NamedTuple):
    """The steps of a folder of data files, divided in three."""

    outer: list[str]
    """The table's own folder, and those above it."""
    named: list[str]
    """The partitions that the user's path leads through."""
    found: list[str]


def _shared_steps(paths: Sequence[list[str]]) -> int:
    differing = (i for i, steps in enumerate(zip(*paths)) if len(set(steps)) > 1)
    return next(differing, min(map(len, paths)))


def _divided(listing: Listing, file: File) -> _Folder:
    steps = listing.store.steps(file.path)[:-1]
    root = listing.store.steps(listing.path.rstrip("/"))
    top = shared = _shared_steps([root, steps])
    while top and "=" in steps[top - 1]:
        top -= 1
    return _Folder(steps[:top], steps[top:shared], steps[shared:])


def _with_standard_nulls(folder: _Folder, file: File) -> _Folder:
    is_in_doubt = any(step.endswith("=NULL") for step in folder.named + folder.found)
    if not (is_in_doubt and _EARLY_DUCKDB.fullmatch(file_identity.created_by(file))):
        return folder
    named, found = (
        [re.sub("=NULL$", f"={hive.NULL}", step) for step in steps] for steps in folder[1:]
    )
    return _Folder(folder.outer, named, found)


def _key_columns(folders: Sequence[_Folder], is_one_place: bool) -> list[str]:
    """The keys below the paths. Of a list or a glob, also those in it that all the files have."""
    below = [name for folder in folders for name in hive.keys_in(folder.found)]
    if is_one_place:
        return list(dict.fromkeys(below))
    shared = _shared_steps([folder.outer for folder in folders])
    each = [hive.keys_in(place.outer[shared:] + place.named + place.found) for place in folders]
    everywhere = [name for name in each[0] if all(name in keys for keys in each)]
    return list(dict.fromkeys(everywhere + below))


def data_files(listings: list[Listing], wanted: Format | None) -> DataFiles:
    return _with_keys(listings, partial(_data_files, wanted=wanted))


def json_files(listings: list[Listing]) -> DataFiles:
    return _with_keys(listings, _json_files)


def _with_keys(listings: list[Listing], choose: Callable[[Listing], list[File]]) -> DataFiles:
    lake_keys = lakes.require_no_deleted_rows(
        lakes.Reached(file, one.is_one_file, one.path.rstrip("/") if one.is_folder else None)
        for one in listings
        for file in one.files
    )
    # Files of one folder share their keys, so the first stands for the others.
    firsts: list[tuple[_Folder, File]] = []
    files, places = [], []
    for listing in listings:
        seen: dict[str, int] = {}
        for file in choose(listing):
            place = seen.setdefault(file.path.rpartition("/")[0], len(firsts))
            if place == len(firsts):
                firsts.append((_divided(listing, file), file))
            files.append(file)
            places.append(place)
    width = min(listing.store.requests_at_once for listing in listings)
    folders = overlapped(lambda first: _with_standard_nulls(*first), firsts, width)
    declared = _declared(listings)
    declared |= {label: hive.Partitioned(keys, (), {}) for label, keys in lake_keys.items()}
    keys = _typed([hive.keys_in(folder.named + folder.found) for folder in folders], declared)
    outer_keys = _typed([hive.keys_in(folder.outer) for folder in folders], {})
    first = listings[0]
    is_one_place = not first.is_in_list and (first.is_folder or first.is_one_file)
    return DataFiles(
        files=files,
        keys=[keys[place] for place in places],
        key_columns=_key_columns(folders, is_one_place),
        order=next((partitioned.order for partitioned in declared.values()), ()),
        outer_keys=[outer_keys[place] for place in places],
    )


def listed_or_delta(path: Locations, options: StorageOptions) -> list[Listing] | tuple[Store, str]:
    """What a path means, or where it is if it is a Delta table. Listing one is what shows that."""
    try:
        return list_paths(path, options)
    except lakes.InLake:
        store, root = locate(each_path(path)[0], options)
        if len(each_path(path)) > 1 or not lakes.is_delta_table(store, root.rstrip("/")):
            raise
        return store, root.rstrip("/")


def find_format(listings: list[Listing]) -> tuple[Format, DataFiles | None]:
    """The format at a path, and the files if it is one that has them."""
    if len(listings) == 1 and (folder_format := array_format(listings[0])):
        return folder_format, None
    files = data_files(listings, None)
    return format_of(files.files[0]), files


def find_files(path: Locations, wanted: Format | None, options: StorageOptions) -> DataFiles:
    return data_files(list_paths(path, options), wanted)
