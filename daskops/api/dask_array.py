"""The dask array that users get, which remembers the stream behind it.

Operators, ufuncs, our ops, masks and reductions extend that stream. So `graph.fusion` can make one
task a block of them, and `graph.passes` a second pass. All else is Dask's, on the array's graph.
"""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial, wraps
from typing import Any

import dask.array as da
import numpy as np
from dask import is_dask_collection

from daskops.api.collection_base import PUBLIC_CLASSES
from daskops.compute.array_steps import (
    index_entries,
    map_entries,
    reduce_entries,
    transform_entries,
)
from daskops.compute.list_elementwise import cast
from daskops.graph import streams
from daskops.graph.cluster import check_environment
from daskops.graph.computation import rebuilt
from daskops.graph.entries import Dense, Entries, own_entries
from daskops.graph.kept_streams import kept_behind
from daskops.graph.measured_array import MeasuredArray
from daskops.graph.partitioning import Partitioning
from daskops.kernels.ndarrays import NDArray, read_only
from daskops.kernels.reductions import REDUCTIONS
from daskops.plan.pickle_order import nodes_behind

# NumPy's functions that treat each value by itself: how many of their first arguments broadcast,
# and how many come before one that would have them write to an array.
_ELEMENTWISE: dict[Any, tuple[int, int]] = {
    np.where: (3, 3),
    np.clip: (3, 3),
    np.isclose: (2, 5),
    np.isin: (1, 4),
}
_ELEMENTWISE |= dict.fromkeys([np.real, np.imag, np.nan_to_num, np.sinc], (1, 1))
_ELEMENTWISE |= dict.fromkeys([np.angle, np.round, np.around], (1, 2))
_TRANSFORMS = {np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft}
_WRITING = {"out", "where", "copy"}
_REDUCTIONS = {getattr(np, name): name for name, how in REDUCTIONS.items() if how.combine}
_REDUCTIONS |= {np.amin: "min", np.amax: "max"}
_ARITHMETIC: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": operator.pow,  # which squares and takes roots as NumPy's operator does
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "matmul": np.matmul,
}
_OTHER_OPERATORS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "abs": np.absolute,
    "invert": np.invert,
}


class Note:
    """What else is known of an array, such as the column that it is. It may take over some steps.

    A method gives NotImplemented to leave its step as it is for any array.
    """

    def called(self, array: "Array", function: Any, *arguments: Any, **options: Any) -> Any:
        """The result of a ufunc, or of another of NumPy's functions."""
        return NotImplemented

    def finished(self, array: "Array", function: Any, result: Any) -> Any:
        """The result of a ufunc that it has not taken over."""
        return result

    def indexed(self, array: "Array", key: Any) -> Any:
        return NotImplemented

    def persisted(self, array: "Array") -> Any:
        return NotImplemented


def _operator(name: str, function: Any, is_reflected: bool = False) -> Callable[..., Any]:
    dasks = getattr(da.Array, name)

    @wraps(dasks)
    def method(self: "Array", *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        return self._called(function, operands, partial(dasks, self, *others))

    return method


def _reduction(name: str) -> Callable[..., Any]:
    dasks = getattr(da.Array, name)
    signature = inspect.signature(dasks)

    @wraps(dasks)
    def method(self: "Array", *arguments: Any, **options: Any) -> Any:
        bound = signature.bind(self, *arguments, **options).arguments
        result = self._reduced(name, bound)
        return dasks(self, *arguments, **options) if result is NotImplemented else result

    return method


def _with_rest(*broadcast: Any, function: Any, rest: Sequence[Any], options: Any) -> Any:
    return function(*broadcast, *rest, **options)


class Array(MeasuredArray):
    """A dask array whose chunks are measured when something first asks for them."""

    note = Note()

    @classmethod
    def of(cls, source: Entries | Dense, note: Note | None = None) -> "Array":
        if isinstance(source, np.ndarray):
            check_environment()
            stream = streams.from_objects("array", [read_only(source)])
            source = Entries.whole(stream, source.dtype, source.shape)
        array: Array
        if (entries := own_entries(source)) is None:
            assert isinstance(source, da.Array)
            array = cls(source.dask, source.name, source.chunks, meta=source)
        else:  # Dask's constructor wants a graph, which most arrays on the way never need
            array = object.__new__(cls)
            array.entries, array._meta = entries, np.empty((0,) * entries.ndim, entries.dtype)
            array._show()
        array.note = note or cls.note
        return array

    # Copies of it stay ours.

    def __dask_postpersist__(self) -> tuple[Callable[..., "Array"], tuple[object, ...]]:
        return self.copy()._rebuilt, ()

    def _rebuilt(
        self, graph: Mapping[Any, Any], *, rename: Mapping[str, str] | None = None
    ) -> "Array":
        name = (rename or {}).get(self._name, self._name)
        plain = da.Array(graph, name, self._chunks, meta=self._meta)
        if self.entries is None:
            return Array.of(plain, self.note)
        # The rows are now counted by the new blocks, so that no size needs the old graph.
        stream, rows = rebuilt(self._shown, name, plain.dask, self.ndim), self.entries.partitioning
        if rows is not None and self._is_measured:
            rows = rows if rows.sizes == self._chunks[0] else rows.with_sizes(self._chunks[0])
        elif rows is not None and kept_behind(self._shown):  # they may come out otherwise next time
            rows = Partitioning.like(stream, None, rows.blocksize)
        elif rows is not None:
            rows = rows.counted_by(stream)
        array = Array.of(self.entries._replace(stream=stream, partitioning=rows), self.note)
        if array._shown is stream:
            array._name, array._graph = name, plain.dask
        return array

    def persist(self, **options: Any) -> Any:
        persisted = NotImplemented if options else self.note.persisted(self)
        return super().persist(**options) if persisted is NotImplemented else persisted

    def rechunk(self, *arguments: Any, **options: Any) -> "Array":
        return Array.of(super().rechunk(*arguments, **options), self.note)

    def __reduce__(self) -> tuple[Callable[..., "Array"], tuple[object, ...]]:
        source = self.entries or self._plain()
        return _unpickled, (nodes_behind([self.entries, self.note]), source, self.note)

    def numpy(self) -> NDArray | np.generic | bytes:
        """Compute it, as TensorFlow's tensors do. One with no axis gives a scalar."""
        values = np.asarray(self)
        return values[()] if values.ndim == 0 else values

    def at_hand(self) -> NDArray | None:
        """Its values, if it was made of an array in this process."""
        is_one = self.entries is not None and self._shown.count == 1
        return streams.at_hand(self._shown, 0) if is_one else None

    def __array__(self, dtype: Any = None, copy: bool | None = None, **options: Any) -> NDArray:
        if (known := self.at_hand()) is not None:
            return np.array(known, dtype or self.dtype)
        # Dask alone would turn a scalar of bytes into NumPy's own text.
        return np.asarray(self.compute(), dtype or (object if self.dtype.hasobject else None))

    # The steps that extend the stream.

    def mapped(self, label: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """A step that treats each row by itself, or NotImplemented. This is among the arguments."""
        result = self.entries and map_entries(label, function, *arguments)
        return NotImplemented if result is None else Array.of(result)

    def _called(self, function: Any, arguments: Sequence[Any], by_dask: Callable[[], Any]) -> Any:
        ours = [array for array in arguments if isinstance(array, Array)]
        for array in ours:
            if (result := array.note.called(array, function, *arguments)) is not NotImplemented:
                return result
        result = NotImplemented
        if not getattr(function, "signature", None):  # as matmul has, which is not element-wise
            result = self.mapped(function.__name__, function, *arguments)
        if result is NotImplemented:
            result = by_dask()
            # Code for TensorFlow calls numpy() on what operators give.
            result = Array.of(result) if type(result) is da.Array else result
        for array in ours:
            result = array.note.finished(array, function, result)
        return result

    def _elemwise(self, function: Any, *arguments: Any, **options: Any) -> Any:
        """How Dask's own ufuncs, such as ``da.add``, are applied to an array."""
        by_dask = partial(super()._elemwise, function, *arguments, **options)
        is_plain = isinstance(function, np.ufunc) or function in _ELEMENTWISE
        return self._called(function, arguments, by_dask) if is_plain and not options else by_dask()

    def __array_ufunc__(self, numpy_ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        by_dask = partial(super().__array_ufunc__, numpy_ufunc, method, *inputs, **options)
        if method != "__call__" or numpy_ufunc.nout > 1 or (options and numpy_ufunc.signature):
            return by_dask()
        if not options:
            return self._called(numpy_ufunc, inputs, by_dask)
        result = self._with_options(numpy_ufunc, inputs, (), options)
        return by_dask() if result is NotImplemented else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = self.note.called(self, function, *args, **options)
        count, most = _ELEMENTWISE.get(function, (1, 0))
        if result is NotImplemented and function in _REDUCTIONS and args and args[0] is self:
            bound = inspect.signature(function).bind(*args, **options).arguments
            result = self._reduced(_REDUCTIONS[function], bound)
        elif result is NotImplemented and function in _TRANSFORMS and args and args[0] is self:
            entries = self.entries and transform_entries(
                function, self.entries, *args[1:], **options
            )
            result = NotImplemented if entries is None else Array.of(entries)
        elif result is NotImplemented and count <= len(args) <= most:
            result = self._with_options(function, args[:count], args[count:], options)
        if result is NotImplemented:
            return super().__array_function__(function, types, args, options)
        return result

    def _with_options(self, function: Any, broadcast: Any, rest: Any, options: Any) -> Any:
        if options.keys() & _WRITING or any(map(is_dask_collection, [*rest, *options.values()])):
            return NotImplemented
        # Copies, since users may change their arrays before this is computed.
        bound = partial(
            _with_rest, function=function, rest=deepcopy(rest), options=deepcopy(options)
        )
        return self.mapped(function.__name__, bound, *broadcast)

    def _reduced(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """`arguments` are by name, and the first is this array."""
        passed = {key: value for key, value in list(arguments.items())[1:] if value is not None}
        passed.pop("split_every", None)
        if passed.keys() - {"axis", "dtype", "keepdims", "ddof"}:
            return NotImplemented
        result = self.entries and reduce_entries(self.entries, name, **passed)
        return NotImplemented if result is None else Array.of(result)

    def __getitem__(self, key: Any) -> Any:
        if (result := self.note.indexed(self, key)) is not NotImplemented:
            return result
        entries = self.entries and index_entries(self.entries, key)
        return Array.of(entries or super().__getitem__(key))

    def astype(self, dtype: Any, **options: Any) -> da.Array:
        dtype, result = np.dtype(dtype), NotImplemented
        if dtype != self.dtype and dtype.itemsize and options.keys() <= {"copy"}:
            result = self.mapped("astype", partial(cast, dtype=dtype), self)
        return super().astype(dtype, **options) if result is NotImplemented else result

    def round(self, decimals: int = 0) -> Any:
        return np.round(self, decimals)


for _name, _function in _ARITHMETIC.items():
    setattr(Array, f"__{_name}__", _operator(f"__{_name}__", _function))
    setattr(Array, f"__r{_name}__", _operator(f"__r{_name}__", _function, is_reflected=True))
for _name, _function in _OTHER_OPERATORS.items():
    setattr(Array, f"__{_name}__", _operator(f"__{_name}__", _function))
for _name in set(_REDUCTIONS.values()) & vars(da.Array).keys():
    setattr(Array, _name, _reduction(_name))
PUBLIC_CLASSES["entries"] = Array.of


def _unpickled(nodes: object, source: Entries | da.Array, note: Note) -> Array:
    return Array.of(source, note)
