"""Give a step that needs both a reduction and the blocks a pass of its own over them.

In ``x - x.mean()`` Dask would hold each block of ``x`` until the mean exists. Here the step gets a
copy of the streams behind it, whose first steps wait for the reduction. So the files are read
twice, and no block is held. What cannot be made again is parked on a disk meanwhile.
"""

from collections.abc import Sequence
from dataclasses import replace

from daskops.graph import streams
from daskops.graph.spill import Parking, unpark
from daskops.graph.streams import Given, Mapped, Stream, upstream


def _nothing(*_: object) -> None:
    """What a gate holds."""


def _is_copied(stream: Stream) -> bool:
    return stream.count > 1 and stream.repeats and not isinstance(stream, Given)


class _Pass:
    """The copies that one pass has of the streams of earlier ones."""

    def __init__(self, number: int, reductions: Sequence[Stream], done: dict[str, Stream]) -> None:
        self._number, self._done = number, done
        self._gate = streams.apply("wait", _nothing, *reductions) if reductions else None
        self._copies: dict[str, Stream] = {}

    def copy_of(self, end: Stream) -> Stream:
        for stream in upstream([end], self._copies, is_last=lambda step: not _is_copied(step)):
            self._copies[stream.name] = self._copy(stream)
        return self._copies[end.name]

    def _copy(self, stream: Stream) -> Stream:
        if stream.count == 1 or (isinstance(stream, Given) and stream.is_persisted):
            return self._done[stream.name]
        if stream.repeats:
            copy = streams.with_inputs(stream, self._copies)
            is_first = all(source.count == 1 for source in stream.inputs)
        else:
            parked = streams.exchanged(Parking(stream.count), self._done[stream.name])
            copy, is_first = streams.apply("unpark", unpark, parked), True
        name = f"{copy.label}-{streams.digest(copy.name, str(self._number))}"
        copy = replace(copy, name=name, is_pinned=False)
        if isinstance(copy, Mapped) and copy.batch:
            copy = replace(copy, batch=copy.batch.marked(self._number))
        if isinstance(copy, Mapped) and is_first and self._gate is not None:
            copy = replace(copy, inputs=(*copy.inputs, self._gate), is_gated=True)
        return copy


def _totals(ordered: Sequence[Stream]) -> set[str]:
    """The reductions, and the single blocks that are made of those before the next pass begins."""
    totals: set[str] = set()
    for stream in ordered:
        newest = [source.name for source in stream.inputs if source.waits == stream.waits]
        if stream.ends_pass or (stream.count == 1 and newest and totals.issuperset(newest)):
            totals.add(stream.name)
    return totals


def in_passes(ends: Sequence[Stream]) -> list[Stream]:
    """The same ends, with no step that takes blocks from an earlier pass than its own."""
    ordered = list(upstream(ends))
    if not any(stream.waits for stream in ordered if stream.count > 1):
        return list(ends)
    runs_in = {stream.name: stream.waits - stream.ends_pass for stream in ordered}
    # Dask's own steps may combine the blocks of several ends, so those come in one pass. Not so if
    # another layer may define a stream on the way, since the two could then wait for each other.
    if sum(stream.is_pinned for stream in ordered) == len(ends):
        many = [end for end in ends if end.count > 1]
        runs_in |= dict.fromkeys(
            (end.name for end in many), max((e.waits for e in many), default=0)
        )
    # A pass waits for the totals that leave their tasks, lest its reads run ahead of those.
    totals = _totals(ordered) - {end.name for end in ends}
    used = {source.name for s in ordered if s.name not in totals for source in s.inputs}
    awaited = [stream for stream in ordered if stream.name in totals and stream.name in used]
    # Go through the streams pass by pass, with the totals that a pass waits for before its steps.
    # Each keeps its inputs, but for those of many blocks from earlier passes, which are copied.
    done: dict[str, Stream] = {}
    passes: dict[int, _Pass] = {}
    for stream in sorted(
        ordered, key=lambda s: (runs_in[s.name], s.ends_pass or s.name not in totals)
    ):
        number = runs_in[stream.name]
        earlier = [s for s in stream.inputs if s.count > 1 and s.waits < number]
        if earlier and number not in passes:
            passes[number] = _Pass(
                number, [done[s.name] for s in awaited if s.waits == number], done
            )
        inputs = {source.name: done[source.name] for source in stream.inputs}
        inputs |= {source.name: passes[number].copy_of(source) for source in earlier}
        done[stream.name] = streams.with_inputs(stream, inputs)
    return [done[end.name] for end in ends]
