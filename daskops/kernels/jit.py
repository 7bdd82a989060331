"""The one way that loops are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

Kernel = Callable[..., Any]


def _fingerprint() -> str:
    """Stands for the source of every loop, and so for all that one loop may call."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("*/*jit.py"), *package.glob("*/*/*jit.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


_FINGERPRINT = _fingerprint()


class _OptionalCache(FunctionCache):
    """A cache whose failures, such as a full disk or a damaged file, only cost time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def jit(function: Kernel, **options: Any) -> Kernel:
    """Compile on first call. Serial: ``parallel=True`` can abort under Dask's threads."""
    # numba notices a change to a loop's own file only. The name goes into the cache's key.
    function.__qualname__ += f"_{_FINGERPRINT}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = _OptionalCache(function)
    return compiled


def jit_in_place(function: Kernel) -> Kernel:
    """For a function that neither makes nor returns an array: it compiles in much less time."""
    return jit(function, _nrt=False)


def jit_inner(function: Kernel, **options: Any) -> Kernel:
    """For a function that only compiled code calls, which halves the time to compile it."""
    return jit(function, no_cpython_wrapper=True, **options)


def jit_leaf(function: Kernel, **options: Any) -> Kernel:
    """Like `jit_inner`, if it neither makes nor returns an array: it then counts no references."""
    return jit_inner(function, _nrt=False, **options)


def jit_inline(function: Kernel) -> Kernel:
    """Like `jit_leaf`, for a step of an inner loop. It becomes part of its caller."""
    return jit_leaf(function, forceinline=True)


def jit_reordering_sums(function: Kernel) -> Kernel:
    """Like `jit`, but additions may be reordered, which lets a sum use vector registers."""
    return jit(function, fastmath={"reassoc"})
