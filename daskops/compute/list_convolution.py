"""Convolve or correlate each row with one array."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.broadcast_row import in_memory
from daskops.compute.list_calls import apply_to_list
from daskops.compute.list_reductions import require_numbers
from daskops.compute.operation import Call, Lengths, Operation
from daskops.kernels import signals
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.row_batches import Scratch
from daskops.plan.frame import Frame

# A row that gains no more bytes than this stays within a few times its weight.
_HARMLESS_GROWTH = 16


def _define_convolve(
    row: NDArray, taps: NDArray, mode: Any, correlates: bool, rows_come_first: bool
) -> NDArray:
    if not len(row):
        return taps[:0]
    wide = np.result_type(taps, float) if taps.dtype.kind in "fc" else taps.dtype
    first, second = (row, taps) if rows_come_first else (taps, row)
    function = np.correlate if correlates else np.convolve
    return function(first.astype(wide), second.astype(wide), mode).astype(taps.dtype)


def _result(_: NumpyType, taps: NDArray, **__: object) -> NumpyType:
    return NumpyType(taps.dtype, ())


CONVOLVE = Operation(
    name="convolve",
    kernel=signals.convolve,
    definition=_define_convolve,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=signals.convolved_lengths,
    result=_result,
    takes_nested=True,
    scratch=Scratch(per_value=8, per_row=40),
)


def convolve(rows: Frame, kernel: Any, mode: str, correlates: bool, rows_come_first: bool) -> Frame:
    name = "correlate" if correlates else "convolve"
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    if rows.list_type.inner:
        raise ValueError(
            f"np.{name} takes rows that are vectors, not of shape {rows.list_type.element_shape}; "
            "index the inner axes first, as in rows[:, :, 0]"
        )
    taps = np.atleast_1d(in_memory(kernel, "the kernel"))
    if taps.ndim > 1 or not len(taps):
        raise ValueError(f"the kernel must be a vector of some values, not of shape {taps.shape}")
    require_numbers(name, rows.list_type.dtype, taps.dtype)
    taps = taps.astype(np.convolve(np.ones(1, rows.list_type.dtype), taps[:1]).dtype)
    expands = (len(taps) - 1) * taps.itemsize > _HARMLESS_GROWTH
    order = {"correlates": correlates, "rows_come_first": rows_come_first}
    call = Call(replace(CONVOLVE, expands=expands), {"taps": taps, "mode": mode, **order}, name)
    return apply_to_list(call, rows)
