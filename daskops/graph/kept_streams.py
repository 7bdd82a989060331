"""Streams that may give other rows when they are computed again: users' functions and graphs.

Planning learns sizes and positions from one computation, and a job uses them in the next. So once
planning has needed such a block, a copy of it is kept, on a disk or in a cluster's memory. A copy
can be lost, with a worker or a client. The block is then computed again, and held to its checksum.
"""

import os
import pickle
import uuid
import weakref
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef

from daskops.graph import repeatability, spill, streams
from daskops.graph.cluster import current_client
from daskops.graph.streams import Exchange, Exchanged, Given, Mapped, Stream, upstream

# Where a block is kept: a `spill.Folder`, or the future of its `Stamped`.
Place = Any


class _Checksum(pickle.Pickler):
    """The CRC-32 of an object's pickle, with buffers summed where they lie."""

    def __init__(self) -> None:
        super().__init__(self, pickle.HIGHEST_PROTOCOL)
        self.fast = True  # no memo, since which objects are shared may differ between runs
        self.value = 0

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(data, self.value)

    def persistent_id(self, item: object) -> int | None:
        return zlib.crc32(item.raw()) if isinstance(item, pickle.PickleBuffer) else None


class Stamped(NamedTuple):
    block: Any
    checksum: int


sizeof.register(Stamped, lambda stamped: sizeof(stamped.block))


def stamp(block: Any) -> Stamped:
    checksum = _Checksum()
    checksum.dump(block)
    return Stamped(block, checksum.value)


def _save(number: int, block: object, folder: spill.Folder) -> int:
    stamped = stamp(block)
    spill.save(number, folder, stamped)
    return stamped.checksum


def saved(stream: Stream, folder: spill.Folder) -> Stream:
    """Each block's checksum, once it is written."""
    blocks = range(stream.count)
    return streams.apply("keep", _save, stream, each=blocks, token=folder.path, folder=folder)


def _load(place: tuple[int, spill.Folder]) -> Any:
    return spill.load(*place).block


class _Check(NamedTuple):
    label: str
    block: int
    checksum: int | None


def _checked(check: _Check, stamped: Stamped) -> Any:
    if check.checksum not in (None, stamped.checksum):
        raise ValueError(
            f"block {check.block} of {check.label} had to be computed again, and came out "
            "otherwise than when this job was planned; make the table again and persist() it, or "
            "write it to files and read those"
        )
    return stamped.block


def _computed(check: _Check, block: Any) -> Any:
    return block if check.checksum is None else _checked(check, stamp(block))


def _blocks_at(place: Place, client: object) -> Container[str] | None:
    """Which of its blocks a place can still give, as text. None stands for all."""
    if not isinstance(place, spill.Folder):
        return None if place.client is client and place.status not in ("cancelled", "error") else ()
    return set(os.listdir(place.path)) if client is None and os.path.isdir(place.path) else ()


def discard(places: Iterable[Place]) -> None:
    for place in places:
        place.remove() if isinstance(place, spill.Folder) else place.release()


class Copy:
    """The blocks of a stream that are kept. They go when nothing can ask for them any more."""

    def __init__(self, stream: "Kept", places: dict[int, Place]) -> None:
        self.stream, self.places = stream, places
        # Until it is whole, it is made from the copies behind it.
        self.behind = [
            earlier.copy for earlier in _steps_to(stream.inputs[0]) if isinstance(earlier, Kept)
        ]
        COPIES[stream.name] = self
        self.add({})

    def add(self, places: Mapping[int, Place]) -> None:
        self.places.update(places)
        if len(self.places) == self.stream.count:
            self.behind = []

    def in_reach(self) -> dict[int, Place]:
        """The current scheduler may not be the one that kept a block."""
        client = current_client()
        distinct = {id(place): place for place in self.places.values()}
        left = {key: _blocks_at(place, client) for key, place in distinct.items()}
        return {
            block: place
            for block, place in self.places.items()
            if (there := left[id(place)]) is None or str(block) in there
        }

    def __reduce__(self) -> tuple[Callable[..., "Copy"], tuple[object, ...]]:
        """Another process on this machine can read the folders too."""
        folders = {n: place for n, place in self.places.items() if isinstance(place, spill.Folder)}
        return _same_copy, (_fields(self.stream), folders)


COPIES: weakref.WeakValueDictionary[str, Copy] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Kept(Stream):
    """The blocks of its input, from its copy where that has them."""

    checksums: dict[int, int] = field(default_factory=dict)
    """Of each block that planning has relied on."""
    origins: Mapping[str, set[str]] = field(default_factory=dict)
    """If its input is a user's graph, the `foreign.unrepeatable_steps` there."""
    claim: Copy | None = None
    """Holds the copy. A stream that is only the way to a later kept one has no claim."""

    @property
    def copy(self) -> Copy | None:
        return COPIES.get(self.name)

    def places(self) -> dict[int, Place]:
        return {} if (copy := self.copy) is None else copy.in_reach()

    def __reduce__(self) -> tuple[Callable[..., "Kept"], tuple[object, ...]]:
        return _same_stream, (_fields(self), self.copy, self.claim is not None)


def _fields(stream: Kept) -> dict[str, Any]:
    names = "name", "count", "inputs", "checksums", "origins"
    return {name: getattr(stream, name) for name in names}


def _same_copy(fields: dict[str, Any], folders: dict[int, Place]) -> Copy:
    return COPIES.get(fields["name"]) or Copy(Kept(**fields), folders)


def _same_stream(fields: dict[str, Any], copy: Copy | None, has_claim: bool) -> Kept:
    return (
        Kept(**fields) if copy is None else replace(copy.stream, claim=copy if has_claim else None)
    )


def _steps_to(end: Stream) -> Iterator[Stream]:
    """The streams that lead to one, each after its inputs, as far back as any that are kept."""
    return upstream([end], is_last=lambda stream: isinstance(stream, Kept))


def kept(source: Stream, origins: Mapping[str, set[str]] | None = None) -> Kept:
    """The stream that stands for one which may not repeat."""
    # Without claims on earlier copies, a chain of functions ends up with a copy of its last alone.
    unclaimed: dict[str, Stream] = {}
    for step in _steps_to(source):
        unclaimed[step.name] = (
            replace(step, claim=None)
            if isinstance(step, Kept)
            else streams.with_inputs(step, unclaimed)
        )
    stream = Kept(
        name=f"{source.label or 'rows'}-{uuid.uuid4().hex}",
        count=source.count,
        inputs=(unclaimed[source.name],),
        origins=origins or {},
    )
    return replace(stream, claim=Copy(stream, {}))


def relatives(origins: Iterable[str]) -> list[Copy]:
    """The copies of users' graphs that share one of these steps, directly or through each other."""
    steps, family = set(origins), list[Copy]()
    others = [copy for copy in COPIES.values() if copy.stream.origins]
    while related := [copy for copy in others if not steps.isdisjoint(copy.stream.origins)]:
        family += related
        steps.update(*(copy.stream.origins for copy in related))
        others = [copy for copy in others if copy not in related]
    return family


class _Fetch(Exchange):
    """Each block from its place if it has one, and else from the input."""

    def __init__(self, checks: Sequence[_Check], places: Mapping[int, Place]) -> None:
        self._checks, self._places = checks, places

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, Any]:
        tasks: dict[Any, Any] = {}
        for block, check in enumerate(self._checks):
            key, place = (name, block), self._places.get(block)
            if place is None:
                tasks[key] = Task(key, _computed, check, TaskRef((inputs[0].name, block)))
            elif isinstance(place, spill.Folder):
                tasks[key] = Task(key, _load, (block, place))
            else:
                tasks |= {key: Task(key, _checked, check, TaskRef(place.key)), place.key: place}
        return tasks


def as_it_stands(stream: Stream) -> Stream:
    """A kept stream as a plain one, for a computation that starts now.

    It is pinned, so its blocks are made once however many layers of a graph need them. Its name
    changes with its copy, or a cluster might go on using the earlier tasks.
    """
    if not isinstance(stream, Kept):
        return stream
    places, blocks = stream.places(), range(stream.count)
    where = (str(getattr(place, "path", None) or place.key) for place in places.values())
    token = streams.digest(stream.name, f"{len(stream.checksums)} checked", *where)
    checks = [_Check(stream.label, block, stream.checksums.get(block)) for block in blocks]
    common: dict[str, Any] = {
        "name": f"{stream.title}-{token}",
        "count": stream.count,
        "inputs": stream.inputs if len(places) < stream.count else (),
        "waits": stream.waits,
        "is_pinned": True,
    }
    if not places:
        return Mapped(function=_computed, arguments=checks, repeats=False, **common)
    if all(isinstance(places.get(block), spill.Folder) for block in blocks):
        return Mapped(function=_load, arguments=sorted(places.items()), **common)
    return Exchanged(exchange=_Fetch(checks, places), repeats=False, **common)


def kept_behind(end: Stream) -> list[Kept]:
    """The kept streams that one needs, those further back first."""
    if not COPIES:
        return []
    inner = [s for source in upstream([end]) if isinstance(source, Given) for s in source.behind]
    return [stream for stream in upstream([*inner, end]) if isinstance(stream, Kept)]


def _shuffles(kept_streams: Iterable[Kept]) -> set[str]:
    return {stream.name for stream in kept_streams if repeatability.has_shuffle(stream.origins)}


def depends_on_arrival(end: Stream) -> bool:
    """Whether its rows are in the order that they came out of a Dask DataFrame's shuffle."""
    return bool(_shuffles(kept_behind(end)))


def arrive_apart(ends: Callable[[], Iterable[Stream]]) -> bool:
    """Whether two streams have the orders of different shuffles, and have not been sorted since."""
    if not _shuffles(copy.stream for copy in COPIES.values()):
        return False
    arrivals = []
    for end in ends():
        steps = list(upstream([end], is_last=lambda step: step.label == streams.SHUFFLE))
        behind = (kept_behind(step) for step in steps if isinstance(step, Kept | Given))
        arrivals.append(_shuffles(chain.from_iterable(behind)))
    return any(one - other and other - one for one, other in pairwise(filter(None, arrivals)))


@contextmanager
def undone_on_failure(end: Stream) -> Iterator[None]:
    """Drop what is kept meanwhile, since a traceback can keep a table alive for long."""
    before = [
        (stream, set(stream.checksums), set(stream.copy.places if stream.copy else ()))
        for stream in kept_behind(end)
    ]
    try:
        yield
    except (Exception, KeyboardInterrupt):
        for stream, relied_on, places in before:
            for block in stream.checksums.keys() - relied_on:
                del stream.checksums[block]
            if (copy := stream.copy) is not None:
                dropped = {copy.places.pop(block) for block in copy.places.keys() - places}
                discard(dropped - set(copy.places.values()))
        raise
