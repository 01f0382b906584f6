"""Where workers run: on this machine, or on a Dask cluster."""

import importlib.util
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

from ralph_git.errors import RalphError


def open_executor(jobs: int, scheduler: str) -> AbstractContextManager[Executor]:
    """Return an executor for `worker.execute`. Each of its threads gets a worker process."""
    return _dask(scheduler) if scheduler else _local(jobs)


def require_extra(module: str, extra: str) -> None:
    if not importlib.util.find_spec(module):
        raise RalphError(
            f"this needs the package {module}, which is an optional extra.",
            f"In ralph-git's clone: pipx install --force '.[{extra}]' (or uv tool install), "
            f"or for ralph.sh: .venv/bin/pip install '{module}' -c requirements-dev.lock",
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
    require_extra("distributed", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise RalphError(
            f"no Dask scheduler answers at {address}: {error}", "Start one: dask scheduler"
        ) from None
    with client:
        yield client.get_executor(pure=False)  # or Dask would merge equal calls into one
