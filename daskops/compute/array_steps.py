"""Extend the stream behind an array: element-wise steps, indexing and reductions.

Each function gives None where it does not apply. Dask then does the job, or raises its own error.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from operator import getitem, itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from daskops.compute.list_elementwise import call
from daskops.compute.list_reductions import Axis, empty_result, normalised_axes, over_blocks
from daskops.graph import streams
from daskops.graph.alignment import check_size, common_partitioning
from daskops.graph.entries import Entries, entries_of, own_entries
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Mapped, Stream
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.reductions import REDUCTIONS

# A reduction along axis 0 keeps an entry for each block until the last. More are left to Dask.
_MOST_SUMMARY_VALUES = 2**22
# One that skips NaN takes each of those entries by itself.
_MOST_LANES_WITH_NAN = 256
_BATCH_BYTES = 2**17
_SCALARS = bool | int | float | complex | str | bytes | np.generic | None


def _as_operand(value: object) -> Any:
    """Entries, a constant, or NotImplemented for what only Dask can take."""
    if (entries := own_entries(value)) is not None:
        return entries
    if isinstance(value, da.Array):
        is_whole = value.npartitions == 1 and not math.isnan(value.size)
        return entries_of(value) if is_whole and type(value._meta) is np.ndarray else NotImplemented
    if isinstance(value, _SCALARS):
        return value
    return np.asarray(value) if type(value) in (np.ndarray, list, tuple) else NotImplemented


def _is_cut(operand: object, ndim: int) -> bool:
    """Whether it has rows of the result, and is not the same for all of them."""
    is_full = isinstance(operand, Entries) and 0 < operand.ndim == ndim
    return is_full and operand.rows.sizes != (1,)  # type: ignore[attr-defined]


def _lined_up(operands: Sequence[Entries]) -> list[Entries] | None:
    """In the same blocks. They are measured unless they are known to be of the same rows."""
    first = operands[0].rows
    if all(first.equals(entries.rows) for entries in operands):
        return list(operands)
    if len({sum(entries.rows.measure()) for entries in operands}) > 1:
        return None
    changes = common_partitioning([("", entries.rows) for entries in operands])
    return [
        entries._replace(stream=change.stream(entries.stream), partitioning=change.partitioning)
        if change
        else entries
        for entries, change in zip(operands, changes)
    ]


def _sample(operand: Any, ndim: int) -> Any:
    """What stands for an operand while the result's type is found; NotImplemented if it cannot."""
    if not isinstance(operand, Entries):
        has_rows = 0 < np.ndim(operand) == ndim and len(operand) != 1
        return NotImplemented if has_rows else operand
    if _is_cut(operand, ndim):
        return np.empty((0, *operand.inner), operand.dtype)
    sizes = operand.rows.sizes if operand.ndim else ()
    if sizes is None or operand.stream.count > 1 or operand.dtype.hasobject:
        return NotImplemented
    return np.broadcast_to(np.ones((), operand.dtype), (*sizes, *operand.inner))


def _on_blocks(
    *blocks: Any, function: Callable[..., Any], constants: dict[int, Any], cut: Sequence[int]
) -> Any:
    """Constants and cut operands are told by their positions among the function's arguments."""
    arguments = list(blocks)
    for position, constant in constants.items():
        arguments.insert(position, constant)
    for position in cut[1:]:  # or NumPy might broadcast one row
        check_size(len(arguments[position]), len(arguments[cut[0]]), "an operand")
    return call(function, arguments) if cut else function(*arguments)


def map_entries(
    label: str, function: Callable[..., Any], *arguments: Any, token: str | None = None
) -> Entries | None:
    """``function(*arguments)`` block by block, for one that treats each row by itself.

    A `token` stands for the function, which is then not hashed.
    """
    operands = list(map(_as_operand, arguments))
    if any(operand is NotImplemented for operand in operands):
        return None
    ndim = max(getattr(operand, "ndim", 0) for operand in operands)
    samples = [_sample(operand, ndim) for operand in operands]
    if any(sample is NotImplemented for sample in samples):
        return None
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = function(*samples)
    except (TypeError, ValueError, IndexError, ArithmeticError):
        return None
    if not isinstance(result, np.ndarray | np.generic):
        return None
    cut = [position for position, operand in enumerate(operands) if _is_cut(operand, ndim)]
    if (lined := _lined_up([operands[position] for position in cut]) if cut else []) is None:
        return None
    for position, entries in zip(cut, lined):
        operands[position] = entries
    # Copies, since users may change their arrays before this is computed.
    constants = {
        n: copy(constant)
        for n, constant in enumerate(operands)
        if not isinstance(constant, Entries)
    }
    inputs = [operand.stream for operand in operands if isinstance(operand, Entries)]
    if token is None and getattr(np, label, None) is not function:
        token = tokenize(function)
    token = f"{token} {constants and tokenize(constants)}"
    options: dict[str, Any] = {"function": function, "constants": constants, "cut": cut}
    stream = streams.annotated(streams.apply(label, _on_blocks, *inputs, token=token, **options))
    if not cut:
        return Entries.whole(stream, result.dtype, result.shape)
    return Entries(stream, lined[0].partitioning, result.dtype, result.shape[1:])


def _in_batches(block: NDArray, function: Callable[[NDArray], NDArray]) -> NDArray:
    """So that NumPy's temporaries stay in the processor's cache, and take no new pages."""
    step = max(_BATCH_BYTES // max(block[:1].nbytes, 1), 1)
    first = function(block[:step])
    out = allocate((len(block), *first.shape[1:]), first.dtype)
    out[:step] = first
    for start in range(step, len(block), step):
        out[start : start + step] = function(block[start : start + step])
    return out


def transform_entries(
    function: Callable[..., NDArray],
    a: Entries,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: object = None,
) -> Entries | None:
    """A Fourier transform along an inner axis."""
    if out is not None or a.ndim < 2 or axis in (0, -a.ndim):
        return None
    transform = partial(_in_batches, function=partial(function, n=n, axis=axis, norm=norm))
    return map_entries(function.__name__, transform, a)


def argument_of(entries: Entries) -> Stream | None:
    """The stream that `map_entries` made these of, if it had that one argument."""
    stream = entries.stream
    if not isinstance(stream, Mapped) or getattr(stream.function, "func", None) is not _on_blocks:
        return None
    return stream.inputs[0] if len(stream.inputs) == 1 else None


def _chosen(block: NDArray, mask: NDArray) -> NDArray:
    check_size(len(mask), len(block), "the mask")
    return block[mask]


def _masked(entries: Entries, mask: Entries) -> Entries | None:
    if not 0 < mask.ndim <= entries.ndim or mask.inner != entries.inner[: len(mask.inner)]:
        return None
    if (lined := _lined_up([entries, mask])) is None:
        return None
    entries, mask = lined
    counter = streams.apply("count-kept", np.count_nonzero, mask.stream, token="")
    stream = streams.apply("filter", _chosen, entries.stream, mask.stream)
    kept = Partitioning.unknown(counter, entries.rows.blocksize)
    return Entries(stream, kept, entries.dtype, entries.inner[len(mask.inner) :])


def index_entries(entries: Entries, key: Any) -> Entries | None:
    """By a lazy mask, or by a basic index that takes all the rows."""
    if isinstance(key, da.Array):
        is_mask = key.dtype == bool and key.ndim and not any(map(math.isnan, _inner(key)))
        return _masked(entries, entries_of(key)) if is_mask else None
    parts = key if isinstance(key, tuple) else (key,)
    ends = [
        end
        for part in parts
        if isinstance(part, slice)
        for end in (part.start, part.stop, part.step)
    ]
    others = [part for part in parts if not isinstance(part, slice) and part is not Ellipsis]
    if not all(part is None or type(part) is int for part in (*ends, *others)):
        return None
    axes = sum(part is not None and part is not Ellipsis for part in parts)
    first = parts[0] if parts else Ellipsis
    takes_all = first == slice(None) or (first is Ellipsis and axes < entries.ndim)
    if entries.ndim and not takes_all:
        return None
    return map_entries(getitem.__name__, itemgetter(key), entries)


def _inner(array: da.Array) -> Sequence[float]:
    entries = own_entries(array)
    return array.shape[1:] if entries is None else entries.inner


def reduce_entries(
    entries: Entries,
    name: str,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    ddof: float = 0,
) -> Entries | None:
    reduction, kind = REDUCTIONS[name], entries.dtype.kind
    if not entries.ndim or not (kind in "biufc" or (kind in "mM" and name in ("min", "max"))):
        return None
    if dtype is not None and np.dtype(dtype).kind not in (
        "biufc" if reduction.identity is not None else "fc"
    ):
        return None
    axis = tuple(axis) if isinstance(axis, list) else axis
    if isinstance(axis, tuple) and not axis:
        return None
    axes = tuple(range(entries.ndim)) if axis is None else normalised_axes(axis, entries.ndim)
    if axes[0]:
        dtype_option: dict[str, Any] = {"dtype": dtype} if dtype is not None else {}
        dtype_option |= {"ddof": ddof} if ddof else {}
        along = partial(reduction.numpy, axis=axis, keepdims=keepdims, **dtype_option)
        return map_entries(name, along, entries)
    lanes = math.prod(size for axis, size in enumerate(entries.inner, 1) if axis not in axes)
    is_too_wide = lanes * entries.stream.count > _MOST_SUMMARY_VALUES or (
        name.startswith("nan") and lanes > _MOST_LANES_WITH_NAN
    )
    if not lanes or is_too_wide:
        return None
    options = reduction.options_for(entries.dtype, dtype, ddof=ddof)
    has_none = name.endswith(("min", "max"))
    empty = None if has_none else empty_result(reduction.identity, options.dtype)
    return over_blocks(entries, name, axes, bool(keepdims), options, empty, "the array")
