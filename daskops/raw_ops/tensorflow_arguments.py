"""Read dtypes, shapes, integers and tensors as TensorFlow does."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskops.api import arguments
from daskops.graph.entries import Dense, as_numpy
from daskops.kernels.ndarrays import DType, NDArray, PartialShape, merge_shapes, read_only
from daskops.plan.inputs import as_lazy


class TensorFlowDType(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def as_numpy_dtype(self) -> object: ...


class TensorFlowShape(Protocol):
    @property
    def rank(self) -> int | None: ...
    def as_list(self) -> list[int | None]: ...


DTypeArgument: TypeAlias = DTypeLike | TensorFlowDType
ShapeArgument: TypeAlias = ArrayLike | Sequence[int | None] | TensorFlowShape | None

# NumPy reads these as 64 bits.
_NARROWER_IN_TENSORFLOW: dict[object, str] = {float: "float32", "float": "float32", int: "int32"}
_NOT_HELD = ("variant", "resource", "qint", "quint")


def as_dtype(dtype: DTypeArgument | None) -> DType:
    spelling: Any = getattr(dtype, "name", None) if hasattr(dtype, "as_numpy_dtype") else dtype
    if isinstance(spelling, str) and spelling.startswith(_NOT_HELD):
        raise TypeError(f"daskops has no tensors of TensorFlow's dtype {spelling}")
    if isinstance(spelling, str | type):
        spelling = _NARROWER_IN_TENSORFLOW.get(spelling, spelling)
    numpy_dtype = arguments.as_dtype(spelling)
    return np.dtype(object) if numpy_dtype.kind in "SU" else numpy_dtype


def as_integers(value: object, argument: str) -> NDArray:
    """As int64. Lazy ones are computed now, since they decide what the graph looks like."""
    array = as_numpy(value)
    if array.size and (array.dtype.kind not in "iu" or array.max() >= 2**63):
        raise TypeError(f"{argument} takes integers of at most 63 bits, not {array.dtype}")
    return array.astype(np.int64)


def as_integer(value: object, argument: str, least: int) -> int:
    if type(value) is not int:
        array = as_integers(value, argument)
        if array.size != 1:
            raise ValueError(f"{argument} must be one integer, and has the shape {array.shape}")
        value = array.item()
    return arguments.at_least(value, least, argument)


def as_shape(shape: Any) -> PartialShape | None:
    """None for an unknown rank, and None for each unknown size. TensorFlow writes both as -1."""
    if hasattr(shape, "as_list"):
        shape = None if shape.rank is None else shape.as_list()
    if shape is None:
        return None
    if isinstance(shape, list | tuple):
        shape = [-1 if size is None else size for size in shape]
    sizes = as_integers(shape, "element_shape")
    if sizes.ndim == 0 and sizes == -1:
        return None
    if sizes.ndim != 1 or sizes.min(initial=0) < -1:
        raise ValueError(
            f"element_shape must be -1, or a list of sizes with -1 for an unknown one, not "
            f"{sizes.tolist()}"
        )
    return tuple(None if size == -1 else size for size in sizes.tolist())


def narrowed(shape: PartialShape | None, other: PartialShape | None) -> PartialShape | None:
    """What two shapes of the same elements say together."""
    if shape is None or other is None:
        return other if shape is None else shape
    if (merged := merge_shapes(shape, other)) is None:
        raise ValueError(f"the shape {other} does not fit the element shape {shape}")
    return merged


def _leaves(value: object) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for member in value:
            yield from _leaves(member)
    else:
        yield value


def is_python_value(value: object) -> bool:
    """Whether it is numbers or text, perhaps in lists, with no dtype of their own."""
    return not any(hasattr(leaf, "__array__") or hasattr(leaf, "dtype") for leaf in _leaves(value))


def _as_bytes(text: object) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(f"a tensor holds numbers or text, not {type(text).__name__}")
    return text.encode() if isinstance(text, str) else bytes(text)


def _encoded(texts: NDArray) -> NDArray:
    return np.array([_as_bytes(text) for text in np.ravel(texts)], object).reshape(np.shape(texts))


def _of_python(value: object) -> NDArray:
    array = as_numpy(value)
    if array.dtype.kind in "SU":  # NumPy would drop trailing zero bytes, and spell out numbers
        return np.array(value, object)
    if array.dtype.kind == "f":
        try:
            with np.errstate(over="raise"):
                return array.astype(np.float32)
        except FloatingPointError:
            raise ValueError(
                "Python's floats are read as float32, and one is too large for that; pass a "
                "NumPy array of float64"
            ) from None
    if array.dtype.kind == "i" and np.array_equal(narrow := array.astype(np.int32), array):
        return narrow
    return array


def _of_sequence(members: Sequence[object]) -> Dense:
    """Python's numbers among arrays take the arrays' dtype."""
    leaves = list(_leaves(members))
    is_lazy = any(isinstance(leaf, da.Array) for leaf in leaves)
    dtypes = {as_tensor(leaf).dtype for leaf in leaves if not is_python_value(leaf)}
    if len(dtypes) > 1:
        raise TypeError(f"a tensor has one dtype, and this holds {sorted(map(str, dtypes))}")
    (dtype,) = dtypes
    numbers = [leaf for leaf in leaves if is_python_value(leaf)]
    if not dtype.hasobject and np.result_type(dtype, *numbers) != dtype:
        raise TypeError(f"a tensor of {dtype} cannot hold the Python numbers that are mixed in")

    def stacked(value: object) -> da.Array:
        if isinstance(value, list | tuple):
            return da.stack([stacked(member) for member in value])
        return da.asarray(value if isinstance(value, da.Array) else np.array(value, dtype))

    return stacked(members) if is_lazy else np.array(members, dtype)


def as_tensor(value: object) -> Dense:
    """A dask array of what is lazy, else a NumPy array, perhaps the caller's. Text is bytes."""
    tensor: Dense
    if (lazy := as_lazy(value)) is not None:
        tensor = lazy
    elif is_python_value(value):
        tensor = _of_python(value)
    else:
        tensor = _of_sequence(value) if isinstance(value, list | tuple) else as_numpy(value)
    if tensor.dtype.kind not in "OSU":
        return tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder("="))
    if isinstance(tensor, da.Array):
        return tensor.map_blocks(_encoded, meta=np.empty((0,) * tensor.ndim, object))
    return _encoded(tensor)


def snapshot(value: object) -> Dense:
    """A tensor for a list to keep. Nothing that the caller does later changes it."""
    tensor = as_tensor(value)
    return tensor.copy() if isinstance(tensor, da.Array) else read_only(tensor.copy())


def with_known_shape(tensor: Dense) -> Dense:
    is_unknown = isinstance(tensor, da.Array) and np.isnan(tensor.size)
    return da.asarray(tensor).copy().compute_chunk_sizes() if is_unknown else tensor
