"""Operations that treat each row as a set."""

import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.list_calls import apply_to_list
from daskops.compute.operation import Call, Lengths, Operation, unchanged
from daskops.kernels import sets
from daskops.kernels.ndarrays import NDArray, is_float, is_standard_number
from daskops.plan.frame import Frame


def _define_unique(row: NDArray) -> NDArray:
    is_nan = row != row
    return np.concatenate([np.unique(row[~is_nan]), np.sort(row[is_nan])[:1]])


def _define_isin(row: NDArray, other: NDArray) -> NDArray:
    return np.array([(other == value).any() for value in row], bool)


UNIQUE = Operation(
    name="unique",
    kernel=sets.unique,
    definition=_define_unique,
    lengths=Lengths.FROM_VALUES,
    result=unchanged,
    takes_nested=True,
)
ISIN = Operation(
    name="isin",
    kernel=sets.isin,
    definition=_define_isin,
    lengths=Lengths.SAME,
    needs_same_lengths=False,
    unites_nulls=False,
)
SEARCHSORTED = Operation(
    name="searchsorted",
    kernel=sets.searchsorted,
    definition=np.searchsorted,
    lengths=Lengths.SAME,
    result=lambda *_, side: NumpyType(np.dtype(np.int64)),
    follows=1,
    needs_same_lengths=False,
    unites_nulls=False,
)


def on_sets(operation: Operation, *lists: Frame, **options: object) -> Frame:
    for rows in (frame.list_type for frame in lists):
        if rows.inner or not (is_standard_number(rows.dtype) or is_float(rows.dtype)):
            raise TypeError(
                f"{operation.name} takes rows of single numbers, not {rows.dtype} of shape "
                f"{rows.element_shape}"
            )
    return apply_to_list(Call(operation, options), *lists)
