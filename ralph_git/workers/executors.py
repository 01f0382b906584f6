"""Where workers run: on this machine, or on a Dask cluster."""

import importlib.util
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from ralph_git.errors import RalphError, Warn
from ralph_git.model.journal import End
from ralph_git.workers import job
from ralph_git.workers.link import Link

if TYPE_CHECKING:
    from distributed import Client

Submit = Callable[[Link, bool], Future[End | None]]  # the flag sends the work to the cluster


def open_executor(jobs: int, scheduler: str) -> AbstractContextManager[Executor]:
    """Return the executor for evolve's rollouts."""
    return _dask(scheduler) if scheduler else _local(jobs)


@contextmanager
def open_job_workers(slots: int, scheduler: str, warn: Warn) -> Iterator[Submit]:
    """Yield a function that starts a worker for a link, in a thread here or on the cluster."""
    with _connect(scheduler) if scheduler else nullcontext() as client, _local(slots) as threads:
        if not client:
            yield lambda link, _is_remote: threads.submit(job.work, link)
            return
        from ralph_git.workers.cluster import work_on_cluster

        if not client.nthreads():
            warn(f"the cluster has no worker yet. Start some: dask worker {scheduler}")
        remotely = partial(work_on_cluster, client)
        yield lambda link, is_remote: threads.submit(remotely if is_remote else job.work, link)


def require_extra(module: str, extra: str) -> None:
    if not importlib.util.find_spec(module):
        raise RalphError(
            f"this needs the package {module}, which is an optional extra.",
            f"In ralph-git's clone: pipx install --force '.[{extra}]' (or uv tool install), "
            "or for ralph.sh: scripts/setup requirements-dev.lock",
        )


@contextmanager
def _local(jobs: int) -> Iterator[Executor]:
    executor = ThreadPoolExecutor(jobs)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    with _connect(address) as client:
        yield client.get_executor(pure=False)  # or Dask would merge equal calls into one


def _connect(address: str) -> "Client":
    require_extra("distributed", "distributed")
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # a lost link gives tracebacks
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RalphError(
            f"no Dask scheduler answers at {address}: {error}",
            "Start one with `dask scheduler`, or work here: --scheduler none",
        ) from None
