"""Say what is at a path before it is read."""

from contextlib import suppress

from daskops.columns.dotted_paths import find_path
from daskops.formats.format import Format
from daskops.formats.source import Source
from daskops.formats.stored.list_candidates import UNTYPED, lists_in_file, lists_in_schema
from daskops.io import array_files, array_folders, data_files
from daskops.io.catalog import Catalog, holds_values
from daskops.io.readers import read_table
from daskops.storage.locations import Locations, StorageOptions, each_path

_MOST_FILES_DOUBTING_A_TYPE = 16  # a column may be empty in every one of thousands


def detect_format(
    path: Locations, *, raw: bool = False, storage_options: StorageOptions = None
) -> str:
    """Which reader a path needs: ``"parquet"``, ``"ipc"``, ``"npy"``, ``"zarr"`` or ``"array"``.

    ``"npy"`` is a folder of rows, and ``"array"`` is .npy files or SigMF recordings. ``"jsonl"``
    and ``"delta"`` are for `read_table` alone.

    Parameters
    ----------
    path
        A file, folder, glob, fsspec URL or list of them.
    raw
        Call files of no known format ``"array"`` too, where they would be an error.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> _ = do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens")
    >>> do.detect_format("tokens")
    'ipc'
    """
    listings = data_files.listed_or_delta(path, storage_options)
    if not isinstance(listings, list):
        return "delta"
    if data_files.holds_json_lines(listings):
        return "jsonl"
    if array_files.holds_arrays(listings, raw):
        return "array"
    return data_files.find_format(listings)[0].name


def _blanks(source: Source, columns: dict[str, str | None]) -> set[str]:
    """The columns that have no values in this file, which then has no say in their type."""
    blanks = set()
    for name, reason in columns.items():
        with suppress(ValueError):  # reading it will say what is wrong
            path = find_path(source.schema, name)
            if reason == UNTYPED or (
                path and not source.shows_items(path) and not holds_values(source, path)
            ):
                blanks.add(name)
    return blanks


def _with_types_from(
    columns: dict[str, str | None], blanks: set[str], source: Source, later: dict[str, str | None]
) -> tuple[dict[str, str | None], set[str]]:
    """Replace the blank columns with what a later file has under their names."""
    merged: dict[str, str | None] = {}
    still_blank: set[str] = set()
    for name, reason in columns.items():
        if name not in blanks:
            merged[name] = reason
            continue
        shown = {
            column: why for column, why in later.items() if f"{column}.".startswith(f"{name}.")
        }
        own_blanks = _blanks(source, shown)
        if not shown or (reason != UNTYPED and len(own_blanks) == len(shown)):
            shown = {name: reason}
            own_blanks = {name}
        merged |= shown
        still_blank |= own_blanks
    return merged, still_blank


def _in_array_folder(
    path: Locations, format: Format, options: StorageOptions
) -> dict[str, str | None]:
    folder = array_folders.open_folder(each_path(path)[0], format, options)
    name = array_folders.list_name(folder)
    return {} if name is None else {name: None}


def list_columns(
    path: Locations, *, complex: bool | None = None, storage_options: StorageOptions = None
) -> dict[str, str | None]:
    """The list columns at a path: None if usable as it is, or else why not.

    It goes by the first file that has values in a column, and by that file's first rows.

    Parameters
    ----------
    path
        A file, folder, glob, fsspec URL or list of them.
    complex
        As for `read_parquet`.
    storage_options
        Passed to fsspec.

    Examples
    --------
    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[1]], "words": [["a"]]}), "text.parquet")
    >>> do.list_columns("text.parquet")
    {'ids': None, 'words': 'its values are string, not numbers or bools'}
    """
    listings = data_files.listed_or_delta(path, storage_options)
    if not isinstance(listings, list) or data_files.holds_json_lines(listings):
        table = read_table(path, known_sizes=False, storage_options=storage_options)
        return lists_in_schema(table.schema, complex)
    format, listed = data_files.find_format(listings)
    if listed is None or format.opener is None:
        return _in_array_folder(path, format, storage_options)
    columns: dict[str, str | None] | None = None
    without_rows: dict[str, str | None] = {}
    for number, (file, keys) in enumerate(zip(listed.files, listed.keys), 1):
        only = data_files.DataFiles([file], [keys], [])
        (source,) = Catalog(
            data_files=only,
            format=data_files.format_of(file),
            names=None,
            row_filter=None,
            missing_columns="error",
        ).sources
        found_here = lists_in_file(source, complex)
        if not source.group_rows.any():
            without_rows = without_rows or found_here
            continue
        if columns is None:
            columns = found_here
            blanks = _blanks(source, found_here) if len(listed.files) > 1 else set()
        else:
            columns, blanks = _with_types_from(columns, blanks, source, found_here)
        if number >= _MOST_FILES_DOUBTING_A_TYPE:
            blanks = {name for name in blanks if columns[name] == UNTYPED}
        if not blanks:
            break
    return without_rows if columns is None else columns
