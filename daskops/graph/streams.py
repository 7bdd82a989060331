"""A stream is a lazy sequence with one object for each block: rows, an array, or anything else.

It is only a note of how to make those blocks, so it costs next to nothing until a result needs it.
`fusion` makes the tasks, and `layers` the layers of Dask's graph. Streams never reach users.
"""

import hashlib
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import TopologicalSorter
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import GraphNode
from dask.tokenize import tokenize

SHUFFLE = "shuffle"  # the label of the layers in which rows go from every block to every other
_MOST_WORDS = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stream:
    name: str
    """Streams of one name have the same blocks."""
    count: int
    inputs: tuple["Stream", ...] = ()
    is_pinned: bool = False
    """Whether block i must have the key ``(name, i)``, since other layers may look for it."""
    repeats: bool = True
    """Whether a second pass may make its blocks again."""
    waits: int = 0
    """How many passes over whole streams must end before it can be made. See `passes`."""
    reader: str = ""
    """The label of a step behind it that reads files, for the names of its tasks."""

    def __post_init__(self) -> None:
        waits = max((source.waits + self.ends_pass for source in self.inputs), default=0)
        readers = (stream.reader for stream in (self, *self.inputs) if stream.reader)
        vars(self).update(waits=max(waits, self.waits), reader=next(readers, ""))

    @property
    def label(self) -> str:
        return self.name.rpartition("-")[0]

    @property
    def title(self) -> str:
        """The words in the keys of its blocks: what is read, and what is done last."""
        return title([self.reader, self.label])

    @property
    def ends_pass(self) -> bool:
        """Whether its one block may need all those of another stream."""
        return False


class Batching(NamedTuple):
    """Marks a stream whose function takes a list of arguments, and gives a result for each."""

    token: str
    """Streams of one token share their function and inputs, and are quicker to make together."""
    content: str
    """Streams of one content differ only in whether they are partial."""
    is_partial: bool = False
    """Whether it leaves something out to be quick. A whole block can then stand in for its own."""

    def marked(self, mark: object) -> "Batching":
        """For a copy of the stream, which is made together only with the like copies of others."""
        return self._replace(token=f"{self.token} {mark}", content=f"{self.content} {mark}")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mapped(Stream):
    """Block i is a function of block i of each input. An input of one block serves them all."""

    function: Callable[..., Any]
    arguments: Sequence[Any] | None = None
    """One for each block, passed before the inputs."""
    batch: Batching | None = None
    reads_files: bool = False
    """Whether its name tells which files it reads, their versions, and which of their rows."""
    is_gated: bool = False
    """Whether its last input is only waited for, and not passed to the function."""
    is_instant: bool = False
    """Whether the function only wraps or unwraps a block, so that `at_hand` may call it."""
    annotations: Mapping[str, Any] | None = None
    """What `dask.annotate` said when a user asked for the step. Its tasks are made later."""


class Exchange(ABC):
    """A way to make blocks of the rows of other blocks, whatever those hold."""

    label: str
    token: str
    count: int
    takes_bundles = False
    """Whether it treats a `Bundle` as it would each member, so that streams can share its tasks."""
    reduces = False
    """Whether it makes one block of all."""

    def fingerprinted(self) -> object:
        """All but its token, which may be made of streams' names."""
        return type(self), {key: value for key, value in vars(self).items() if key != "token"}

    @abstractmethod
    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        """Tasks that make the keys ``(name, i)``."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Exchanged(Stream):
    exchange: Exchange

    @property
    def ends_pass(self) -> bool:
        return self.exchange.reduces


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Given(Stream):
    """Blocks that a graph has already, such as a user's array's or persisted ones."""

    graph: HighLevelGraph
    behind: tuple[Stream, ...] = ()
    """The streams that its graph has layers for, those further back first."""
    is_persisted: bool = False
    held: Sequence[Any] | None = None
    """The blocks themselves, if they were persisted in this process."""

    @property
    def ends_pass(self) -> bool:
        return self.count == 1 and self.waits > 0


def given(name: str, count: int, graph: HighLevelGraph) -> Given:
    """The stream of the keys ``(name, i)`` of a graph."""
    layers = (graph.layers[key] for key in TopologicalSorter(graph.dependencies).static_order())
    behind = tuple(filter(None, map(stream_of, layers)))
    # One block that Dask has made of our streams may be a reduction of them.
    waits = max((stream.waits + (count == 1) for stream in behind), default=0)
    return Given(name=name, count=count, graph=graph, behind=behind, repeats=False, waits=waits)


def stream_of(layer: object) -> Stream | None:
    """The stream that a layer of Dask's graph stands for, if it is one of ours."""
    stream = getattr(layer, "stream", None)
    return stream if isinstance(stream, Stream) else None


class Bundle(tuple[Any, ...]):
    """The chunks of several columns for one block."""


def _size_of_bundle(chunks: Bundle) -> int:
    # Dask would judge a long tuple by a sample.
    return sum(map(sizeof, chunks))


sizeof.register(Bundle, _size_of_bundle)


def digest(*parts: str) -> str:
    """A token for some text, many times quicker than Dask's."""
    text = "\0".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=16).hexdigest()


def title(labels: Iterable[str]) -> str:
    """A name for the task of some steps. The dashboard shows it as far as it is only words."""
    words = dict.fromkeys(word for label in labels for word in re.findall(r"[^\W\d_]+", label))
    return "-".join(islice(words, _MOST_WORDS)) or "rows"


def _identity_of(function: Callable[..., Any]) -> Any:
    """Our own functions go by name, which is far quicker than pickling them."""
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '<')}"
    return name if name.startswith("daskops.") and "<" not in name else function


def apply(
    label: str,
    function: Callable[..., Any],
    /,
    *inputs: Stream,
    each: Sequence[Any] | None = None,
    token: Any = None,
    **options: Any,
) -> Mapped:
    """``function(*blocks, **options)``, after an argument from `each` if that is given.

    A `token` stands for `each` and the options, where hashing those would be slow.
    """
    identity = token if token is not None else (each, options) if each or options else ""
    known = (
        part if isinstance(part, str) else tokenize(part)
        for part in (identity, _identity_of(function))
    )
    return Mapped(
        name=f"{label}-{digest(*known, *(stream.name for stream in inputs))}",
        count=max(stream.count for stream in inputs) if each is None else len(each),
        inputs=inputs,
        function=partial(function, **options) if options else function,
        arguments=each,
    )


def same(item: Any) -> Any:
    return item


def boxed(item: Any) -> Any:
    """An array of one object, which can be joined to others."""
    box = np.empty(1, object)
    box[0] = item
    return box


def from_objects(label: str, objects: Sequence[Any]) -> Mapped:
    # The name is random: hashing the data would cost more than most jobs.
    return instant(apply(label, same, each=objects, token=uuid.uuid4().hex))


def instant(stream: Mapped) -> Mapped:
    return replace(stream, is_instant=True)


def annotated(stream: Mapped) -> Mapped:
    return replace(stream, annotations=dask.get_annotations() or None)


def at_hand(stream: Stream, block: int) -> Any | None:
    """A block, if it is in this process already. Nothing is computed, read or fetched."""
    if isinstance(stream, Given):
        return None if stream.held is None else stream.held[block]
    if not isinstance(stream, Mapped) or not stream.is_instant:
        return None
    arguments = [] if stream.arguments is None else [stream.arguments[block]]
    arguments += (at_hand(source, block) for source in stream.inputs)
    return None if any(item is None for item in arguments) else stream.function(*arguments)


def exchanged(exchange: Exchange, *inputs: Stream) -> Exchanged:
    name = f"{exchange.label}-{digest(exchange.token, *(stream.name for stream in inputs))}"
    return Exchanged(name=name, count=exchange.count, inputs=inputs, exchange=exchange)


def _bundle(*chunks: Any) -> Bundle:
    return Bundle(chunks)


def bundle(label: str, inputs: Iterable[Stream]) -> Mapped:
    return apply(label, _bundle, *inputs)


def unbundled(bundles: Stream, index: int, label: str | None = None) -> Mapped:
    name = f"{label or bundles.label}-{digest(bundles.name, str(index))}"
    function = itemgetter(index)
    return Mapped(
        name=name, count=bundles.count, inputs=(bundles,), function=function, is_instant=True
    )


def upstream(
    ends: Iterable[Stream],
    known: Container[str] = (),
    is_last: Callable[[Stream], bool] | None = None,
) -> Iterator[Stream]:
    """Each stream that the ends need, after its inputs.

    Those of `known` names are left out, and so is all behind them or behind one that `is_last`.
    """
    seen: set[str] = set()
    stack = [(stream, False) for stream in reversed(list(ends))]
    while stack:
        stream, is_ready = stack.pop()
        if is_ready:
            yield stream
        elif stream.name not in seen and stream.name not in known:
            seen.add(stream.name)
            stack.append((stream, True))
            if is_last is None or not is_last(stream):
                stack += ((source, False) for source in reversed(stream.inputs))


def with_inputs(stream: Stream, changed: Mapping[str, Stream]) -> Stream:
    """The same blocks, from the streams that have taken the place of its inputs."""
    inputs = tuple(changed.get(source.name, source) for source in stream.inputs)
    return stream if inputs == stream.inputs else replace(stream, inputs=inputs)


def rewritten(end: Stream, change: Callable[[Stream], Stream]) -> Stream:
    """The stream with a change made to each step, from the first on. No block may differ for it."""
    changed: dict[str, Stream] = {}
    for stream in upstream([end]):
        changed[stream.name] = change(with_inputs(stream, changed))
    return changed[end.name]
