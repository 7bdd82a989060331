"""Turn a path, folder, glob or list into the data files that it means, in order."""

import errno
import glob
import json
import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from daskops.io import formats, manifest
from daskops.io.handle import naming, opened
from daskops.io.store import File, Store, locate

_NOTES = re.compile(
    r"\.(crc|md5|sha\d*|json|md|rst|txt|ya?ml|log|lock|py|ipynb|html|png|jpe?g|svg|pdf|ini|db|toml)$"
    r"|(^|/)(readme|license|notice|success)$|_\$folder\$$",
    re.IGNORECASE,
)
_LEFTOVERS = re.compile(
    r"(\.(tmp|temp|bak|old|orig|part|partial|crdownload|incomplete)|~)$", re.IGNORECASE
)
_TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def _natural(path: str) -> tuple[list[list[Any]], str]:
    """Sorts part.2 before part.10."""
    steps = [re.split(r"([0-9]+)", step) for step in path.split("/")]
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(step)] for step in steps
    ], path


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _hugging_face(store: Store, folder: str, files: dict[str, File]) -> list[File] | None:
    """The files that ``save_to_disk`` lists; ``map`` leaves caches of other data beside them."""
    if "dataset_dict.json" in files:
        splits = sorted({name.partition("/")[0] for name in files if name.endswith("/state.json")})
        raise ValueError(
            f"{store.label(folder)} holds the splits {splits}; read one of those folders"
        )
    if "state.json" not in files or "dataset_info.json" not in files:
        return None
    text = store.call(store.fs.cat_file, files["state.json"].path)
    with naming(files["state.json"].label):
        try:
            return [files[entry["filename"]] for entry in json.loads(text)["_data_files"]]
        except (KeyError, TypeError) as error:
            raise ValueError(f"it lists a file that is missing, or none ({error})") from None


def _format_of(file: File, wanted: str | None) -> str | None:
    """A listed file's format; None, with a warning if it may be data, for one to pass over."""
    named = formats.by_suffix(file.path)
    if named and (named == wanted or wanted is None):
        return named
    if _NOTES.search(file.path) or not file.size:
        return None
    with opened(file) as handle:
        found = None if _LEFTOVERS.search(file.path) else formats.by_content(handle) or named
        if wanted and found == "npy":
            found = None
        if wanted and found and found != wanted:
            raise ValueError(formats.use_other_reader(found, wanted))
    if found is None:
        warnings.warn(
            f"{file.label} is not read: it is not a finished Parquet or Arrow file", stacklevel=2
        )
    return found


def _committed(store: Store, folder: str, files: dict[str, File], whole: bool) -> dict[str, File]:
    """One folder's files, less those that a write of ours did not commit."""
    parts = [match for name in files if (match := manifest.PART.fullmatch(name))]
    record = (
        manifest.read_manifest(store, folder)
        if parts or files.keys() & manifest.NAMES.values()
        else None
    )
    label = store.label(folder)
    if record is None:
        if any(part["run"] for part in parts):
            raise ValueError(
                f"{label} has parts but no manifest: its write has not finished, or failed"
            )
        return files
    if record.format not in ("parquet", "ipc"):
        return {name: file for name, file in files.items() if not manifest.PART.fullmatch(name)}
    if whole:
        manifest.require_whole(record, {name: file.size for name, file in files.items()}, label)
    stale = {part[0] for part in parts if part["run"] and part[0] not in record.files} | set(
        record.replaces
    )
    return {name: file for name, file in files.items() if name not in stale}


def _data_files(store: Store, found: Iterable[File], wanted: str | None, whole: bool) -> list[File]:
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    for file in found:
        folder, name = posixpath.split(file.path)
        folders[folder][name] = file
    groups = []
    for folder, files in folders.items():
        listed = _hugging_face(store, folder, files) if "state.json" in files else None
        if listed is not None:
            groups.append(listed)
            continue
        for name, file in _committed(store, folder, files, whole).items():
            if not _is_hidden(name) and _format_of(file, wanted):
                groups.append([file])
    return [
        file
        for group in sorted(filter(None, groups), key=lambda g: _natural(g[0].path))
        for file in group
    ]


def _folder(store: Store, folder: str) -> list[File]:
    def enter(name: str) -> bool:
        if name in _TABLE_FORMATS:
            raise ValueError(
                f"{store.label(folder)} is a {_TABLE_FORMATS[name]} table, whose files "
                "include deleted "
                "rows; pass the list of its current files"
            )
        return not _is_hidden(name)

    files = store.walk(folder, enter)
    if "dataset_dict.json" in files:
        _hugging_face(store, folder, files)
    return list(files.values())


def _glob(store: Store, pattern: str) -> list[File]:
    # Brackets are more often part of a name than a character class, so that is tried first.
    for attempt in dict.fromkeys([pattern.replace("[", "[[]"), pattern]):
        if store.is_local:
            matches = {path: store.stat(path) for path in glob.glob(attempt, recursive=True)}
        else:
            store.fs.invalidate_cache()
            listed = store.call(store.fs.glob, attempt, detail=True)
            matches = {
                p: None if i["type"] == "directory" else store.describe(p, i)
                for p, i in listed.items()
            }
        fixed = re.split(r"[*?[]", pattern)[0].count("/")
        found = {
            file.path: file
            for path, match in matches.items()
            if not any(map(_is_hidden, path.rstrip("/").split("/")[fixed:]))
            for file in ([match] if match else _folder(store, path))
        }
        if found:
            return list(found.values())
    return []


def _expand(store: Store, path: str, wanted: str | None) -> list[File]:
    path = manifest.standing(store, path)
    try:
        file = store.stat(path)
    except FileNotFoundError:
        if not re.search(r"[*?[]", path):
            raise
        files = _data_files(store, _glob(store, path), wanted, whole=False)
    else:
        if file:
            return [file]
        found = _folder(store, path)
        if wanted and (
            held := array_format({file.path.removeprefix(path + "/") for file in found})
        ):
            raise ValueError(f"{store.label(path)}: {formats.use_other_reader(held, wanted)}")
        files = _data_files(store, found, wanted, whole=True)
    if not files:
        kind = formats.TITLES[wanted] if wanted else "Parquet or Arrow"
        raise FileNotFoundError(errno.ENOENT, f"{store.label(path)}: no {kind} files are there")
    return files


def array_format(names: set[str]) -> str | None:
    """npy or zarr, if a folder with these files is such an output."""
    if any(manifest.PART.fullmatch(name) for name in names):
        return None
    return (
        "npy"
        if {"tensor.npy", "lengths.npy"} <= names
        else "zarr"
        if "tensor/zarr.json" in names
        else None
    )


def find_files(path: Any, wanted: str | None, options: Mapping[str, Any] | None) -> list[File]:
    paths = (
        list(path) if isinstance(path, Iterable) and not isinstance(path, str | bytes) else [path]
    )
    if not paths:
        raise ValueError("the list of paths is empty")
    stores: dict[str, Store] = {}  # one object for all the files, so that it is pickled once
    located = [locate(one, options) for one in paths]
    return [
        file
        for store, one in located
        for file in _expand(stores.setdefault(store.token, store), one, wanted)
    ]


def partition_values(files: list[File], key: str) -> pa.Array | None:
    """Each file's value of a Hive partition key: int64 if all are plain integers, else text."""
    values: list[str | None] = []
    for file in files:
        pairs = [step.partition("=") for step in file.path.split("/")[:-1]]
        own = [unquote(value) for name, equals, value in pairs if equals and unquote(name) == key]
        if not own:
            return None
        values.append(None if own[-1] in (_HIVE_NULL, "NULL") else own[-1])
    text = pa.array(values, pa.string())
    plain = all(value is None or re.fullmatch(r"-?[0-9]{1,18}", value) for value in values)
    return text.cast(pa.int64()) if plain else text
