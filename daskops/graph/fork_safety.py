"""Keep computing in a forked child, such as a worker of PyTorch's DataLoader.

The child inherits Dask's pools of threads, and perhaps a client, but none of their threads. Work
that is handed to either would wait for ever. So it forgets them, and Dask makes new ones if asked.

That must happen at the fork. Our rows may be computed inside a Delayed or a DataFrame, where no
code of ours runs before Dask uses its pool. Importing daskops does not set this up; using it does.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.threaded

from daskops.graph.cluster import current_client


def _forget_dead_threads() -> None:
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    if isinstance(dask.config.get("pool", None), ThreadPoolExecutor):
        dask.config.set(pool=None)
    if current_client() is not None:
        dask.config.set(scheduler="threads")


def survive_forks() -> None:
    os.register_at_fork(after_in_child=_forget_dead_threads)
