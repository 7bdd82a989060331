"""Some blocks of a stream, each as often as it is asked for, and made anew each time.

Dask would hold a block from its first use to its last. Here each use has its own copy of the steps
behind it. What cannot be made again waits on a disk.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from dask.tokenize import tokenize

from daskops.graph import streams
from daskops.graph.gather import Choice
from daskops.graph.spill import Parking, unpark
from daskops.graph.streams import Given, Mapped, Stream, upstream


def _is_copied(stream: Stream) -> bool:
    return isinstance(stream, Mapped) and stream.repeats and stream.count > 1


def _fetched(stream: Stream, blocks: Sequence[int]) -> Stream:
    comes_back = len(list(groupby(blocks))) > len(set(blocks))
    if not comes_back or (isinstance(stream, Given) and stream.is_persisted):
        return streams.exchanged(Choice(blocks), stream)
    parked = streams.exchanged(Parking(stream.count), stream)
    return streams.apply("unpark", unpark, streams.exchanged(Choice(blocks), parked))


def reread(end: Stream, blocks: Sequence[int]) -> Stream:
    token = tokenize(blocks)
    copies: dict[str, Stream] = {}
    for stream in upstream([end], is_last=lambda step: not _is_copied(step)):
        if isinstance(stream, Mapped) and _is_copied(stream):
            each, batch = stream.arguments, stream.batch
            copies[stream.name] = replace(
                stream,
                inputs=streams.with_inputs(stream, copies).inputs,
                name=f"{stream.label}-{streams.digest(stream.name, token)}",
                count=len(blocks),
                is_pinned=False,
                arguments=None if each is None else [each[block] for block in blocks],
                batch=batch and batch.marked(token),
            )
        elif stream.count > 1 or stream is end:  # an input of one block serves all
            copies[stream.name] = _fetched(stream, blocks)
    return copies[end.name]
