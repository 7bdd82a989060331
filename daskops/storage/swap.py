"""Put one folder in another's place, in a single step where the system can."""

import ctypes
import os
import shutil
import sys

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def _exchange(first: str, second: str) -> bool:
    if sys.platform == "win32":
        return False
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
    if _exchange(new, path):
        return
    shutil.rmtree(aside, ignore_errors=True)
    os.rename(path, aside)
    try:
        os.rename(new, path)
    except BaseException:
        if not os.path.lexists(path):
            os.rename(aside, path)
        raise
