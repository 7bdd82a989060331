"""A loader's position as a dict that JSON can hold, with enough to tell it from another's."""

import copy
import hashlib
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from daskops.feed.batches import Feed
from daskops.feed.epochs import Dealing, Epochs, Position, Spans
from daskops.feed.schedule import Dealt
from daskops.graph.block_getter import BlockGetter
from daskops.kernels.ndarrays import NDArray

_VERSION = 2
# So many rows of the first block, and of the last, stand for the contents of all.
_ROWS_SAMPLED = 1024
_ARGUMENTS = "size", "max_tokens", "bucket", "drop_last", "mix"


def _as_bytes(array: NDArray) -> bytes:
    contents = repr(array.tolist()).encode() if array.dtype.kind in "OT" else array.tobytes()
    return f"{array.dtype.str}{array.shape}".encode() + contents


def _fingerprint(feed: Feed) -> str:
    """Tells some rows from others by their sizes and a sample, wherever the files are."""
    lengths = feed.budgeted_lengths()  # first, since the blocks' sizes then follow
    sizes = feed.partitioning.measure()
    digest = hashlib.sha256(
        repr((list(map(int, sizes)), list(feed.lists), list(feed.others))).encode()
    )
    for array in lengths:
        digest.update(_as_bytes(array))
    filled = np.flatnonzero(sizes).tolist()
    blocks = sorted({*filled[:1], *filled[-1:]})
    for block, pool in zip(blocks, BlockGetter(feed.bundles, blocks).get(blocks) if blocks else ()):
        rows = np.unique(np.linspace(0, sizes[block] - 1, _ROWS_SAMPLED).astype(np.int64))
        for batch in feed.batches_of(pool, Dealt(rows, np.ones_like(rows))):
            lists = [batch.values] if feed.is_list else batch.values.values()
            for array in *lists, *batch.columns.values():
                digest.update(_as_bytes(array))
    return digest.hexdigest()[:32]


def _edges(spans: Spans) -> list[list[int]]:
    return [[span.start, span.stop] for span in spans]


def _spans(edges: Any) -> Spans:
    return tuple(range(start, stop) for start, stop in edges)


def _upgraded(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 had the shard that was asked for, and the ranks among which `left` was counted."""
    if state["version"] > _VERSION:
        raise ValueError("the state is of a later release of daskops; upgrade to load it")
    if state["version"] == _VERSION:
        return state
    ranks = state["shard"][1] if state["shard"] else state["ranks"]
    dealing = [ranks if state["shard"] or ranks > 1 else 0] if ranks else None
    return {**state, "dealing": dealing, "earlier": [], "pad_to": None}


class SavedStates:
    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """All that decides the batches, as JSON gives it back."""
        feed, key = self._epochs.feed, self._epochs.key
        widths = [None if each is None else each.tolist() for each in feed.widths]
        return {name: getattr(self._epochs.first, name) for name in _ARGUMENTS} | {
            "seed": key and "".join(f"{word:016x}" for word in key),
            "pad": [None if fill is None else repr(fill.item()) for fill in feed.fills],
            "pad_to": widths if any(widths) else None,
            "side": feed.side,
            "rows": _fingerprint(feed),
        }

    def state(self, position: Position) -> dict[str, Any]:
        epoch, left, dealing, earlier = position
        return copy.deepcopy(self._identity) | {
            "version": _VERSION,
            "epoch": epoch,
            "left": None if left is None else _edges(left),
            "dealing": dealing and list(dealing),
            "earlier": [[list(old), _edges(spans)] for old, spans in earlier],
        }

    def position_in(self, state: Mapping[str, Any]) -> Position:
        identity = self._identity
        try:
            state = _upgraded(state)
            differing = [name for name, value in identity.items() if state[name] != value]
            position = Position(
                operator.index(state["epoch"]),
                None if state["left"] is None else _spans(state["left"]),
                state["dealing"] and Dealing(*state["dealing"]),
                tuple((Dealing(*old), _spans(edges)) for old, edges in state["earlier"]),
            )
        except (LookupError, TypeError):
            raise ValueError("this is not what a Loader's state_dict() gave") from None
        if arguments := [name for name in differing if name != "rows"]:
            raise ValueError(f"the state is of a loader with another {' and '.join(arguments)}")
        if differing:
            raise ValueError("the state is of other rows, or of the same rows in other blocks")
        return position
