"""Turn a path, folder, glob or list into the files that it means, in order."""

import errno
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from daskops.storage import lakes, manifest
from daskops.storage.committed_parts import Details, Outputs, Standing, declared_in
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.locations import Locations, StorageOptions, each_path, is_one_path, locate
from daskops.storage.store import GLOB_CHARACTER, File, Store, is_hidden


class Listing(NamedTuple):
    """What one path means."""

    store: Store
    path: str
    files: list[File]
    is_one_file: bool = False
    is_folder: bool = False
    is_in_list: bool = False
    declared: Mapping[str, Details] = {}
    """The keys of the partitioned outputs that the files are of, by their labels."""


class _Match(NamedTuple):
    """All that is at one path, committed or not."""

    listing: Listing
    folders: dict[str, dict[str, File]]
    seen_whole: Iterable[str] = ()
    """The folders of which all the files are here."""
    walked: dict[str, File] | None = None
    """For a folder, its files by relative path."""


def natural_order(path: str) -> tuple[list[list[Any]], str]:
    """Sorts part.2 before part.10."""
    steps = [re.split(r"([0-9]+)", step) for step in path.split("/")]
    return [[int(run) if i % 2 else run for i, run in enumerate(step)] for step in steps], path


def _by_folder(files: Iterable[File]) -> dict[str, dict[str, File]]:
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    for file in files:
        folders[posixpath.dirname(file.path)][file.store.steps(file.path)[-1]] = file
    return folders


def _hugging_face(files: dict[str, File]) -> list[File] | None:
    """The files that ``save_to_disk`` lists; ``map`` leaves caches of other data beside them."""
    if "state.json" not in files or "dataset_info.json" not in files:
        return None
    state = files["state.json"]
    try:
        entries = json.loads(state.store.read_bytes(state.path))["_data_files"]
        return [files[entry["filename"]] for entry in entries]
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it lists a file that is missing, or none ({error!r})"
        raise ValueError(f"{state.label}: {problem}") from None


def _walk(store: Store, folder: str) -> dict[str, File]:
    def enter(name: str) -> bool:
        if lake := lakes.BY_HIDDEN_LOG.get(name):
            raise lake.refusal(f"{store.label(folder)}, or a folder in it,")
        return not is_hidden(name)

    files = store.walk(folder, enter)
    if "dataset_dict.json" in files:
        splits = sorted({name.partition("/")[0] for name in files if name.endswith("/state.json")})
        raise ValueError(
            f"{store.label(folder)} holds the splits {splits}; read one of those folders"
        )
    return files


def _glob(store: Store, pattern: str) -> tuple[list[File], set[str]]:
    """The files that match or are in a folder that does, and the folders that were seen whole."""
    named = set(store.steps(pattern))
    matched: list[File] = []
    walked: list[File] = []
    for path, file in store.glob(pattern).items():
        *folders, name = store.steps(path.rstrip("/"))
        if file is None:
            folders.append(name)
        if any(
            is_hidden(folder) and folder not in named and not _is_aside(folder)
            for folder in folders
        ):
            continue
        if file is None:
            walked += _walk(store, path).values()
        else:
            matched.append(file)
    return [*matched, *walked], set(_by_folder(walked))


def _is_aside(name: str) -> bool:
    return name.endswith(".daskops-earlier")


def _find(store: Store, path: str) -> _Match:
    path = store.standing(path)
    try:
        file = store.stat(path)
    except OSError as error:
        may_be_glob = error.errno in (errno.ENOENT, errno.EACCES) and GLOB_CHARACTER.search(path)
        if not may_be_glob:
            raise
        files, seen_whole = _glob(store, path)
        return _Match(Listing(store, path, []), _by_folder(files), seen_whole)
    if file is not None:
        return _Match(Listing(store, path, [file], is_one_file=True), _by_folder([file]))
    walked = _walk(store, path)
    folders = _by_folder(walked.values())
    return _Match(Listing(store, path, [], is_folder=True), folders, folders.keys(), walked)


def _standings(store: Store, matches: list[_Match]) -> dict[str, Standing]:
    """Of each folder. All of a store's paths are judged together, to look at each output once."""
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    for one in matches:
        for folder, files in one.folders.items():
            folders[folder] |= files
    seen_whole = {folder for one in matches for folder in one.seen_whole}
    listed = {folder for one in matches if not one.listing.is_one_file for folder in one.folders}
    walked = {one.listing.path.rstrip("/"): one.walked for one in matches if one.walked}
    outputs = Outputs(store, walked)

    def standing(folder: str) -> Standing:
        try:
            return outputs.standing(folder, folders[folder], folder in seen_whole)
        except OSError:  # named files may be read where their folder cannot be listed
            if folder in listed:
                raise
            return Standing(declared=declared_in(next(iter(folders[folder].values()))))

    return dict(zip(folders, overlapped(standing, folders, store.requests_at_once)))


def _committed(match: _Match, standings: dict[str, Standing]) -> Listing:
    def runs_of(folder: str) -> list[list[File]]:
        """A folder's files, in runs whose order must be kept."""
        files, stale = match.folders[folder], standings[folder].uncommitted
        if listing.is_one_file:
            # A list of an output's parts is often a shell's glob, so it is checked as a glob is.
            if not stale.isdisjoint(files):
                raise ValueError(
                    f"{listing.files[0].label} is no part of the output in its folder: its write "
                    "did not finish, or has been replaced"
                )
            return [listing.files]
        if (listed := _hugging_face(files)) is not None:
            return [listed] if listed else []
        ordered = {name: files[name] for name in standings[folder].order if name in files}
        others = [name for name in files.keys() - ordered.keys() - stale if not is_hidden(name)]
        return [*([list(ordered.values())] if ordered else []), *([files[name]] for name in others)]

    listing, store = match.listing, match.listing.store
    by_folder = overlapped(runs_of, match.folders, store.requests_at_once)
    runs = [run for of_folder in by_folder for run in of_folder]
    runs.sort(key=lambda run: natural_order("/".join(store.steps(run[0].path))))
    declared = dict(item for folder in match.folders for item in standings[folder].declared.items())
    return listing._replace(files=[file for run in runs for file in run], declared=declared)


def list_paths(path: Locations, options: StorageOptions) -> list[Listing]:
    located = [locate(one, options) for one in each_path(path)]
    return manifest.between_commits(lambda: _listings(located, is_one_path(path)))


def _listings(located: list[tuple[Store, str]], is_alone: bool) -> list[Listing]:
    if not located:
        raise ValueError("the list of paths is empty")
    # One object serves all of a store's files, so that it is pickled once.
    stores = {(store.token, type(store)): store for store, _ in located}
    width = min(store.requests_at_once for store in stores.values())
    matches = overlapped(
        lambda run: _find(stores[run[0].token, type(run[0])], run[1]), located, width
    )
    if is_alone and (alone := matches[0].listing).is_one_file:
        # It is not held to its output, so that what is left of a broken one can be saved.
        return [alone._replace(declared=declared_in(alone.files[0]))]
    by_store: dict[Store, list[_Match]] = defaultdict(list)
    for one in matches:
        by_store[one.listing.store].append(one)
    standings = dict(
        zip(by_store, overlapped(lambda run: _standings(*run), by_store.items(), width))
    )
    listings = overlapped(lambda one: _committed(one, standings[one.listing.store]), matches, width)
    return [listing._replace(is_in_list=not is_alone) for listing in listings]
