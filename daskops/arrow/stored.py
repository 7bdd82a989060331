"""Rows as a file has them. Arrow's arrays and the page decoder both give these."""

from dataclasses import dataclass

import pyarrow as pa

from daskops.arrow.nesting import conform, from_numbers, is_list, make_lists
from daskops.kernels.arrays import NDArray
from daskops.kernels.block import Block, Level


@dataclass(frozen=True)
class Stored:
    """A numeric column before any cast, fill or reshaping."""

    values: NDArray
    """The values at the bottom; complex numbers have a last axis for their two parts."""
    levels: tuple[Level, ...]
    """Every level of lists, fixed or not, outermost first. A null list has length 0."""
    missing: NDArray | None = None
    """Marks the null values, which are 0 in `values`."""

    def __len__(self) -> int:
        return len(self.levels[0].lengths if self.levels else self.values)

    def __sizeof__(self) -> int:
        return self.values.nbytes + sum(level.lengths.nbytes for level in self.levels)

    def as_block(self) -> Block:
        return Block.of_levels(self.values, self.levels)

    def take(self, rows: NDArray) -> "Stored":
        if not self.levels:
            return Stored(
                self.values[rows], (), None if self.missing is None else self.missing[rows]
            )
        taken = self.as_block().take(rows)
        if self.missing is None:
            return Stored(taken.values, taken.levels)
        missing = Block.of_levels(self.missing, self.levels).take(rows).values
        return Stored(taken.values, taken.levels, missing)

    def to_arrow(self, arrow_type: pa.DataType) -> pa.Array:
        """Real numbers, in the type that they were stored with or one that holds it."""
        list_types: list[pa.DataType] = []
        inside = arrow_type
        while is_list(inside) and len(list_types) < len(self.levels):
            list_types.append(inside)
            inside = inside.value_type
        array = from_numbers(self.values, self.missing)
        for level in reversed(self.levels[len(list_types) :]):
            array = make_lists(level, array)
        array = conform(array, inside)
        for level, list_type in reversed(list(zip(self.levels, list_types))):
            array = make_lists(level, array, list_type)
        return array
