"""Decide a list column's dtype and shape, from all its files and the user's options."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from daskops.columns.errors import UnusableType
from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.columns.types import ListType, NumpyType, lists_of
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import (
    DType,
    PartialShape,
    Shape,
    is_standard_number,
    merge_shapes,
)

# Each source's name in messages, and how it stores the column.
Layouts = Sequence[tuple[str, Layout]]


@dataclass(frozen=True)
class ListOptions:
    """The readers' options that say what to make of a list column."""

    dtype: DType | None = None
    complex: bool | None = None
    fill_value: object = None
    element_shape: PartialShape | None = None
    ragged_rank: int | None = None
    """None keeps every level that neither the type nor `element_shape` fixes."""

    @property
    def changes_values(self) -> bool:
        """Whether the rows may come out other than as they are stored."""
        options = self.dtype, self.fill_value, self.element_shape
        return bool(self.complex) or any(option is not None for option in options)


@dataclass(frozen=True)
class Conversion:
    """What every source's rows become."""

    type: ListType
    stored_inner: Shape
    """The inner shape before `complex=` and `element_shape=` change it."""
    is_paired: bool = False
    """Whether neighbouring values are joined into complex numbers."""
    fill_value: object = None
    may_round: bool = False
    """Whether the user chose the dtype, and so accepts that large integers are rounded to it."""

    def fixed_levels(self, layout: Layout) -> Shape:
        """The size of each of the layout's levels below the ragged ones."""
        if layout.tensor is None or not layout.is_lists:
            return self.stored_inner
        below = len(layout.levels) - self.type.ragged_rank
        return (*self.stored_inner[: below - 1], layout.levels[-1] or 0) if below else ()

    def ratio(self, layout: Layout) -> int:
        """How many steps along the layout's last ragged level make one of the result."""
        wanted = math.prod(self.type.inner) * (2 if self.is_paired else 1)
        return max(max(wanted, 1) // max(math.prod(self.fixed_levels(layout)), 1), 1)

    def bytes_a_stored_value(self, layout: Layout) -> float:
        """What one item of the layout's deepest level weighs in the result."""
        items = math.prod(self.fixed_levels(layout)) if layout.is_lists else 1
        return self.type.leaf.value_bytes / max(items * self.ratio(layout), 1)


def _natural_dtype(name: str, layout: Layout, options: ListOptions) -> DType:
    assert layout.dtype is not None
    if layout.parts or options.complex:
        if layout.dtype.kind == "b":
            raise TypeError(f"column {name!r} holds bools, which complex=True cannot pair")
        return np.result_type(layout.dtype, np.complex64)
    return layout.dtype


def _resolve_dtype(name: str, typed: Layouts, options: ListOptions, where: str) -> DType:
    dtypes: dict[DType, str] = {}
    for source, layout in typed:
        dtypes.setdefault(_natural_dtype(name, layout, options), source)
    if options.dtype is not None:
        if not is_standard_number(options.dtype):
            raise TypeError(f"dtype={options.dtype} is not a number or bool")
        if options.dtype.kind != "c" and (options.complex or any(d.kind == "c" for d in dtypes)):
            raise TypeError(f"{where} is complex, and dtype={options.dtype} would drop a part")
        return options.dtype
    if any(layout.is_decimal for _, layout in typed):
        raise UnusableType(f"{where} holds decimals, which NumPy lacks; pass dtype= to cast them")
    if not dtypes:
        raise UnusableType(f"{where} is typed null and has no values to tell its type; pass dtype=")
    if len(dtypes) > 1:
        (first, one), (second, other), *_ = dtypes.items()
        raise UnusableType(
            f"column {name!r} is {first} in {one} and {second} in {other}; pass dtype= to cast both"
        )
    return next(iter(dtypes))


def _common_shape(name: str, typed: Layouts) -> PartialShape | None:
    """What the files' types say of a row. Its first size is fixed only if they all agree."""
    shapes = {layout.shape: source for source, layout in reversed(typed)}
    inner: PartialShape | None = None
    origin: PartialShape = ()
    for shape, source in shapes.items():
        if shape is None:
            continue
        merged = shape[1:] if inner is None else merge_shapes(inner, shape[1:])
        if merged is None:
            raise ValueError(
                f"rows of column {name!r} have the shape {shape} in {source} and {origin} in "
                f"{shapes[origin]}; only the first axis may differ"
            )
        if merged != inner:
            origin, inner = shape, merged
    firsts = {shape[0] if shape else None for shape in shapes}
    return None if inner is None else (firsts.pop() if len(firsts) == 1 else None, *inner)


def _ragged_rank(layouts: list[Layout], options: ListOptions, is_paired: bool, where: str) -> int:
    if options.ragged_rank is not None:
        depth = min(len(layout.levels) for layout in layouts)
        if options.ragged_rank > depth:
            raise ValueError(
                f"ragged_rank={options.ragged_rank} is more than the levels of lists in "
                f"{where}, which are {depth}"
            )
        return options.ragged_rank
    rank = min(layout.ragged_rank for layout in layouts)
    if options.element_shape:
        return min(rank, Layout(options.element_shape, None).ragged_rank)
    # The last of several levels holds the pairs, as it does for `read_parquet`.
    return rank - 1 if is_paired and 1 < rank == len(layouts[0].levels) else rank


def _stored_shape(
    shape: PartialShape | None,
    rank: int,
    hint: PartialShape | None,
    observe: Callable[[], PartialShape | None],
    where: str,
) -> tuple[int | None, Shape]:
    """Complete the inner sizes from the user's hint, or else from the first rows that show them."""
    for source in (lambda: hint, observe):
        if (shape is None or None in shape[rank:]) and (more := source()):
            more = (*[None] * rank, *more[rank:])
            shape = more if shape is None else merge_shapes(shape, more) or shape
    if shape is None or None in shape[rank:]:
        raise ValueError(f"{where} has no values to show its inner sizes; pass element_shape=")
    return shape[0] if rank == 1 else None, tuple(size or 0 for size in shape[rank:])


def resolve_conversion(
    name: str, layouts: Layouts, options: ListOptions, observe: Callable[[], PartialShape | None]
) -> Conversion:
    """`observe` looks at rows, and is called only if nothing else tells the inner sizes."""
    where = f"column {name!r} of {layouts[0][0]}"
    wanted = options.element_shape
    typed = [(source, layout) for source, layout in layouts if layout.dtype is not None]
    dtype = _resolve_dtype(name, typed, options, where)
    pairings = {bool(options.complex) and not layout.parts for _, layout in typed}
    if len(pairings) > 1:
        raise TypeError(f"{where} is a complex struct in some files only; read them separately")
    is_paired = pairings == {True}
    untyped = Layout((None,) * len(wanted or layouts[0][1].levels), None)
    shape = _common_shape(name, typed) if typed else untyped.levels
    if shape and len(typed) < len(layouts):
        shape = (None, *shape[1:])
    rank = _ragged_rank([layout for _, layout in typed] or [untyped], options, is_paired, where)
    hint = (*wanted, 2) if wanted and is_paired else wanted
    length, stored_inner = _stored_shape(shape, rank, hint, observe, where)

    inner = stored_inner
    group = 2 if is_paired and not inner else 1  # stored values in one step of the result
    if is_paired and inner:
        if inner[-1] != 2:
            raise ValueError(f"complex=True needs a last axis of 2, and {where} has {inner[-1]}")
        inner = inner[:-1]
    if wanted and not inner and all(wanted[rank:]):  # flat rows are cut into steps of that shape
        inner = tuple(size or 0 for size in wanted[rank:])
        group *= math.prod(inner)
    length = None if length is None or length % group else length // group
    natural = (length, *[None] * (rank - 1), *inner)
    final = merge_shapes(natural, wanted or natural)
    if final is None or (rank > 1 and final[:rank] != natural[:rank]):
        raise ValueError(f"element_shape={wanted} does not fit {where}, whose rows are {natural}")
    if options.fill_value is not None:
        exact_scalar(options.fill_value, dtype, "fill_value")
    list_type = lists_of(NumpyType(dtype, inner), rank, final[0])
    return Conversion(
        type=list_type,
        stored_inner=stored_inner,
        is_paired=is_paired,
        fill_value=options.fill_value,
        may_round=options.dtype is not None,
    )
