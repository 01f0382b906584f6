"""A process that runs tasks, one at a time, each in a new temporary repository."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import trees
from ralph_git.git.pack import unpack_tree
from ralph_git.git.repo import Repo
from ralph_git.history import archives, runs
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.cancel import CancelToken
from ralph_git.model.record import Record
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.runner.runner import Callbacks, run_task


class WorkerRequest(Record, frozen=True):
    task: Task  # `base` is a tree in the pack, and `directory` is relative to its top
    pack: bytes
    collect: str = ""  # a folder whose files are sent back


class WorkerResult(Record, frozen=True):
    run: Run | None = None  # None if it could not start
    message: str = ""  # the agent's final message in the last round
    files: dict[str, bytes] = {}  # from the `collect` folder of the last commit
    error: str = ""  # why there is no run
    is_refused: bool = False  # the error is about the task, not about git or the disk


_thread = threading.local()


def execute(request: WorkerRequest) -> WorkerResult:
    """Run a task in the calling thread's worker process, which ends when this process does."""
    process = getattr(_thread, "process", None)
    if not process or process.poll() is not None:
        argv, pipe = [sys.executable, "-P", "-m", __spec__.name], subprocess.PIPE
        process = _thread.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, cwd="/")
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(msgspec.json.encode(request) + b"\n")
        process.stdin.flush()
    if not (line := process.stdout.readline()):
        return WorkerResult(error=f"it died with status {process.wait()}")
    return msgspec.json.decode(line, type=WorkerResult)


def _run(request: WorkerRequest, directory: Path, cancel: CancelToken) -> WorkerResult:
    task = request.task
    repo = unpack_tree(directory, request.pack, task.base)
    (project := repo.top / task.directory).mkdir(parents=True, exist_ok=True)
    task = structs.replace(task, directory=str(project), base="")
    summary = run_task(task, EventBus(), cancel, Callbacks())
    if not summary.run:
        return WorkerResult(error=summary.reason or summary.outcome)
    run = runs.load(repo, summary.run)
    return WorkerResult(run, _last_message(repo, run), _collect(repo, run, request.collect))


def _last_message(repo: Repo, run: Run) -> str:
    with archives.open_file(RunFiles(repo.home, run.name), len(run.rounds), MESSAGE) as stream:
        return stream.read().decode(errors="replace") if stream else ""


def _collect(repo: Repo, run: Run, folder: str) -> dict[str, bytes]:
    tree = repo.tree_of(run.tip)
    paths = [path for path in trees.paths(repo, tree) if path.startswith(folder)] if folder else []
    return {path.removeprefix(folder): trees.read(repo, tree, path) for path in paths}


def _serve(request: WorkerRequest, cancel: CancelToken) -> WorkerResult:
    with tempfile.TemporaryDirectory(prefix="ralph-worker-", ignore_cleanup_errors=True) as folder:
        try:
            return _run(request, Path(folder).resolve(), cancel)
        except (RalphError, StorageError, OSError) as error:
            return WorkerResult(error=str(error), is_refused=isinstance(error, RalphError))


def _terminate_when_input_closes() -> None:
    poll = select.poll()
    poll.register(sys.stdin, select.POLLHUP)
    poll.poll()
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # between tasks, exit without a traceback
    threading.Thread(target=_terminate_when_input_closes, daemon=True).start()
    for line in sys.stdin.buffer:
        with cancel_on_signals() as cancel:
            result = _serve(msgspec.json.decode(line, type=WorkerRequest), cancel)
        if cancel.signal:
            sys.exit(128 + cancel.signal)
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
