"""Element-wise kernels. A block that is not NumPy's is computed by its own library."""

import sys
from typing import Any

import numpy as np

from daskops.kernels.arrays import DType, NDArray, kernel_input
from daskops.kernels.memory import allocate

_MAGNITUDE_BITS = np.uint16(0x7FFF)
_INFINITY_BITS = {"float16": np.uint16(0x7C00), "bfloat16": np.uint16(0x7F80)}


def _is_numpy(block: Any) -> bool:
    return type(block) in (np.ndarray, np.memmap)


def _part(block: Any, index: int, tout: DType) -> Any:
    # Always a copy: a view would keep the whole complex block alive, unknown to Dask.
    if _is_numpy(block) and block.dtype == np.complex64 and tout == np.float32:
        from daskops.kernels import elementwise_jit

        out = allocate(block.shape, tout)
        parts = kernel_input(block).reshape(-1).view(tout)
        elementwise_jit.every_other(parts[index:], out.reshape(-1))
        return out
    with np.errstate(over="ignore"):
        return (block.imag if index else block.real).astype(tout)


def real(block: Any, tout: DType) -> Any:
    return _part(block, 0, tout)


def imag(block: Any, tout: DType) -> Any:
    return _part(block, 1, tout)


def conj(block: Any) -> Any:
    return np.conjugate(block)


def angle(block: Any, tout: DType) -> Any:
    if _is_numpy(block):  # NumPy widens a few values at a time, and not the whole block
        return np.arctan2(block.imag, block.real, dtype=float, out=allocate(block.shape, tout))
    wide = block.astype(np.complex128, copy=False)
    return np.arctan2(wide.imag, wide.real).astype(tout, copy=False)


def complex_abs(block: Any, tout: DType) -> Any:
    if _is_numpy(block) and block.dtype == np.complex64:
        from daskops.kernels import elementwise_jit

        out = allocate(block.shape, tout)
        parts = kernel_input(block).reshape(-1).view(np.float32)
        flat = out.reshape(-1)
        word = f"u{tout.itemsize}"
        elementwise_jit.magnitudes(parts, flat, flat.view(word), tout.type(np.inf).view(word))
        return out
    with np.errstate(over="ignore"):
        return np.abs(block.astype(np.complex128, copy=False)).astype(tout, copy=False)


def make_complex(real: Any, imag: Any) -> Any:
    # Never real + 1j * imag, which turns an infinite part into NaN.
    owner = next((part for part in (real, imag) if not isinstance(part, np.ndarray)), real)
    library = sys.modules[type(owner).__module__.partition(".")[0]]
    if hasattr(library, "elemwise"):  # sparse arrays cannot be assigned to
        return library.elemwise(make_complex, real, imag)
    shape = np.broadcast_shapes(real.shape, imag.shape)
    out = np.empty_like(owner, np.result_type(real.dtype, np.complex64), order="C", shape=shape)
    out.real, out.imag = real, imag
    if np.ma.isMaskedArray(real) or np.ma.isMaskedArray(imag):
        return np.ma.masked_array(out, np.ma.getmaskarray(real) | np.ma.getmaskarray(imag))
    return out


def _half_bits_between(block: NDArray, low: np.uint16, high: np.uint16) -> NDArray:
    from daskops.kernels import elementwise_jit

    out = allocate(block.shape, bool)
    bits = kernel_input(block).reshape(-1).view(np.uint16)
    elementwise_jit.magnitude_bits_between(bits, low, high, out.reshape(-1))
    return out


def _infinity_bits(block: Any) -> np.uint16 | None:
    """Infinity's bits for 16-bit floats, which NumPy tests slowly, one conversion at a time."""
    if _is_numpy(block) and block.dtype.itemsize == 2 and block.dtype.isnative:
        return _INFINITY_BITS.get(block.dtype.name)
    return None


def _classify(test: np.ufunc, block: Any) -> Any:
    return (
        test(block, out=allocate(block.shape, bool)) if type(block) is np.ndarray else test(block)
    )


def is_inf(block: Any) -> Any:
    if (infinity := _infinity_bits(block)) is None:
        return _classify(np.isinf, block)
    return _half_bits_between(block, infinity, infinity)


def is_nan(block: Any) -> Any:
    if (infinity := _infinity_bits(block)) is None:
        return _classify(np.isnan, block)
    return _half_bits_between(block, infinity + np.uint16(1), _MAGNITUDE_BITS)


def is_finite(block: Any) -> Any:
    if (infinity := _infinity_bits(block)) is None:
        return _classify(np.isfinite, block)
    return _half_bits_between(block, np.uint16(0), infinity - np.uint16(1))


def allocate_like(block: NDArray, init: bool, result_dtype: DType) -> NDArray:
    """New, writable memory in the shape of `block`."""
    if result_dtype.kind == "O":  # TensorFlow's strings, which are never uninitialised
        return np.full(block.shape, "", result_dtype)
    return (np.zeros if init else np.empty)(block.shape, result_dtype)
