"""Tell whether two processes have planned the same stream, so that one may finish the other's work.

A stream's name will not do: it is random for data in memory, and a user's function has the same
name after it is edited. So each step is hashed by its function and its arguments, as a pickle would
reach them. A library's function counts by its name and the library's version. A user's counts by
its code, and by all that the code names. A user's module counts by all that is in it. What cannot
be looked into puts the whole stream in doubt.
"""

import dis
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib import metadata
from types import CodeType, FunctionType, ModuleType
from typing import Any

from daskops.graph.kept_streams import Kept
from daskops.graph.streams import Exchanged, Given, Mapped, Stream, upstream

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# What Python keeps in a class or a function for its own use.
_BOOKKEEPING = {"__dict__", "__weakref__", "_abc_impl", "__slotnames__", "__firstlineno__"}


class Doubt(Exception):
    """Why a stream cannot be shown to be the same as another."""


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@cache
def _library_version(package: str) -> str | None:
    """None for a user's own code, which may change at any time."""
    module = sys.modules.get(package)
    path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    if package in sys.stdlib_module_names:
        return sys.version
    if package != "daskops" and (
        package == "__main__" or _LIBRARY_FOLDERS.isdisjoint(path.split(os.sep))
    ):
        return None
    version = getattr(module, "__version__", None)
    return str(version or [metadata.version(name) for name in _distributions().get(package, ())])


def _version_of(module: object) -> str | None:
    return _library_version(str(module).partition(".")[0])


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _imported_by(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """What its own import statements give. Each has its level and its names just before it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = (before.argval for before in steps[index - 2 : index])
            yield __import__(step.argval, namespace, None, names, level)
        elif isinstance(step.argval, CodeType):
            yield from _imported_by(step.argval, namespace)


class _Hasher(pickle.Pickler):
    """Pickles into a hash. What a pickle would only name is replaced by a list of its parts."""

    def __init__(self, seen: dict[int, Any] | None = None) -> None:
        self.hash = hashlib.blake2b(digest_size=16)
        super().__init__(self, pickle.HIGHEST_PROTOCOL)
        self.fast = True  # no memo, since which objects are shared may differ between runs
        self._seen = {} if seen is None else seen

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    def _digest(self, value: object) -> str:
        hasher = _Hasher(self._seen)
        hasher.dump(value)
        return hasher.hash.hexdigest()

    def _function(self, function: FunctionType) -> object:
        module = function.__globals__.get("__name__")
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        bound = cells, function.__defaults__, function.__kwdefaults__
        if (version := _version_of(module)) is not None:
            is_nested = "<" in function.__code__.co_qualname
            return module, version, function.__code__.co_qualname, is_nested and bound
        code, namespace = function.__code__, function.__globals__
        names = dict.fromkeys(_names_in(code))
        named = {name: namespace[name] for name in names if name in namespace}
        arguments = "argv" in names and sys.argv
        environment = not names.keys().isdisjoint(["environ", "getenv"]) and sorted(
            os.environ.items()
        )
        imported = list(_imported_by(code, namespace))
        return code, bound, vars(function), named, imported, arguments, environment

    def _parts(self, value: Any) -> object | None:
        """None if its pickle says all."""
        if isinstance(value, set | frozenset):  # whose order differs between processes
            return sorted(map(self._digest, value))
        if isinstance(value, CodeType):  # not its line numbers, which any edit above would move
            return (
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            )
        if isinstance(value, ModuleType):
            if (version := _version_of(value.__name__)) is not None:
                return value.__name__, version
            return [(n, vars(value)[n]) for n in sorted(vars(value)) if not n.startswith("__")]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, type):
            if (version := _version_of(value.__module__)) is not None:
                return value.__module__, version, value.__qualname__
            members = {n: member for n, member in vars(value).items() if n not in _BOOKKEEPING}
            return value.__bases__, members
        if isinstance(value, FunctionType):
            return self._function(value)
        if hasattr(type(value), "fingerprinted") and type(value).__module__.startswith("daskops."):
            return value.fingerprinted()
        # A decorator such as `functools.cache` is pickled by its name alone.
        if callable(value) and hasattr(value, "__wrapped__") and not isinstance(value, partial):
            return type(value), value.__wrapped__, getattr(value, "__dict__", None)
        return None

    def persistent_id(self, value: Any) -> str | None:
        if type(value) in (int, float, str, bytes, tuple, list, dict):
            return None
        if id(value) in self._seen:
            return str(self._seen[id(value)][0])
        if (parts := self._parts(value)) is None:
            return None
        # It is noted first, since a function may name itself.
        self._seen[id(value)] = len(self._seen), value
        self._seen[id(value)] = self._digest(parts), value
        return str(self._seen[id(value)][0])


def _contents(stream: Stream) -> object:
    """What makes a stream of its inputs."""
    if isinstance(stream, Kept):
        return sorted(stream.checksums.items())
    if isinstance(stream, Mapped):  # the name of a read tells its files' versions, and its rows
        return stream.name if stream.reads_files else (stream.function, stream.arguments)
    if isinstance(stream, Exchanged):
        return stream.exchange
    if isinstance(stream, Given) and stream.held is not None:
        return stream.held
    # Its names need not change when its functions or files do.
    raise Doubt("it has a Dask graph that daskops did not make")


def fingerprint(end: Stream, *more: object) -> str:
    """A hash of how a stream is made, and of some more things. Raises `Doubt`."""
    hasher = _Hasher()
    numbers: dict[str, int] = {}
    try:
        for stream in upstream([end]):
            inputs = [numbers[source.name] for source in stream.inputs]
            hasher.dump((stream.count, inputs, _contents(stream)))
            numbers[stream.name] = len(numbers)
        hasher.dump(more)
    except Exception as error:  # which includes whatever a user's object raises when it is pickled
        raise Doubt(str(error)) from None
    return hasher.hash.hexdigest()
