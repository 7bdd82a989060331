"""TensorFlow's element-wise ops: those on complex numbers, and those that classify floats."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from numpy.typing import ArrayLike, DTypeLike

from daskops.api.arguments import as_dtype
from daskops.api.collection_base import unwrapped, wrapped
from daskops.api.tensor_list import TensorList
from daskops.compute.array_steps import argument_of, map_entries
from daskops.compute.list_elementwise import map_values
from daskops.graph import streams
from daskops.graph.cluster import check_environment
from daskops.graph.entries import own_entries
from daskops.kernels import elementwise as kernels
from daskops.kernels.ndarrays import DType, is_float, part_dtype
from daskops.plan.inputs import as_lazy

Operand = da.Array | TensorList


def _as_operand(value: Any, *, assumes_nulls: bool = False) -> Operand:
    if isinstance(value, TensorList):
        return value
    if (lazy := as_lazy(value, assumes_nulls=assumes_nulls)) is not None:
        return lazy
    if not hasattr(value, "__array_function__"):  # arrays of other libraries stay in them
        value = np.asarray(value)
    return da.from_array(
        value, chunks=-1 if value.dtype.hasobject or not value.size else "auto", asarray=False
    )


def _on_block(*blocks: Any, kernel: Callable[..., Any]) -> Any:
    return kernel(*(np.asarray(block) if np.isscalar(block) else block for block in blocks))


def _map_kernel(name: str, kernel: Callable[..., Any], dtype: DType, *operands: Operand) -> Any:
    """Arrays among the operands must be chunked alike."""
    if any(isinstance(operand, TensorList) for operand in operands):
        return TensorList(map_values(name, kernel, *map(unwrapped, operands)))
    on_block = partial(_on_block, kernel=kernel)
    is_ours = any(map(own_entries, operands))
    if is_ours and (result := map_entries(name, on_block, *operands, token=f"op {dtype}")):
        return wrapped(result)
    check_environment()
    meta = meta_from_array(operands[0]).real.astype(dtype)  # of the blocks' own library
    axes = tuple(range(meta.ndim))
    # What map_blocks builds, less its concatenate=True, which stops it fusing with arithmetic.
    arguments = [part for operand in operands for part in (operand, axes)]
    return da.blockwise(
        on_block,
        axes,
        *arguments,
        token=name,
        meta=meta,
        align_arrays=False,
    )


def _complex_operand(name: str, value: Any) -> Operand:
    operand = _as_operand(value)
    if operand.dtype.name not in ("complex64", "complex128"):
        raise TypeError(f"{name} takes complex64 or complex128, not {operand.dtype}")
    return operand


def _to_real(kernel: Callable[..., Any], value: Any, tout: DTypeLike | None) -> Any:
    operand = _complex_operand(kernel.__name__, value)
    dtype = part_dtype(operand.dtype).newbyteorder("=") if tout is None else as_dtype(tout)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"tout must be float32 or float64, not {dtype}")
    is_rounded = dtype.itemsize < part_dtype(operand.dtype).itemsize
    name = kernel.__name__ + "-rounded" * is_rounded
    return _map_kernel(name, partial(kernel, tout=dtype), dtype, operand)


def real(input: Any, tout: DTypeLike | None = None) -> Any:
    """The real part. TensorFlow's ``Real``.

    Parameters
    ----------
    input
        complex64 or complex128: an array, or a `TensorList`, which gives a `TensorList`.
    tout
        float32 or float64; by default the input's precision.

    Examples
    --------
    >>> do.real([-2.25 + 4.75j, 3.25 + 5.75j]).compute()
    array([-2.25,  3.25])
    """
    return _to_real(kernels.real, input, tout)


def imag(input: Any, tout: DTypeLike | None = None) -> Any:
    """The imaginary part. TensorFlow's ``Imag``.

    Parameters
    ----------
    input
        complex64 or complex128: an array, or a `TensorList`, which gives a `TensorList`.
    tout
        float32 or float64; by default the input's precision.

    Examples
    --------
    >>> do.imag([-2.25 + 4.75j, 3.25 + 5.75j]).compute()
    array([4.75, 5.75])
    """
    return _to_real(kernels.imag, input, tout)


def complex_abs(x: Any, tout: DTypeLike | None = None) -> Any:
    """The magnitude, with no overflow or underflow on the way. TensorFlow's ``ComplexAbs``.

    It is infinite if either part is, even beside NaN. complex64 is computed in float64 and rounded
    once.

    Parameters
    ----------
    x
        complex64 or complex128: an array, or a `TensorList`, which gives a `TensorList`.
    tout
        float32 or float64; by default the input's precision.

    Examples
    --------
    >>> do.complex_abs([3 + 4j, np.complex128("inf+nanj")]).compute()
    array([ 5., inf])
    """
    return _to_real(kernels.complex_abs, x, tout)


def angle(input: Any, tout: DTypeLike | None = None) -> Any:
    """The argument, in radians from -pi to pi. TensorFlow's ``Angle``.

    Parameters
    ----------
    input
        complex64 or complex128: an array, or a `TensorList`, which gives a `TensorList`.
    tout
        float32 or float64; by default the input's precision.

    Examples
    --------
    >>> do.angle([1 + 0j, 1j]).compute()
    array([0.        , 1.57079633])
    """
    return _to_real(kernels.angle, input, tout)


def conj(input: Any) -> Any:
    """The complex conjugate. TensorFlow's ``Conj``.

    Parameters
    ----------
    input
        complex64 or complex128: an array, or a `TensorList`, which gives a `TensorList`.

    Examples
    --------
    >>> do.conj([1 + 2j]).compute()
    array([1.-2.j])
    """
    operand = _complex_operand("conj", input)
    return _map_kernel("conj", kernels.conj, operand.dtype.newbyteorder("="), operand)


def _paired(real: Any, imag: Any, check_axes: tuple[int, ...]) -> Any:
    if any(real.shape[axis] != imag.shape[axis] for axis in check_axes):
        raise ValueError(
            f"blocks of real and imag have the shapes {real.shape} and {imag.shape}; "
            "call compute_chunk_sizes() on both"
        )
    return kernels.make_complex(real, imag)


def _complex_of_arrays(real: da.Array, imag: da.Array, dtype: DType) -> da.Array:
    if math.isnan(real.size) != math.isnan(imag.size) and 1 not in (real.size, imag.size):
        real, imag = (
            part.copy().compute_chunk_sizes() if math.isnan(part.size) else part
            for part in (real, imag)
        )
    rank = max(real.ndim, imag.ndim)
    real, imag = (
        part[(None,) * (rank - part.ndim)] if part.ndim < rank else part for part in (real, imag)
    )
    unknown = []
    for axis, sizes in enumerate(zip(real.shape, imag.shape)):
        is_unknown = math.isnan(sum(sizes))
        if 1 in sizes or sizes[0] == sizes[1]:
            continue
        if not is_unknown or real.numblocks[axis] != imag.numblocks[axis]:
            advice = "; call compute_chunk_sizes() on both" if is_unknown else ""
            raise ValueError(f"real {real.shape} and imag {imag.shape} do not broadcast{advice}")
        unknown.append(axis)
    chunks = {
        axis: real.chunks[axis]
        for axis in range(rank)
        if real.shape[axis] == imag.shape[axis] and axis not in unknown
    }
    imag = (
        imag.rechunk(chunks)
        if any(imag.chunks[axis] != wanted for axis, wanted in chunks.items())
        else imag
    )
    result = _map_kernel("complex", partial(_paired, check_axes=tuple(unknown)), dtype, real, imag)
    chunks_of = [(imag if real.shape[axis] == 1 else real).chunks[axis] for axis in range(rank)]
    return da.Array(result.dask, result.name, tuple(chunks_of), meta=result)


def complex(real: Any, imag: Any) -> Any:
    """Complex numbers from their parts, which broadcast. TensorFlow's ``Complex``.

    Parameters
    ----------
    real, imag
        Both float32 or both float64. A Python number takes the other's dtype.

    Examples
    --------
    >>> do.complex([1.0, 2.0], [float("inf"), 0.5]).compute()
    array([1.+infj, 2.+0.5j])
    """
    typed = [
        part.dtype for part in (real, imag) if hasattr(part, "dtype") and part.dtype.kind == "f"
    ]
    real, imag = (
        _as_operand(np.asarray(part, *typed[:1]) if type(part) in (int, float) else part)
        for part in (real, imag)
    )
    if real.dtype.name != imag.dtype.name or real.dtype.name not in ("float32", "float64"):
        raise TypeError(
            f"complex takes two float32 or two float64, not {real.dtype} and {imag.dtype}"
        )
    dtype = np.result_type(real.dtype, np.complex64)
    if isinstance(real, da.Array) and isinstance(imag, da.Array):
        is_ours = own_entries(real) or own_entries(imag)
        if is_ours and (result := map_entries("complex", kernels.make_complex, real, imag)):
            return wrapped(result)
        return _complex_of_arrays(real, imag, dtype)
    return _map_kernel("complex", kernels.make_complex, dtype, real, imag)


_PARTS = "real", "imag"


def _classify(kernel: Callable[..., Any], value: ArrayLike, other_kinds: str = "") -> Any:
    operand = _as_operand(value, assumes_nulls=True)
    name = kernel.__name__
    if not is_float(operand.dtype) and operand.dtype.kind not in other_kinds:
        wanted = (
            "numbers"
            if other_kinds
            else f"floats, as in TensorFlow (np.{name.replace('_', '')} takes more)"
        )
        raise TypeError(f"{name} takes {wanted}, not {operand.dtype}")
    entries = own_entries(operand)
    if entries and (part := entries.stream.label) in _PARTS and (whole := argument_of(entries)):
        # The kernel can look at one part of complex numbers, which then need not be copied out.
        stream = streams.apply(f"{part}-{name}", kernel, whole, token=part, part=part)
        return wrapped(entries._replace(stream=stream, dtype=np.dtype(bool)))
    return _map_kernel(name, kernel, np.dtype(bool), operand)


def is_inf(x: ArrayLike) -> Any:
    """Whether each value is infinite. TensorFlow's ``IsInf``.

    Parameters
    ----------
    x
        An array, or a `TensorList`, which gives a `TensorList`. It may have any dtype that
        ``np.isinf`` takes, or bfloat16.

    Examples
    --------
    >>> do.is_inf([5.0, float("-inf"), float("nan")]).compute()
    array([False,  True, False])
    """
    return _classify(kernels.is_inf, x, other_kinds="biucmM")


def is_nan(x: ArrayLike) -> Any:
    """Whether each float is NaN. TensorFlow's ``IsNan``.

    Parameters
    ----------
    x
        Floats: an array, or a `TensorList`, which gives a `TensorList`.

    Examples
    --------
    >>> do.is_nan([5.0, float("-inf"), float("nan")]).compute()
    array([False, False,  True])
    """
    return _classify(kernels.is_nan, x)


def is_finite(x: ArrayLike) -> Any:
    """Whether each float is neither infinite nor NaN. TensorFlow's ``IsFinite``.

    Parameters
    ----------
    x
        Floats: an array, or a `TensorList`, which gives a `TensorList`.

    Examples
    --------
    >>> do.is_finite([5.0, float("-inf"), float("nan")]).compute()
    array([ True, False, False])
    """
    return _classify(kernels.is_finite, x)
