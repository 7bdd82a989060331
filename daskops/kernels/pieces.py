"""Run a kernel on a few rows at a time, where its temporaries would dwarf the block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.block import Block
from daskops.kernels.extents import even_edges
from daskops.kernels.memory import joined
from daskops.kernels.runs import offsets_of

# Temporaries of up to this many times the operands' size cost less than joining pieces would.
_TOLERATED_SCRATCH = 2
_SMALLEST_PIECE = 2**18


class Scratch(NamedTuple):
    """The bytes of temporaries that a kernel needs, such as an int64 position for each value."""

    per_value: int = 0
    per_row: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class _Piece(Block):
    whole: Block
    start: int

    def name_row(self, row: int) -> str:
        return self.whole.name_row(self.start + row)


def _edges(block: Block, scratch: Scratch, size: int) -> NDArray:
    return even_edges(offsets_of(block.lengths * scratch.per_value + scratch.per_row), size)


def _cut(operand: Block | NDArray, edges: NDArray) -> list[Any]:
    """Views of the rows between each two edges."""
    rows = [slice(*pair) for pair in pairwise(edges.tolist())]
    if not isinstance(operand, Block):
        return [operand[own] for own in rows]
    values = pairwise(offsets_of(operand.lengths)[edges].tolist())
    return [
        _Piece(
            operand.values[start:stop],
            *operand.levels[0].chosen(np.ndarray.__getitem__, own),
            whole=operand,
            start=own.start,
        )
        for own, (start, stop) in zip(rows, values)
    ]


def in_pieces(
    kernel: Callable[..., Any], operands: Sequence[Block | NDArray], scratch: Scratch
) -> Block | NDArray:
    """``kernel(*operands)``, less its null marks. Each operand has one level, or an entry a row."""
    blocks = [own for own in operands if isinstance(own, Block)]
    longest = max(blocks, key=lambda block: len(block.values))
    needed = scratch.per_value * len(longest.values) + scratch.per_row * len(longest)
    held = max(max(block.__sizeof__() for block in blocks), _SMALLEST_PIECE)
    if needed <= _TOLERATED_SCRATCH * held:
        return kernel(*operands)
    edges = _edges(longest, scratch, held // 2)
    results = list(map(kernel, *(_cut(own, edges) for own in operands)))
    if not isinstance(results[0], Block):
        return joined(results)
    return Block(joined([own.values for own in results]), joined([own.lengths for own in results]))
