"""The ``daskops.*`` keys of ``dask.config``. They are read when a graph is built."""

import logging
import operator
from functools import cache
from typing import Any, Literal

import dask
from dask.utils import parse_bytes

from daskops.formats.limits import Limits
from daskops.graph.cluster import worker_sizes

# How docs/clusters.md sizes a worker: it begins to spill at a share of its limit, Python takes
# some of that, and each thread needs a few blocks.
_SPILLING_SHARE = 0.6
_PYTHON_BYTES = 300 * 10**6
_BLOCKS_A_THREAD = 5

dask.config.update_defaults(
    {
        "daskops": {
            "blocksize": "32MiB",
            "parquet": {"engine": "auto", "writer": "auto", "int96-unit": "ns"},
            "limits": {
                "footer": "256MiB",
                "page": "1GiB",
                "block": "16GiB",
                "join": "1GiB",
                "line": "128MiB",
            },
        }
    }
)


def _size(value: Any, name: str) -> int:
    try:
        size = parse_bytes(value) if isinstance(value, str | float) else operator.index(value)
    except (ValueError, TypeError, OverflowError):
        size = 0
    if size <= 0:
        raise ValueError(
            f"{name} must be a positive number of bytes, or like '32MiB', not {value!r}"
        )
    return size


def blocksize(value: int | str = "auto") -> int:
    if not (isinstance(value, str) and value == "auto"):
        return _size(value, "blocksize")
    size = _size(dask.config.get("daskops.blocksize"), "daskops.blocksize")
    # Blocks decide the order of seeded batches and of sums, so they never follow the workers.
    allowances = [
        (limit * _SPILLING_SHARE - _PYTHON_BYTES) / (threads * _BLOCKS_A_THREAD)
        for limit, threads in worker_sizes()
    ]
    if (fitting := max(int(min(allowances, default=size)) // 2**20, 2)) < size // 2**20 // 2:
        _advise(fitting)
    return size


@cache
def _advise(mebibytes: int) -> None:
    logging.getLogger("daskops").warning(
        "Some workers have too little memory a thread for blocks of the default size. If the data "
        "is large, set daskops.blocksize to %dMiB in dask.config, or use fewer threads.",
        mebibytes,
    )


def _limit(kind: str) -> int:
    key = f"daskops.limits.{kind}"
    return _size(dask.config.get(key), key)


def limits() -> Limits:
    return Limits(*map(_limit, Limits._fields))


def join_limit() -> int:
    return _limit("join")


def line_limit() -> int:
    return _limit("line")


def forces_pyarrow(job: Literal["engine", "writer"] = "engine") -> bool:
    """Whether all pages are left to pyarrow. The key "engine" covers writing too."""
    for key in dict.fromkeys([f"daskops.parquet.{job}", "daskops.parquet.engine"]):
        choice = dask.config.get(key)
        if choice not in ("auto", "pyarrow"):
            raise ValueError(f"{key} must be 'auto' or 'pyarrow', not {choice!r}")
        if choice == "pyarrow":
            return True
    return False


def int96_unit() -> str:
    unit = dask.config.get("daskops.parquet.int96-unit")
    if unit not in ("ns", "us", "ms", "s"):
        raise ValueError(
            f"daskops.parquet.int96-unit must be 'ns', 'us', 'ms' or 's', not {unit!r}"
        )
    return str(unit)
