"""The public functions that shape rows for a model: packed lines, and batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import dask.array as da

from daskops.api.arguments import at_least
from daskops.api.collection_base import frame_of, wrapped
from daskops.api.list_ops import tensor_list_from_tensor
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList
from daskops.compute.dense_rows import check_side
from daskops.compute.random_generators import Seed
from daskops.feed import packed_lines
from daskops.feed.batches import Batch, Feed
from daskops.feed.schedule import Epoch
from daskops.plan.row_export import WINDOW

Widths = int | Sequence[int] | Mapping[str, int | Sequence[int]] | None


def pack(
    rows: TensorList | Table,
    length: int,
    eos: object = None,
    remainder: Literal["drop", "pad"] = "drop",
    *,
    value: Any = 0,
    split: bool = True,
    positions: str | None = None,
    lengths: str | None = None,
) -> Any:
    """Lay the rows end to end, and cut them into lines of one length for training a model.

    The lines do not depend on how the rows are cut into blocks. Unknown sizes are computed now.

    Parameters
    ----------
    rows
        A list, which gives a dask array. Or a table, whose lists of numbers must have equal
        lengths, and give a table of fixed-length lists without the other columns.
    length
        How many values a line has.
    eos
        A value to put after each row. For a table it may be a dict by column.
    remainder
        ``"drop"`` leaves out the last, short line, and ``"pad"`` fills it up.
    value
        What lines are filled up with. For a table it may be a dict by column.
    split
        False keeps rows whole: they are packed by best fit, up to 16,384 at a time, and each line
        is filled up. A row that is longer than a line is first cut into full lines and a rest.
        Nothing is then dropped, whatever `remainder` says.
    positions
        For a table, the name of an int32 column to add, which counts from 0 at the start of each
        row and of each line, and is 0 in the padding.
    lengths
        For a table, the name of a list column to add, of the int32 lengths of the rows in each
        line, `eos` included.

    Examples
    --------
    >>> do.pack(do.tensor_list([[1, 2, 3], [], [4]]), 4, eos=9, remainder="pad").compute()
    array([[1, 2, 3, 9],
           [9, 4, 9, 0]])
    >>> do.pack(do.tensor_list([[1, 2], [3, 4, 5], [6, 7]]), 4, split=False).compute()
    array([[1, 2, 6, 7],
           [3, 4, 5, 0]])
    """
    if remainder not in ("drop", "pad"):
        raise ValueError(f"remainder must be 'drop' or 'pad', not {remainder!r}")
    frame = frame_of(rows, "pack")
    how = packed_lines.Packing(
        length=at_least(length, 1, "length"),
        eos=eos,
        value=value,
        splits=split,
        keeps_remainder=remainder == "pad",
    )
    if not frame.is_list:
        return Table(packed_lines.pack_table(frame, how, positions, lengths))
    if positions is not None or lengths is not None:
        argument = "lengths" if positions is None else "positions"
        raise TypeError(f"{argument}= adds a column, so it needs a table; pack rows.to_table()")
    return wrapped(packed_lines.pack(frame, how))


def _rank_and_count(shard: Any) -> tuple[int, int]:
    with suppress(TypeError, ValueError):
        rank, count = shard
        if rank == int(rank) and count == int(count) and 0 <= rank < count:
            return int(rank), int(count)
    raise ValueError(f"shard must be (rank, count) with 0 <= rank < count, not {shard!r}")


def feed_and_epoch(
    caller: str,
    rows: TensorList | Table | da.Array,
    size: int | None,
    max_tokens: int | None,
    bucket: bool,
    seed: Seed,
    pad: object,
    drop_last: bool,
    shard: tuple[int, int] | None,
    mix: int,
    side: str,
    pad_to: object,
) -> tuple[Feed, Epoch]:
    """The arguments that `batches` and `Loader` share, checked."""
    frame = frame_of(tensor_list_from_tensor(rows) if isinstance(rows, da.Array) else rows, caller)
    if pad is None and pad_to is not None:
        raise ValueError("pad_to= pads the rows, which pad=None says not to do")
    if size is None and max_tokens is None:
        raise TypeError(f"{caller} needs a size, which is the rows in a batch, or max_tokens=")
    epoch = Epoch(
        size=None if size is None else at_least(size, 1, "size"),
        max_tokens=None if max_tokens is None else at_least(max_tokens, 1, "max_tokens"),
        is_padded=pad is not None,
        bucket=bool(bucket),
        seed=seed,
        drop_last=bool(drop_last),
        shard=None if shard is None else _rank_and_count(shard),
        mix=at_least(mix, 1, "mix"),
    )
    feed = Feed(frame, pad, pad_to, check_side(side), epoch.max_tokens)
    for argument, value in (
        ("max_tokens", max_tokens),
        ("bucket", bucket or None),
        ("pad_to", pad_to),
    ):
        if value is not None and not feed.lists:
            raise ValueError(
                f"{argument}= goes by the lengths of lists, and no column is a list of numbers"
            )
    return feed, epoch


def batches(
    rows: TensorList | Table | da.Array,
    size: int | None = None,
    *,
    max_tokens: int | None = None,
    bucket: bool = False,
    seed: Seed = None,
    pad: object = 0,
    pad_to: Widths = None,
    drop_last: bool = False,
    shard: tuple[int, int] | None = None,
    mix: int = WINDOW,
    side: Literal["right", "left"] = "right",
    start: int = 0,
) -> Iterator[Batch]:
    """One epoch of NumPy batches, with every row exactly once.

    Parameters
    ----------
    rows
        A list, a table, or a dask array such as `pack` gives. Each block is read once, and the
        next are computed in the background.
    size
        Rows in a batch; with `max_tokens`, the most rows.
    max_tokens
        The most values of any list column in a batch, padding included. A longer row is a
        ValueError.
    bucket
        Put rows of like length in a batch, from among those that are mixed, so that there is
        little padding. With a seed, the batches are then shuffled.
    seed
        Shuffles the blocks, and the rows of `mix` blocks at a time. Vary it by epoch.
    pad
        Fills each row up to the longest in its batch: one value, or a dict by list column.
        With None the rows are end to end, and ``batch.offsets`` says where each starts.
    pad_to
        A width, or several, of which each batch takes the least that fits, so that a compiler sees
        few shapes. It may be a dict by list column. A longer row is a ValueError.
    drop_last
        Leave out the rows that do not fill a batch.
    shard
        ``(rank, count)``. Ranks with one seed get disjoint rows and equally many batches; to
        that end some of a rank's batches may be halved, or be empty if it has too few rows.
    mix
        Blocks mixed at a time. About four times as many are in memory.
    side
        Where the padding goes.
    start
        Resume an epoch at this batch, counted from 0. Blocks that earlier batches used up are
        not read. The other arguments, and the blocks, must be what they were.

    Notes
    -----
    A column has one dtype in every batch. So a null among integers or bools is a ValueError: fill
    it first, as with ``table.with_columns(label=table.column("label", fill_value=-100))``.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3], [4]]).with_columns(id=[7, 8, 9])
    >>> values, lengths, columns = next(do.batches(rows, 2))
    >>> values.tolist(), lengths.tolist(), columns["id"].tolist()
    ([[1, 2], [3, 0]], [2, 1], [7, 8])
    """
    feed, epoch = feed_and_epoch(
        "batches", rows, size, max_tokens, bucket, seed, pad, drop_last, shard, mix, side, pad_to
    )
    return feed.batches(epoch, at_least(start, 0, "start"))
