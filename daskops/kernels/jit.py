"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def jit(function: Kernel, **options: Any) -> Kernel:
    """Compile on first call. Serial: ``parallel=True`` can abort under Dask's threads."""
    options.setdefault("nogil", True)
    options["error_model"] = "numpy"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(**options)(function)


def jit_brief(function: Kernel) -> Kernel:
    """Like `jit`, for calls too short to be worth handing the GIL to another thread."""
    return jit(function, nogil=False)


def jit_reordering_sums(function: Kernel) -> Kernel:
    """Like `jit`, but additions may be reordered, which lets a sum use vector registers."""
    return jit(function, fastmath={"reassoc"})
