"""``np.interp`` of a list's values, or between points that differ from row to row."""

from functools import partial
from typing import Any

import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.broadcast_row import in_each_row, in_memory
from daskops.compute.list_calls import apply
from daskops.compute.list_elementwise import map_values
from daskops.compute.list_lookups import shared
from daskops.compute.operation import Call, Lengths, Operation
from daskops.graph.entries import Entries
from daskops.kernels import interpolation
from daskops.kernels.interpolation import Outside, result_dtype
from daskops.kernels.ndarrays import DType, NDArray
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_batches import Scratch
from daskops.plan.frame import Frame


def _define(xp: NDArray, fp: NDArray, x: NDArray, outside: Outside) -> NDArray:
    if not len(xp):
        return np.full(x.shape, np.nan, result_dtype(fp.dtype))
    return np.asarray(np.interp(x, xp, fp, *outside))


def _define_on_grid(xp: NDArray, fp: NDArray, grid: NDArray, outside: Outside) -> NDArray:
    return _define(xp, fp, grid, outside)


AT_OWN_PLACES = Operation(
    name="interp",
    kernel=interpolation.at_own_places,
    definition=_define,
    lengths=Lengths.SAME,
    follows=2,
    scratch=Scratch(per_value=32),
)
ON_GRID = Operation(
    name="interp-on-grid",
    kernel=interpolation.on_grid,
    definition=_define_on_grid,
    lengths=Lengths.REMOVED,
    takes_nested=True,
    scratch=Scratch(per_value=32),
)


def _entry(operand: Frame | NDArray) -> NumpyType:
    if isinstance(operand, Frame):
        return operand.list_type.leaf
    return NumpyType(operand.dtype, operand.shape[1:])


def _check(x: Frame | NDArray, xp: Frame | NDArray, fp: Frame | NDArray) -> None:
    for name, operand in {"x": x, "xp": xp, "fp": fp}.items():
        dtype = _entry(operand).dtype
        wanted = result_dtype(dtype) if name == "fp" else np.dtype(float)
        if not np.can_cast(dtype, wanted):
            raise TypeError(f"np.interp takes {name} as {wanted}, not {dtype}; cast it with astype")
        is_scalar = isinstance(operand, np.ndarray) and not operand.ndim
        if name != "x" and (is_scalar or _entry(operand).inner):
            raise ValueError(f"{name} must be a vector, or a list whose rows are vectors")
    ranks = {operand.list_type.ragged_rank for operand in (xp, fp) if isinstance(operand, Frame)}
    if len(ranks) > 1:
        raise ValueError("xp and fp must be ragged at equally many levels")


def _outside(left: Any, right: Any, period: Any, heights: DType) -> Outside:
    if period is not None:  # NumPy then has no use for left and right
        if np.ndim(period) or not np.isfinite(period) or not period:
            raise ValueError(f"period must be a finite number other than 0, not {period!r}")
        return Outside(None, None, abs(float(period)))
    # NumPy checks the two, and converts them.
    ends = np.interp([-1, 1], [0], np.zeros(1, heights), left, right).tolist()
    return Outside(None if left is None else ends[0], None if right is None else ends[1], None)


def _quietly(x: NDArray, xp: NDArray, fp: NDArray, outside: Outside) -> NDArray:
    with np.errstate(invalid="ignore"):  # an infinite x has no remainder
        return np.asarray(np.interp(x, xp, fp, *outside))


def _between_fixed_points(x: Frame, xp: NDArray, fp: NDArray, outside: Outside) -> Frame:
    if len(xp) != len(fp) or not len(xp):
        raise ValueError(
            f"xp and fp must be equally long and not empty; their lengths are {len(xp)} and "
            f"{len(fp)}"
        )
    xp, fp = xp.astype(float), fp.astype(result_dtype(fp.dtype))
    as_row = Ragged(xp, np.array([len(xp)]), name_row=lambda _: "the array given")
    interpolation.require_order(as_row, outside.period)
    return map_values("interp", partial(_quietly, outside=outside), x, shared(xp), shared(fp))


def interp(x: Any, xp: Any, fp: Any, left: Any, right: Any, period: Any) -> Frame | Entries:
    """At least one of the first three is a list."""
    x, xp, fp = (
        operand if isinstance(operand, Frame) else in_memory(operand, name)
        for name, operand in {"x": x, "xp": xp, "fp": fp}.items()
    )
    _check(x, xp, fp)
    outside = _outside(left, right, period, _entry(fp).dtype)
    if isinstance(xp, np.ndarray) and isinstance(fp, np.ndarray):
        return _between_fixed_points(x, xp, fp, outside)
    xp = in_each_row(xp, fp, "xp") if isinstance(xp, np.ndarray) else xp
    fp = in_each_row(fp, xp, "fp") if isinstance(fp, np.ndarray) else fp
    if isinstance(x, Frame):
        return apply(Call(AT_OWN_PLACES, {"outside": outside}), xp, fp, x)
    return apply(Call(ON_GRID, {"grid": x.astype(float), "outside": outside}), xp, fp)
