"""Reduce up to eight values with vector instructions and no branch.

A loop whose length changes from row to row costs a mispredicted branch for each row, which is
most of the time on short rows. numba cannot be brought to vectorise these, so they are LLVM's
own operations. The caller must see that eight values can be loaded from `start`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8


def _spread(builder: Any, value: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, LANES), None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _load(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.load(builder.bitcast(first, vector.as_pointer()), align=1)


def _fold(builder: Any, vector: Any, count: Any, neutral: Any, combine: Any) -> Any:
    """Combine the first `count` lanes, pairwise."""
    index = ir.VectorType(ir.IntType(32), LANES)
    limit = _spread(builder, builder.trunc(count, index.element))
    used = builder.icmp_signed("<", ir.Constant(index, list(range(LANES))), limit)
    vector = builder.select(used, vector, _spread(builder, neutral))
    for distance in (4, 2, 1):
        partners = ir.Constant(index, [lane ^ distance for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, index.element(0))


@intrinsic
def sum_lanes(_: Any, values: Any, start: Any, count: Any, zero: Any) -> Any:
    """The sum in the type of `zero`, which is 64 bits wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _load(context, builder, values, *arguments[:2])
        wide = ir.VectorType(arguments[3].type, LANES)
        is_float = isinstance(zero, types.Float)
        if isinstance(values.dtype, types.Float):
            widen = builder.fpext
        elif is_float:
            widen = builder.sitofp if values.dtype.signed else builder.uitofp
        else:
            widen = builder.sext if values.dtype.signed else builder.zext
        add = builder.fadd if is_float else builder.add
        return _fold(builder, widen(vector, wide), *arguments[2:], add)

    return zero(values, types.int64, types.int64, zero), generate


@intrinsic
def largest_key_lanes(
    _: Any, bits: Any, start: Any, count: Any, flip: Any, fold: Any, shift: Any
) -> Any:
    """The largest of the keys that `reductions._ordering` describes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flips, folds, shifts = (_spread(builder, value) for value in arguments[3:])
        word = arguments[3].type
        vector = builder.xor(_load(context, builder, bits, *arguments[:2]), flips)
        signs = builder.ashr(vector, _spread(builder, word(word.width - 1)))
        keys = builder.sub(builder.xor(vector, builder.and_(signs, folds)), shifts)

        def larger(left: Any, right: Any) -> Any:
            return builder.select(builder.icmp_signed(">", left, right), left, right)

        return _fold(builder, keys, arguments[2], word(-(1 << word.width - 1)), larger)

    return flip(bits, types.int64, types.int64, flip, fold, shift), generate
