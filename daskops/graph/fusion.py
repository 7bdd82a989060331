"""Make the tasks for all the streams that one computation wants: as few a block as can be.

A step runs in the task that all its uses end up in. It has a task of its own only if

- it is an exchange, or feeds one;
- several tasks use it, or it has one block and its user has more;
- it is pinned, so that other layers of Dask's graph may use it;
- it has annotations, which must not apply to the steps after it.

Dask would fuse only chains, in a time that is the square of their length.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from dask.task_spec import Task, TaskRef

from daskops.graph import streams
from daskops.graph.passes import in_passes
from daskops.graph.placement import on_allowed_worker, restrictions_in
from daskops.graph.streams import Exchanged, Given, Mapped, Stream, upstream


class _Step(NamedTuple):
    """Values are numbered: a task's arguments, then its inputs, then the steps' results."""

    function: Callable[..., Any]
    inputs: tuple[int, ...]
    batch: tuple[int, ...]
    """If there are any, the function takes a list of these first, and gives a result for each."""
    last_uses: tuple[int, ...] = ()


class _Program(NamedTuple):
    """Runs the steps for one block, dropping each result after its last use."""

    steps: tuple[_Step, ...]
    result: int

    def __call__(self, arguments: Sequence[Any], *inputs: Any) -> Any:
        values = [*arguments, *inputs]
        for function, needed, batch, last_uses in self.steps:
            if batch:
                values += function([values[i] for i in batch], *[values[i] for i in needed])
            else:
                values.append(function(*[values[i] for i in needed]))
            for i in last_uses:
                values[i] = None
        return values[self.result]


def _program(members: Sequence[Any], inputs: Sequence[str]) -> tuple[Any, list[Any]]:
    """The program of some streams, and the sequences that its arguments are taken from."""
    whole = {m.batch.content: m for m in members if m.batch and not m.batch.is_partial}
    stand_ins = {m.name: whole.get(m.batch.content, m) for m in members if m.batch}
    made = [member for member in members if stand_ins.get(member.name, member) is member]
    takers = [member for member in made if member.arguments is not None]
    arguments = {member.name: i for i, member in enumerate(takers)}
    slots = {name: len(takers) + i for i, name in enumerate(inputs)}
    together: dict[object, dict[str, Mapped]] = defaultdict(dict)
    for member in (stand_ins.get(member.name, member) for member in members):
        batch = member.batch
        together[(batch.token, batch.is_partial) if batch else member.name][member.name] = member

    def slot_of(stream: Stream) -> int:
        return slots[stand_ins.get(stream.name, stream).name]

    steps = []
    for mates in together.values():
        first, *_ = mates.values()
        function = first.function
        if restrictions := restrictions_in(first.annotations or {}):
            function = partial(on_allowed_worker, function, restrictions)
        needed = tuple(map(slot_of, first.inputs[: len(first.inputs) - first.is_gated]))
        of_mates = tuple(arguments[name] for name in mates if name in arguments)
        steps.append(
            _Step(function, needed, of_mates)
            if first.batch
            else _Step(function, of_mates + needed, ())
        )
        for name in mates:
            slots[name] = len(takers) + len(slots)
    last_uses = defaultdict(list)
    for slot, number in {slot: n for n, step in enumerate(steps) for slot in step.inputs}.items():
        last_uses[number].append(slot)
    freeing = (step._replace(last_uses=tuple(last_uses[n])) for n, step in enumerate(steps))
    return _Program(tuple(freeing), slot_of(members[-1])), [taker.arguments for taker in takers]


def _families(ordered: Sequence[Stream]) -> Callable[[str], str]:
    """A function from a stream's name to one that all streams of the same rows share."""
    parents: dict[str, str] = {}

    def family(name: str) -> str:
        while (parent := parents.get(name, name)) != name:
            parents[name] = name = parents.get(parent, parent)
        return name

    for stream in ordered:
        links = [source.name for source in stream.inputs if source.count > 1 or stream.count == 1]
        if isinstance(stream, Mapped) and stream.batch:
            links.append(stream.batch.token)
        for link in links:
            parents[family(link)] = family(stream.name)
    return family


def _with_shared_exchanges(ends: Sequence[Stream]) -> list[Stream]:
    """Bundle the streams that are exchanged alike: columns that are sliced, and reductions."""
    ordered = list(upstream(ends))
    if sum(isinstance(stream, Exchanged) for stream in ordered) < 2:
        return list(ends)
    family = _families(ordered)
    # Streams at one depth cannot need one another.
    depths: dict[str, int] = {}
    alike: dict[tuple[int, bool, object], list[Stream]] = defaultdict(list)
    for stream in ordered:
        exchange = stream.exchange if isinstance(stream, Exchanged) else None
        depth = max((depths[source.name] for source in stream.inputs), default=0) + bool(exchange)
        depths[stream.name] = depth
        work: object = stream.name
        if exchange and exchange.takes_bundles:
            # Reductions of other rows stay apart, so that they can run side by side.
            counts = tuple(source.count for source in stream.inputs)
            work = exchange.token, counts, stream.waits, exchange.reduces and family(stream.name)
        alike[depth, exchange is None, work].append(stream)
    changed: dict[str, Stream] = {}
    for key in sorted(alike, key=lambda key: key[:2]):
        members: list[Any] = [streams.with_inputs(stream, changed) for stream in alike[key]]
        if len(members) > 1:
            bundles = (streams.bundle("", each) for each in zip(*(m.inputs for m in members)))
            shared = streams.exchanged(members[0].exchange, *bundles)
            members = [streams.unbundled(shared, index) for index in range(len(members))]
        changed |= {old.name: new for old, new in zip(alike[key], members)}
    return [changed[end.name] for end in ends]


def _chains(ordered: Sequence[Stream]) -> list[list[Stream]]:
    """The streams of each kind of task. Streams and tasks both come after their inputs."""
    users: dict[str, set[str | None]] = defaultdict(set)
    owners: dict[str, str] = {}
    for stream in reversed(ordered):
        user, *others = users[stream.name] or {None}
        joins = isinstance(stream, Mapped) and not (
            others or stream.is_pinned or stream.annotations
        )
        owners[stream.name] = user if joins and user is not None else stream.name
        for source in stream.inputs:
            is_blockwise = isinstance(stream, Mapped) and source.count == stream.count
            users[source.name].add(owners[stream.name] if is_blockwise else None)
    chains: dict[str, list[Stream]] = defaultdict(list)
    for stream in ordered:
        chains[owners[stream.name]].append(stream)
    return [chains[stream.name] for stream in ordered if owners[stream.name] == stream.name]


class FusedTasks(NamedTuple):
    tasks: dict[Any, Any]
    annotations: dict[str, Mapping[str, Any]]
    """By the name in a task's key."""
    given_keys: set[Any]
    """What the tasks need of other layers."""


def _needed_tasks(tasks: Mapping[Any, Any], keys: list[Any], plan: FusedTasks) -> list[Any]:
    """Add to a plan the tasks that some keys need. Gives the keys that those need in turn."""
    outside = []
    while keys:
        if (key := keys.pop()) not in tasks:
            outside.append(key)
        elif key not in plan.tasks:
            plan.tasks[key] = tasks[key]
            keys += getattr(tasks[key], "dependencies", ())  # a future has none
    return outside


def plan_for(wanted: Mapping[Stream, Mapping[int, Any]]) -> FusedTasks:
    """The tasks for some blocks of some pinned streams, each with the key that it is to have."""
    chains = _chains(list(upstream(_with_shared_exchanges(in_passes(list(wanted))))))
    # A task's name tells its steps and its inputs, or a cluster would take it for an earlier one.
    names: dict[str, str] = {}
    inputs: dict[str, dict[str, Stream]] = {}
    for chain in chains:
        last = chain[-1]
        sources = {s.name: s for member in chain for s in member.inputs if s.name in names}
        token = streams.digest(*(m.name for m in chain), *(names[name] for name in sources))
        is_named = last.is_pinned or isinstance(last, Given)
        name = last.name if is_named else f"{streams.title(m.label for m in chain)}-{token}"
        names[last.name], inputs[last.name] = name, sources
    plan = FusedTasks({}, {}, set())
    needed: dict[str, set[int]] = defaultdict(set)
    needed |= {stream.name: set(blocks) for stream, blocks in wanted.items()}
    keys_of = {stream.name: keys for stream, keys in wanted.items()}
    for chain in reversed(chains):
        last = chain[-1]
        name = names[last.name]
        if not (blocks := sorted(needed[name])):
            continue
        if isinstance(last, Given):
            plan.given_keys.update((name, block) for block in blocks)
        elif isinstance(last, Exchanged):
            stubs = [Stream(name=names[s.name], count=s.count) for s in last.inputs]
            keys = [(name, block) for block in blocks]
            for source, block in _needed_tasks(last.exchange.tasks(name, stubs), keys, plan):
                needed[source].add(block)
        elif isinstance(last, Mapped):
            program, each = _program(chain, list(inputs[last.name]))
            takes = [(names[s.name], s.count > 1) for s in inputs[last.name].values()]
            for source, has_many in takes:
                needed[source].update(blocks if has_many else [0])
            for i in blocks:
                references = (TaskRef((source, i * has_many)) for source, has_many in takes)
                arguments = tuple(sequence[i] for sequence in each)
                key = keys_of[name][i] if name in keys_of else (name, i)
                plan.tasks[key] = Task(key, program, arguments, *references)
            if last.annotations:
                plan.annotations[name] = last.annotations
    return plan
