"""Wait until files and folders would survive a power cut."""

import errno
import fcntl
import os
import sys
from contextlib import suppress

# What a file system that cannot sync answers. There is nothing to wait for on one.
_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOSYS


def sync_file(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's own cache
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def sync_folder(path: str) -> None:
    """Its names, and not the files that have them."""
    with suppress(PermissionError):  # a drop box cannot be read
        sync_file(path)


def sync_tree(root: str, with_files: bool) -> None:
    for folder, _, names in os.walk(root, topdown=False):
        for name in names if with_files else ():
            sync_file(os.path.join(folder, name))
        sync_folder(folder)
