"""A job's worker on a Dask cluster. Its calls to the link travel through two Dask queues."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, cast
from uuid import uuid4

from distributed import Client, Queue, get_client, get_worker

from ralph_git.model.cancel import CANCELLED, Cancelled
from ralph_git.model.journal import End
from ralph_git.workers import job
from ralph_git.workers.link import ClusterError, Link

_POLL_INTERVAL = 0.1  # seconds
_SILENCE = 3.0  # seconds without a heartbeat, after which no worker is taken to have the job
_MAX_WITHOUT_WORKERS = 600.0  # seconds
_GONE = ConnectionError("the run no longer listens to this worker")


def work_on_cluster(client: Client, link: Link) -> End | None:
    """Have a worker do the link's work. If that is lost, Dask gives the work to another."""
    try:
        with closing(Queue(client=client)) as requests:
            return _submit_and_serve(client, _LinkServer(client, link, requests), requests)
    except Cancelled:
        return None
    except Exception:
        time.sleep(_POLL_INTERVAL)  # for the client to notice
        if client.status == "running":
            raise
        raise ClusterError("the connection to the Dask scheduler was lost.") from None


def _submit_and_serve(client: Client, server: "_LinkServer", requests: Queue) -> End | None:
    future = client.submit(_work, requests.name, pure=False)
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(server.serve)
        try:
            while not (future.done() or serving.done()):
                time.sleep(_POLL_INTERVAL)
                server.raise_if_given_up()
            return serving.result() if serving.done() else future.result()
        finally:
            requests.put(b"")
            future.cancel()


class _LinkServer:
    def __init__(self, client: Client, link: Link, requests: Queue) -> None:
        self._client, self._link, self._requests = client, link, requests
        self._last_call = self._had_workers = time.monotonic()

    def serve(self) -> None:
        """Answer calls until an empty one. Only the latest worker to ask for the work is heard."""
        current, replies = "", dict[str, Queue]()
        while data := self._requests.get():
            sender, method, arguments = pickle.loads(data)
            current = sender if method == "assignment" else current
            self._last_call = time.monotonic()
            try:
                reply = getattr(self._link, method)(*arguments) if sender == current else _GONE
            except Exception as error:  # the worker raises it, as it would here
                reply = error
            if sender not in replies:
                replies[sender] = Queue(sender, self._client)
            replies[sender].put(pickle.dumps(reply))
        for queue in replies.values():
            queue.close()

    def raise_if_given_up(self) -> None:
        """Raise ClusterError if no worker has the job, and none is to take it any more."""
        now = time.monotonic()
        if now - self._last_call < _SILENCE:
            return
        if now - self._had_workers > _SILENCE and self._client.nthreads():
            self._had_workers = now
        if now - max(self._had_workers, self._last_call) > _MAX_WITHOUT_WORKERS:
            raise ClusterError("the cluster has had no worker for ten minutes.")
        cancel = self._link.heartbeat([]).cancel
        if cancel.immediate:
            raise Cancelled(CANCELLED)
        if cancel.signal or cancel.spent:
            raise ClusterError("no worker had taken a job when the run had to stop.")


def _work(requests: str) -> End | None:
    with closing(_RemoteLink(requests)) as link:
        return job.work(cast(Link, link))


class _RemoteLink:
    def __init__(self, requests: str) -> None:
        client, self._worker = get_client(), get_worker()
        self._key, self._lock = self._worker.get_current_task(), threading.Lock()
        self._requests, self._replies = Queue(requests, client), Queue(f"ralph-{uuid4()}", client)
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def close(self) -> None:
        self._closed.set()
        self._requests.close()
        self._replies.close()

    def _call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            if self._closed.is_set():
                raise _GONE
            self._requests.put(pickle.dumps((self._replies.name, method, arguments)))
            if isinstance(reply := pickle.loads(self._replies.get()), Exception):
                raise reply
            return reply

    def _watch(self) -> None:
        """Fail all calls once Dask has cancelled the task, as it does if the run is killed."""
        while not self._closed.wait(_POLL_INTERVAL):
            task = self._worker.state.tasks.get(self._key)
            if not task or task.state != "executing":
                self._closed.set()
                self._replies.put(pickle.dumps(_GONE))
