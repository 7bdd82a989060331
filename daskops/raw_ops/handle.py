"""The `TensorList` that the list ops return. Its elements may be scalars, or of several shapes."""

from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from typing import Any, Self, TextIO

from daskops.api import first_rows
from daskops.api.arguments import at_least
from daskops.api.cell_text import cells_of_elements
from daskops.api.collection_base import unwrapped
from daskops.api.tensor_list import TensorList
from daskops.graph.cluster import check_environment
from daskops.kernels.ndarrays import DType, PartialShape
from daskops.plan import block_sizes, row_export
from daskops.plan.frame import Frame
from daskops.plan.pickle_order import nodes_behind
from daskops.raw_ops import element_runs, element_tensors
from daskops.raw_ops.contents import Contents, Elements, Mixed
from daskops.raw_ops.element_runs import LazyRows


def _to_list(contents: Contents) -> list[Any]:
    """Each element as a NumPy array or scalar, and an unset one as None."""
    elements = contents.elements
    if isinstance(elements.shape, Mixed):
        alike = groupby(elements.runs, lambda run: run.shape and _kind_of(run.shape))
        parts = (contents.holding(Elements.of(members)) for _, members in alike)
        return [element for part in parts for element in _to_list(part)]
    if elements.shape is None:
        return [None] * elements.size
    rows = row_export.to_list(element_tensors.frame_of(contents, None))
    return rows if elements.shape else [None if row is None else row[0] for row in rows]


def _persist(contents: Contents) -> Contents:
    """Unset elements stay unset, so that they can still take their shape from elsewhere."""
    by_shape: dict[PartialShape, list[element_runs.Run]] = {}
    for run in contents.elements.runs:
        if run.shape is not None:
            by_shape.setdefault(_kind_of(run.shape), []).append(run)
    persisted = {}
    for kind, members in by_shape.items():
        alike = Elements.of(members)
        assert isinstance(alike.shape, tuple)
        frame = block_sizes.persist(element_tensors.frame_of(contents.holding(alike), None))
        persisted[kind] = element_runs.of_frame(frame, alike.shape)
    new_runs = []
    for run in contents.elements.runs:
        if run.shape is not None:
            kind = _kind_of(run.shape)
            left = persisted[kind]
            run, persisted[kind] = left.part(0, run.size), left.part(run.size, left.size)
        new_runs.append(run)
    return contents.holding(Elements.of(new_runs))


def _kind_of(shape: PartialShape) -> PartialShape:
    """What elements must share to be in one frame."""
    return shape and (None, *shape[1:])


class Handle(TensorList):
    """A list that is cheap to edit. Its frame is made when the rest of daskops first needs it."""

    _contents: Contents

    def __new__(cls, rows: Frame) -> TensorList:  # type: ignore[misc]
        # The methods that it inherits wrap a new frame this way, and that is an ordinary list.
        return TensorList(rows)

    @classmethod
    def of(cls, contents: Contents) -> Self:
        check_environment()
        handle = object.__new__(cls)
        handle._contents = contents
        return handle

    @cached_property
    def _rows(self) -> Frame:  # type: ignore[override]
        shape = self._contents.common_shape()
        if shape == ():
            raise ValueError(
                "the list holds scalars, and rows need an axis; raw_ops.TensorListStack makes a "
                "dask array of it"
            )
        return element_tensors.frame_of(self._contents, shape)

    def _is_mixed(self) -> bool:
        return isinstance(self._contents.elements.shape, Mixed)

    def _has_frame(self) -> bool:
        return not self._is_mixed() and self._contents.common_shape() != ()

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._contents.dtype

    @property
    def element_shape(self) -> PartialShape | None:
        """What the elements' shapes have in common: ``()`` for scalars, and None if nothing."""
        return self._contents.declared if self._is_mixed() else self._contents.common_shape()

    def to_list(self) -> list[Any]:
        """Compute every element as a NumPy array or scalar, and an unset one as None."""
        return _to_list(self._contents)

    def compute(self) -> list[Any]:
        """The same as `to_list`."""
        return self.to_list()

    def head(self, n: int = 5) -> list[Any]:
        """Compute the first elements as `to_list` does."""
        first = self._contents.elements.sliced(0, at_least(n, 0, "n"))
        return _to_list(self._contents.holding(first))

    def show(self, n: int = 5, *, vertical: bool | None = None, file: TextIO | None = None) -> None:
        """Print the first elements, which may be scalars or differ in shape."""
        if self._has_frame():
            super().show(n, vertical=vertical, file=file)
        else:
            cells = cells_of_elements(self.head(n))
            print(first_rows.as_lines([("values", cells)], vertical), file=file)

    def persist(self) -> Self:
        """Compute the elements and keep them. The list's declared shape and limit stay."""
        return self.of(_persist(self._contents))

    def __len__(self) -> int:
        return self._contents.size

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        sources = {run.source for run in self._contents.elements.runs}
        frames = [source.frame for source in sources if isinstance(source, LazyRows)]
        return _unpickled, (nodes_behind(frames), self._contents)

    def __repr__(self) -> str:
        if self._has_frame():
            return super().__repr__()
        kind = "elements of several shapes" if self._is_mixed() else "scalars"
        return f"TensorList of {len(self):,} {self.dtype} {kind}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() if self._has_frame() else f"<pre>{self!r}</pre>"


def _unpickled(nodes: object, contents: Contents) -> Handle:
    return Handle.of(contents)


def contents_of(handle: object, argument: str = "input_handle") -> Contents:
    if isinstance(handle, Handle):
        return handle._contents
    if not isinstance(handle, TensorList):
        raise TypeError(
            f"{argument} must be a TensorList, not {type(handle).__name__}; make one with "
            "raw_ops.EmptyTensorList, daskops.tensor_list or a reader"
        )
    return Contents.of_frame(unwrapped(handle))
