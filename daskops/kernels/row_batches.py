"""Run a kernel on a few rows at a time, where its temporaries would dwarf the block."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from daskops.kernels.block_cuts import even_edges
from daskops.kernels.memory import joined
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Ragged
from daskops.kernels.runs import offsets_of

# Temporaries of up to this many times the operands' size cost less than joining pieces would.
_TOLERATED_SCRATCH = 2
_SMALLEST_PIECE = 2**18


class Scratch(NamedTuple):
    """The bytes of temporaries that a kernel needs, such as an int64 position for each value."""

    per_value: int = 0
    per_row: int = 0


def _name_later_row(name_row: Callable[[int], str], first: int, row: int) -> str:
    return name_row(first + row)


def _edges(block: Ragged, scratch: Scratch, size: int) -> NDArray:
    return even_edges(offsets_of(block.lengths * scratch.per_value + scratch.per_row), size)


def _cut(operand: Ragged | NDArray, edges: NDArray) -> list[Any]:
    """Views of the rows between each two edges."""
    rows = [slice(*pair) for pair in pairwise(edges.tolist())]
    if not isinstance(operand, Ragged):
        return [operand[piece] for piece in rows]
    values = pairwise(offsets_of(operand.lengths)[edges].tolist())
    return [
        Ragged(
            operand.values[start:stop],
            operand.lengths[piece],
            None if operand.is_null is None else operand.is_null[piece],
            partial(_name_later_row, operand.name_row, piece.start),
        )
        for piece, (start, stop) in zip(rows, values)
    ]


def in_pieces(
    kernel: Callable[..., Any], operands: Sequence[Ragged | NDArray], scratch: Scratch
) -> Ragged | NDArray:
    """``kernel(*operands)``, less its null marks. Each operand has one level, or an entry a row."""
    blocks = [operand for operand in operands if isinstance(operand, Ragged)]
    longest = max(blocks, key=lambda block: len(block.values))
    needed = scratch.per_value * len(longest.values) + scratch.per_row * len(longest)
    input_bytes = max(
        max(block.values.nbytes + block.lengths.nbytes for block in blocks), _SMALLEST_PIECE
    )
    if needed <= _TOLERATED_SCRATCH * input_bytes:
        return kernel(*operands)
    edges = _edges(longest, scratch, input_bytes // 2)
    results = list(map(kernel, *(_cut(operand, edges) for operand in operands)))
    if not isinstance(results[0], Ragged):
        return joined(results)
    return Ragged(
        joined([result.values for result in results]),
        joined([result.lengths for result in results]),
    )
