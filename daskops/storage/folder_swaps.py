"""Put one folder in another's place in a single step, and make the folders for that of links."""

import ctypes
import os
import shutil
from collections.abc import Callable
from contextlib import suppress

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def exchange(first: str, second: str) -> bool:
    library = ctypes.CDLL(None)
    one = os.fsencode(first)
    other = os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(one, other, _EXCHANGE)


def replace_folder(new: str, path: str, aside: str) -> None:
    """Move `new` to `path`. What was there ends up at `new` or at `aside`."""
    if not os.path.lexists(path):
        os.rename(new, path)
        return
    shutil.copymode(path, new)
    if exchange(new, path):
        return
    shutil.rmtree(aside, ignore_errors=True)
    os.rename(path, aside)
    try:
        os.rename(new, path)
    except BaseException:
        if not os.path.lexists(path):
            os.rename(aside, path)
        raise


def link_tree(source: str, target: str, is_wanted: Callable[[str], bool], below: str = "") -> None:
    """Link the wanted files into a folder. They stay the same files, so readers' plans hold.

    `is_wanted` gets a file's path, after `below`. A folder that is left with nothing is left out.
    """
    os.makedirs(target, exist_ok=True)
    shutil.copymode(source, target)
    with os.scandir(source) as entries:
        for entry in entries:
            path, new = below + entry.name, f"{target}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                link_tree(entry.path, new, is_wanted, f"{path}/")
                if not os.listdir(new):
                    os.rmdir(new)
            elif is_wanted(path):
                with suppress(FileExistsError):  # from an earlier try
                    os.link(entry.path, new, follow_symlinks=False)
