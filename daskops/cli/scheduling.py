"""Run on threads, on a local cluster or on a running one, with a progress bar on a terminal."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import dask
from dask.diagnostics import ProgressBar
from dask.utils import parse_bytes

_CONNECT_TIMEOUT = "10s"


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running (on threads, unless told otherwise)")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="use a running cluster")
    where.add_argument(
        "--workers", type=int, metavar="N", help="start N worker processes, on loopback only"
    )
    group.add_argument(
        "--memory-limit", metavar="SIZE", help="for each of those workers, such as 1GB"
    )


def _get_with_progress(graph: Any, keys: Any, *, client: Any, **options: Any) -> Any:
    from contextlib import redirect_stdout

    from distributed import progress

    futures = client.get(graph, keys, sync=False, **options)
    with redirect_stdout(sys.stderr):
        progress(futures, notebook=False)
        print("\r\033[K", end="", flush=True)
    return client.gather(futures)


def _connect(arguments: argparse.Namespace, stack: ExitStack) -> Any:
    from distributed import Client, LocalCluster

    # A task's error comes back to be shown in one line; its traceback need not be logged too.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    if arguments.scheduler is not None:
        return stack.enter_context(Client(arguments.scheduler, timeout=_CONNECT_TIMEOUT))
    if arguments.workers < 1:
        raise ValueError("--workers must be at least 1")
    cluster = LocalCluster(
        n_workers=arguments.workers,
        memory_limit=parse_bytes(arguments.memory_limit) if arguments.memory_limit else "auto",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


@contextmanager
def running(arguments: argparse.Namespace) -> Iterator[None]:
    if arguments.memory_limit is not None and arguments.workers is None:
        raise ValueError("--memory-limit needs --workers")
    with ExitStack() as stack:
        if arguments.scheduler is not None or arguments.workers is not None:
            client = _connect(arguments, stack)
            if sys.stderr.isatty():
                stack.enter_context(
                    dask.config.set(scheduler=partial(_get_with_progress, client=client))
                )
        elif sys.stderr.isatty():
            stack.enter_context(ProgressBar(out=sys.stderr))
        yield
