"""Run a user's function only on the workers that `dask.annotate` allowed it.

The scheduler sees to that while a task has its annotations. But by default Dask's optimiser drops
them from an array's graph. A task that then lands on the wrong worker passes its work on.
"""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Worker


def current_worker() -> "Worker | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def restrictions_in(annotations: Mapping[str, Any]) -> dict[str, Any]:
    names = ["resources"] if annotations.get("allow_other_workers") else ["resources", "workers"]
    return {
        name: value for name in names if (value := annotations.get(name)) and not callable(value)
    }


def _suits(
    worker: "Worker", resources: Mapping[str, float] | None = None, workers: Any = None
) -> bool:
    has = worker.state.total_resources
    if any(has.get(name, 0) < amount for name, amount in (resources or {}).items()):
        return False
    allowed = {workers} if isinstance(workers, str) else set(workers or ())
    return not allowed or not allowed.isdisjoint([worker.address, worker.name, worker.ip])


def on_allowed_worker(
    function: Callable[..., Any], restrictions: Mapping[str, Any], *blocks: Any
) -> Any:
    worker = current_worker()
    if worker is None or _suits(worker, **restrictions):
        return function(*blocks)
    from distributed import worker_client

    with worker_client() as client:
        sent = client.scatter(list(blocks), hash=False)
        return client.submit(function, *sent, pure=False, **restrictions).result()
