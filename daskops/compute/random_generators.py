"""Give users' functions generators of random numbers, and stop those that carry their own."""

import io
import os
import pickle
import random
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from dask.tokenize import tokenize

from daskops.kernels.ndarrays import NDArray

Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
_GENERATORS = np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random
_MOST_MEMBERS = 10_000
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def _is_generator(value: object) -> bool:
    is_torchs = (type(value).__module__, type(value).__name__) == ("torch._C", "Generator")
    return is_torchs or (isinstance(value, _GENERATORS) and type(value) is not random.SystemRandom)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _named_by(function: object, seen: set[int]) -> Iterator[object]:
    """What a function's code names in modules and classes, and what the user's helpers name.

    That does not travel with it: each process finds its own, which has had the same seed.
    """
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    names = _names_in(function.__code__)
    named = [function.__globals__.get(name) for name in names]
    holders = [vars(value) for value in named if isinstance(value, ModuleType | type)]
    for value in (*named, *(holder.get(name) for holder in holders for name in names)):
        yield value
        if isinstance(value, FunctionType) and not value.__code__.co_filename.startswith(
            _INSTALLED
        ):
            yield from _named_by(value, seen)


class _Finder(cloudpickle.Pickler):  # type: ignore[misc]
    """Goes through all that would travel with a function, without copying its arrays."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.generators: dict[int, Any] = {}
        self._seen: set[int] = set()

    def persistent_id(self, value: object) -> int | None:
        near = [value, *_named_by(value, self._seen)]
        self.generators |= {id(item): item for item in near if _is_generator(item)}
        return 0 if hasattr(type(value), "__dlpack__") or _is_generator(value) else None


def _generators_in(function: Callable[..., Any]) -> list[Any]:
    finder = _Finder()
    with suppress(Exception):  # Dask says so, if it has to pickle what cannot be
        finder.dump(function)
    return list(finder.generators.values())


def _members(value: object) -> Iterable[object]:
    if isinstance(value, FunctionType):
        return [cell.cell_contents for cell in value.__closure__ or ()]
    members = value if isinstance(value, dict | tuple | list) else getattr(value, "__dict__", ())
    return islice(members.values() if isinstance(members, Mapping) else members, _MOST_MEMBERS)


def seeded_generators_in(value: object) -> list[Any]:
    """It may be a large model, so only the first few levels of its members are looked at."""
    near = level = [value]
    for _ in range(3):
        level = [member for item in level for member in _members(item)][:_MOST_MEMBERS]
        near = near + level
    return [item for item in near if _is_generator(item) and not _has_own_entropy(item)]


def _has_own_entropy(generator: object) -> bool:
    """Without a seed, NumPy takes 128 bits from the system. Others do not say."""
    sequence = getattr(getattr(generator, "bit_generator", generator), "seed_seq", None)
    entropy = getattr(sequence, "entropy", None)
    return isinstance(entropy, int) and entropy >= 2**64


def _state_of(generator: Any) -> bytes:
    is_torchs = not isinstance(generator, _GENERATORS)
    return pickle.dumps(generator.get_state().numpy() if is_torchs else generator)


class Watched:
    """A user's function, which may not draw from a generator that has been copied along with it.

    Every copy would draw the same numbers. Only holding one, as many models do, is harmless.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._home: int | None = os.getpid()
        """The process in which it is no copy."""
        self._has_generators: bool | None = None

    @cached_property
    def _generators(self) -> list[Any]:
        return [] if self._has_generators is False else _generators_in(self.function)

    @property
    def is_copy(self) -> bool:
        return self._home != os.getpid()

    @contextmanager
    def watching(self, others: Sequence[Any] = ()) -> Iterator[None]:
        generators = [*self._generators, *others] if self.is_copy else []
        before = list(map(_state_of, generators))
        yield
        if list(map(_state_of, generators)) != before:
            raise ValueError(
                "the function draws from a random generator that it holds, and each task or "
                "process has a copy of that, so blocks would repeat the same numbers; pass seed=, "
                "and use the rng= that the function then gets"
            )

    def __dask_tokenize__(self) -> str:
        return tokenize(self.function)

    def fingerprinted(self) -> object:
        return (self.function,)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is spared the search if there is nothing to find."""
        return {"function": self.function, "_home": None, "_has_generators": bool(self._generators)}


def seed_words(seed: Seed) -> NDArray:
    if isinstance(seed, np.random.Generator):
        return seed.integers(2**64, size=2, dtype=np.uint64)
    try:
        sequence = (
            seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"seed must be an integer from 0 up, or several, not {seed!r}") from None
    return sequence.generate_state(2, np.uint64)


@dataclass(frozen=True)
class Seeding:
    """A stream of random numbers for each row's number."""

    key: tuple[int, ...]

    @classmethod
    def of(cls, seed: Seed) -> "Seeding | None":
        return None if seed is None else cls(tuple(seed_words(seed).tolist()))

    def generator(self, row: int) -> np.random.Generator:
        return np.random.default_rng([*self.key, row])


@contextmanager
def noting_rows(where: Callable[[], str]) -> Iterator[None]:
    """An error in a user's function keeps its type and its traceback, and gets a note."""
    try:
        yield
    except Exception as error:
        error.add_note(where())
        raise
