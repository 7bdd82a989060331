"""Decide a column's dtype and shape, from all its files and the user's options."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskops.arrow.layout import Layout, UnusableType
from daskops.kernels.arrays import DType, PartialShape, Shape, exact_scalar, item_bytes


@dataclass(frozen=True)
class Request:
    """The options of a reader that say what to read."""

    column: str | None = None
    keep: tuple[str, ...] = ()
    dtype: DType | None = None
    complex: bool | None = None
    fill_value: Any = None
    element_shape: PartialShape | None = None


@dataclass(frozen=True)
class Target:
    """What every file's rows become."""

    dtype: DType
    length: int | None  # of every row, if fixed
    inner: Shape
    stored_inner: Shape  # the inner shape before `complex=` and `element_shape=` change it
    paired: bool  # whether neighbouring values are joined into complex numbers
    fill_value: Any

    @property
    def item_bytes(self) -> int:
        return item_bytes(self.dtype, self.inner)

    def inner_levels(self, layout: Layout) -> Shape:
        """The size of each of the layout's levels below the first."""
        if layout.tensor is None or not layout.is_lists:
            return self.stored_inner
        outer = self.stored_inner[: max(len(layout.levels) - 2, 0)]
        return (*outer, layout.levels[-1] or 0) if len(layout.levels) > 1 else ()

    def ratio(self, layout: Layout) -> int:
        """How many of the layout's outermost items make one item of the result."""
        stored = math.prod(self.inner_levels(layout))
        return max(math.prod(self.inner) * (2 if self.paired else 1), 1) // max(stored, 1)


def _natural_dtype(layout: Layout, request: Request) -> DType:
    assert layout.dtype is not None
    if layout.parts or request.complex:
        if layout.dtype.kind == "b":
            raise TypeError(f"column {layout.name!r} holds bools, which complex=True cannot pair")
        return np.result_type(layout.dtype, np.complex64)
    return layout.dtype


def _resolve_dtype(typed: Mapping[str, Layout], request: Request, where: str) -> DType:
    dtypes: dict[DType, str] = {}
    for source, layout in typed.items():
        dtypes.setdefault(_natural_dtype(layout, request), source)
    if request.dtype is not None:
        if request.dtype.kind not in "biufc":
            raise TypeError(f"dtype={request.dtype} is not a number or bool")
        if request.dtype.kind != "c" and (request.complex or any(d.kind == "c" for d in dtypes)):
            raise TypeError(f"{where} is complex, and dtype={request.dtype} would drop a part")
        return request.dtype
    if not dtypes:
        raise UnusableType(f"{where} is typed null and has no values to tell its type; pass dtype=")
    if len(dtypes) > 1:
        (first, one), (second, other), *_ = dtypes.items()
        raise UnusableType(
            f"column {typed[one].name!r} is {first} in {one} and {second} in {other}; "
            "pass dtype= to cast both"
        )
    return next(iter(dtypes))


def merge_shapes(first: PartialShape, second: PartialShape) -> PartialShape | None:
    """The shape that fits both partial shapes, or None."""
    if len(first) != len(second) or any(
        a != b and None not in (a, b) for a, b in zip(first, second)
    ):
        return None
    return tuple(b if a is None else a for a, b in zip(first, second))


def _common_shape(typed: Mapping[str, Layout]) -> PartialShape | None:
    """What the files' types say of a row. Its first size is fixed only if they all agree."""
    shapes = {layout.shape: source for source, layout in reversed(list(typed.items()))}
    inner, origin = None, ""
    for shape, source in shapes.items():
        if shape is not None:
            merged = shape[1:] if inner is None else merge_shapes(inner, shape[1:])
            if merged is None:
                raise ValueError(
                    f"rows of column {typed[source].name!r} have the shape {shape} in {source} "
                    f"and {typed[origin].shape} in {origin}; only the first axis may differ"
                )
            origin, inner = source if merged != inner else origin, merged
    firsts = {shape[0] if shape else None for shape in shapes}
    return None if inner is None else (firsts.pop() if len(firsts) == 1 else None, *inner)


def _stored_shape(
    shape: PartialShape | None,
    hint: PartialShape | None,
    observe: Callable[[], PartialShape | None],
    where: str,
) -> tuple[int | None, Shape]:
    """Complete the inner sizes from the user's hint, or else from the first rows that show them."""
    for source in (lambda: hint, observe):
        if (shape is None or None in shape[1:]) and (more := source()):
            more = (None, *more[1:])
            shape = more if shape is None else merge_shapes(shape, more) or shape
    if shape is None or None in shape[1:]:
        raise ValueError(f"{where} has no values to show its inner sizes; pass element_shape=")
    return shape[0], tuple(size or 0 for size in shape[1:])


def resolve_target(
    layouts: Mapping[str, Layout], request: Request, observe: Callable[[], PartialShape | None]
) -> Target:
    """`layouts` are by source, as messages name it; `observe` looks at rows for inner sizes."""
    source, first = next(iter(layouts.items()))
    where = f"column {first.name!r} of {source}"
    typed = {source: layout for source, layout in layouts.items() if layout.dtype is not None}
    dtype = _resolve_dtype(typed, request, where)
    pairings = {bool(request.complex) and not layout.parts for layout in typed.values()}
    if len(pairings) > 1:
        raise TypeError(f"{where} is a complex struct in some files only; read them separately")
    paired, wanted = pairings == {True}, request.element_shape
    shape = _common_shape(typed) if typed else (None,) * len(wanted or first.levels)
    if any(layout.dtype is None for layout in layouts.values()) and shape:
        shape = (None, *shape[1:])
    hint = (*wanted, 2) if wanted and paired else wanted
    length, stored_inner = _stored_shape(shape, hint, observe, where)

    inner, group = stored_inner, 2 if paired and not stored_inner else 1
    if paired and inner:
        if inner[-1] != 2:
            raise ValueError(f"complex=True needs a last axis of 2, and {where} has {inner[-1]}")
        inner = inner[:-1]
    if wanted and not inner and all(wanted[1:]):  # flat rows are cut into items of that shape
        inner = tuple(size or 0 for size in wanted[1:])
        group *= math.prod(inner)
    natural = (None if length is None or length % group else length // group, *inner)
    final = merge_shapes(natural, wanted or natural)
    if final is None:
        raise ValueError(f"element_shape={wanted} does not fit {where}, whose rows are {natural}")
    if request.fill_value is not None:
        exact_scalar(request.fill_value, dtype, "fill_value")
    return Target(dtype, final[0], inner, stored_inner, paired, request.fill_value)
