"""Make one choice of items for all of a table's lists, and not the same choice for each.

Choosing walks the rows, which is most of the time on short ones. So positions are chosen once, and
each list then takes its values at those. The results also share one array of lengths, which no
later operation has to compare.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from daskops.graph import streams
from daskops.kernels.block import Block, united_nulls
from daskops.kernels.list_type import ListType
from daskops.kernels.lookups import take_entries
from daskops.ragged.columns import ListColumn
from daskops.ragged.list_columns import Chooser
from daskops.ragged.operation import first_difference


def _numbered(block: Block) -> Block:
    count = len(block.values)
    positions = np.arange(count, dtype=np.uint32 if count <= 2**32 else np.int64)
    return Block(positions, block.lengths, None, block.first_row)


def _values_at(block: Block, model: Block, chosen: Block, about: str) -> Block:
    if difference := first_difference(block, model, about):
        raise ValueError(difference)
    is_null = united_nulls([block.is_null, chosen.is_null])
    return Block(
        take_entries(block.values, chosen.values), chosen.lengths, is_null, block.first_row
    )


def choosing_once(
    choose: Callable[[ListColumn], ListColumn], model: ListColumn, model_name: str
) -> Chooser:
    """`choose` for lists of one level, whose lengths must be those of the model."""
    numbers = streams.apply("number-values", _numbered, model.data)
    positions = choose(ListColumn(data=numbers, type=ListType(dtype=np.dtype(np.int64))))

    def choose_by_positions(column: ListColumn, name: str) -> ListColumn:
        about = f"the column {name!r} and {model_name}: their"
        given = column.data, model.data, positions.data
        return replace(choose(column), data=streams.apply("take", _values_at, *given, about=about))

    return choose_by_positions
