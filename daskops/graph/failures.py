"""Remove what tasks have put on a disk when their computation fails, without a cluster.

A traceback keeps the scheduler's results alive for as long as anyone keeps it, as a notebook does.
So it is not enough that files go when nothing refers to them.
"""

import weakref
from abc import ABC, abstractmethod
from typing import Any

from dask.callbacks import Callback


class Temporary(ABC):
    """A task's result that stands for some files."""

    @abstractmethod
    def discard(self) -> None: ...


def _discard_results(graph: Any, state: dict[str, Any], has_failed: bool) -> None:
    for key, result in state.get("cache", {}).items() if has_failed else ():
        if isinstance(result, Temporary) and key in state["finished"]:
            result.discard()


_HOOKS = None, None, None, None, _discard_results  # in the order of `dask.callbacks`
_IN_GRAPHS: weakref.WeakSet[Any] = weakref.WeakSet()


def _stop_watching() -> None:
    # The set is replaced, since a finalizer may run while Dask goes through it.
    if not list(_IN_GRAPHS) and _HOOKS in Callback.active:
        Callback.active = Callback.active - {_HOOKS}


def watch_for(part_of_graph: object) -> None:
    """Have Dask's local schedulers report failures, but only while a graph that needs it lives."""
    _IN_GRAPHS.add(part_of_graph)
    weakref.finalize(part_of_graph, _stop_watching)
    Callback.active.add(_HOOKS)
