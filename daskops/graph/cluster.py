"""Find out early whether the current scheduler can run daskops, and what its workers can hold."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

import dask

from daskops.version import __version__

if TYPE_CHECKING:
    from distributed import Client

_checked: "WeakSet[Client]" = WeakSet()


def current_client() -> "Client | None":
    """The client that `compute` would use, if it is one that can be waited for."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    scheduler = dask.config.get("scheduler", None)
    scheduler = getattr(scheduler, "__self__", scheduler)  # it may be a client's `get`
    is_named = isinstance(scheduler, str) and "distributed" in scheduler
    if not (scheduler is None or is_named or isinstance(scheduler, Client)):
        return None
    try:
        client = scheduler if isinstance(scheduler, Client) else Client.current()
    except ValueError:
        return None
    return client if not client.asynchronous and client.status == "running" else None


def _make_probe() -> Callable[[], str | None]:
    # A nested function is pickled by value, so it can run where daskops cannot be imported.
    def version_of_daskops() -> str | None:
        from importlib import import_module

        try:
            return str(import_module("daskops").__version__)
        except ImportError:
            return None

    return version_of_daskops


def _check_cluster(client: "Client") -> None:
    versions = {}
    has_workers = True
    # A cluster may forbid running functions. It then shows its faults when tasks run.
    with suppress(Exception):
        versions["the scheduler"] = client.run_on_scheduler(_make_probe())
    with suppress(Exception):
        workers = client.run(_make_probe(), on_error="ignore")
        versions |= {f"the worker {address}": found for address, found in workers.items()}
        has_workers = bool(workers or client.nthreads())
    advice = "install the same daskops as the client's on the scheduler and on every worker"
    if lacking := [place for place, version in versions.items() if version is None]:
        raise ModuleNotFoundError(
            f"daskops is not installed on {', '.join(lacking[:5])}; {advice}, with pip install",
            name="daskops",
        )
    if others := [
        f"{found} on {place}" for place, found in versions.items() if found != __version__
    ]:
        raise ImportError(
            f"daskops has the version {__version__} here, but {', '.join(others[:5])}; {advice}",
            name="daskops",
        )
    if has_workers:
        _checked.add(client)


def check_environment() -> None:
    """Refuse a Dask that cannot work. A cluster is looked at once for each client."""
    if dask.config.get("array.query-planning", None):
        raise NotImplementedError(
            "daskops builds graphs for dask.array's default arrays; turn array.query-planning "
            "off in dask.config before dask.array is imported"
        )
    if (client := current_client()) is not None and client not in _checked:
        _check_cluster(client)


def worker_sizes() -> list[tuple[int, int]]:
    """The memory limit and the threads of each of the current cluster's workers with a limit."""
    if (client := current_client()) is None:
        return []
    with suppress(Exception):
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        return [
            (worker["memory_limit"], worker["nthreads"])
            for worker in workers
            if worker["memory_limit"]
        ]
    return []
