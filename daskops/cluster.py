"""Find out early that a cluster lacks daskops; later it only shows as a failed unpickling."""

import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

_checked: WeakSet[Any] = WeakSet()


def _make_probe() -> Callable[[], bool]:
    # A nested function is pickled by value, so it can run where daskops cannot be imported.
    def has_daskops() -> bool:
        from importlib.util import find_spec

        return find_spec("daskops") is not None

    return has_daskops


def require_daskops_on_cluster() -> None:
    """Check the current client's scheduler and workers, once for each client."""
    if "distributed" not in sys.modules:
        return
    from distributed import Client

    try:
        client = Client.current()
    except ValueError:
        return
    if client in _checked or client.asynchronous or client.status != "running":
        return
    workers = client.run(_make_probe(), on_error="ignore")
    lacking = [f"the worker {address}" for address, found in workers.items() if not found]
    if not client.run_on_scheduler(_make_probe()):
        lacking.insert(0, "the scheduler")
    if lacking:
        raise ModuleNotFoundError(
            f"daskops is not installed on {', '.join(lacking[:5])}; install the same daskops "
            "as the client's on the scheduler and on every worker, with pip install",
            name="daskops",
        )
    if workers:
        _checked.add(client)
