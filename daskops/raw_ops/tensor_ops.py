"""The ops that need no list. An element-wise one that is given a `TensorList` returns one."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from daskops.api import elementwise_ops, empty_op
from daskops.api.dask_array import Array
from daskops.api.tensor_list import TensorList
from daskops.graph.entries import Dense
from daskops.kernels.ndarrays import DType, is_float, part_dtype
from daskops.raw_ops.tensorflow_arguments import (
    DTypeArgument,
    as_dtype,
    as_integers,
    as_tensor,
    is_python_value,
)

Operand: TypeAlias = ArrayLike | TensorList
Result: TypeAlias = Array | TensorList


def _operand(value: Operand) -> Dense | TensorList:
    return value if isinstance(value, TensorList) else as_tensor(value)


def _result(value: Dense | TensorList) -> Result:
    return value if isinstance(value, TensorList) else Array.of(value)


def _to_real(
    op: Callable[..., Dense | TensorList], value: Operand, tout: DTypeArgument | None
) -> Result:
    dtype = as_dtype(np.float32 if tout is None else tout)
    operand = _operand(value)
    if operand.dtype.kind == "c" and dtype != part_dtype(operand.dtype):
        if not is_python_value(value):
            raise TypeError(
                f"{operand.dtype} needs Tout={part_dtype(operand.dtype)}, and Tout is {dtype}"
            )
        operand = operand.astype(np.complex64)
    return _result(op(operand, dtype))


def Real(
    *, input: Operand, Tout: DTypeArgument | None = np.float32, name: str | None = None
) -> Result:
    """The real part. `Tout` must be float32 for complex64, and float64 for complex128.

    Parameters
    ----------
    input
        Complex numbers, in an array or a `TensorList`.
    Tout
        The result's dtype.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Real(input=np.complex64([3 + 4j])).numpy()
    array([3.], dtype=float32)
    """
    return _to_real(elementwise_ops.real, input, Tout)


def Imag(
    *, input: Operand, Tout: DTypeArgument | None = np.float32, name: str | None = None
) -> Result:
    """The imaginary part. `Tout` is as for `Real`.

    Parameters
    ----------
    input
        Complex numbers, in an array or a `TensorList`.
    Tout
        The result's dtype.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Imag(input=np.complex64([3 + 4j])).numpy()
    array([4.], dtype=float32)
    """
    return _to_real(elementwise_ops.imag, input, Tout)


def ComplexAbs(
    *, x: Operand, Tout: DTypeArgument | None = np.float32, name: str | None = None
) -> Result:
    """The magnitude. `Tout` is as for `Real`.

    Parameters
    ----------
    x
        An array or a `TensorList`.
    Tout
        The result's dtype.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.ComplexAbs(x=np.complex64([3 + 4j])).numpy()
    array([5.], dtype=float32)
    """
    return _to_real(elementwise_ops.complex_abs, x, Tout)


def Angle(
    *, input: Operand, Tout: DTypeArgument | None = np.float32, name: str | None = None
) -> Result:
    """The argument, in radians. `Tout` is as for `Real`.

    Parameters
    ----------
    input
        Complex numbers, in an array or a `TensorList`.
    Tout
        The result's dtype.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Angle(input=np.complex64([2, -1])).numpy()
    array([0.       , 3.1415927], dtype=float32)
    """
    return _to_real(elementwise_ops.angle, input, Tout)


def Conj(*, input: Operand, name: str | None = None) -> Result:
    """The complex conjugate.

    Parameters
    ----------
    input
        Complex numbers, in an array or a `TensorList`.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Conj(input=np.complex64([3 + 4j])).numpy()
    array([3.-4.j], dtype=complex64)
    """
    return _result(elementwise_ops.conj(_operand(input)))


def _part(value: Operand, dtype: DType) -> Dense | TensorList:
    if is_python_value(value) and (numbers := np.asarray(value)).dtype.kind in "if":
        return numbers.astype(dtype) if dtype == np.float64 else as_tensor(value).astype(dtype)
    return _operand(value)


def Complex(
    *,
    real: Operand,
    imag: Operand,
    Tout: DTypeArgument | None = np.complex64,
    name: str | None = None,
) -> Result:
    """Complex numbers from parts that broadcast: float32 for complex64, float64 for complex128.

    Parameters
    ----------
    real
        The real parts.
    imag
        The imaginary parts.
    Tout
        The result's dtype.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Complex(real=[3.0], imag=[4.0]).numpy()
    array([3.+4.j], dtype=complex64)
    """
    dtype = as_dtype(np.complex64 if Tout is None else Tout)
    if dtype not in (np.complex64, np.complex128):
        raise TypeError(f"Tout must be complex64 or complex128, not {dtype}")
    wanted = part_dtype(dtype)
    parts = [_part(real, wanted), _part(imag, wanted)]
    # TensorFlow rounds NumPy's arrays of float64 here, though not its own tensors.
    if all(isinstance(part, np.ndarray) and part.dtype == np.float64 for part in (real, imag)):
        parts = [part.astype(wanted, copy=False) for part in map(np.asarray, (real, imag))]
    if any(part.dtype != wanted for part in parts):
        raise TypeError(
            f"Tout={dtype} is made of two {wanted}, not {parts[0].dtype} and {parts[1].dtype}"
        )
    return _result(elementwise_ops.complex(*parts))


def _classified(op: Callable[..., Dense | TensorList], value: Operand) -> Result:
    operand = _operand(value)
    if not is_float(operand.dtype):
        raise TypeError(f"x must hold floats, not {operand.dtype}")
    return _result(op(operand))


def IsInf(*, x: Operand, name: str | None = None) -> Result:
    """Whether each float is infinite.

    Parameters
    ----------
    x
        An array or a `TensorList`.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.IsInf(x=[1.0, np.inf, np.nan]).numpy()
    array([False,  True, False])
    """
    return _classified(elementwise_ops.is_inf, x)


def IsNan(*, x: Operand, name: str | None = None) -> Result:
    """Whether each float is NaN.

    Parameters
    ----------
    x
        An array or a `TensorList`.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.IsNan(x=[1.0, np.inf, np.nan]).numpy()
    array([False, False,  True])
    """
    return _classified(elementwise_ops.is_nan, x)


def IsFinite(*, x: Operand, name: str | None = None) -> Result:
    """Whether each float is neither infinite nor NaN.

    Parameters
    ----------
    x
        An array or a `TensorList`.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.IsFinite(x=[1.0, np.inf, np.nan]).numpy()
    array([ True, False, False])
    """
    return _classified(elementwise_ops.is_finite, x)


def Empty(
    *, shape: ArrayLike, dtype: DTypeArgument, init: bool | None = False, name: str | None = None
) -> Array:
    """A tensor of any values, or with `init` of zeros.

    Parameters
    ----------
    shape
        The tensor's shape.
    dtype
        Its dtype.
    init
        Fill it with zeros.
    name
        Ignored.

    Examples
    --------
    >>> do.raw_ops.Empty(shape=[2], dtype="int32", init=True).numpy()
    array([0, 0], dtype=int32)
    """
    tensor = empty_op.empty(as_integers(shape, "shape").tolist(), as_dtype(dtype), bool(init))
    return Array.of(as_tensor(tensor))
