"""One run of the real loop in a fresh repository, as a process of its own.

A Spec and a Result are plain data, so a thread and a Dask worker can both call `execute`.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from ralph_git import interrupt, stop
from ralph_git.errors import Refusal, StorageError
from ralph_git.events import Audience
from ralph_git.gate.commands import Cut
from ralph_git.history import archives, experiments, trees
from ralph_git.history.files import MESSAGE
from ralph_git.job import Job
from ralph_git.loop import run_loop
from ralph_git.rounds import Record, Usage
from ralph_git.start.begin import begin
from ralph_git.start.request import Project, Request
from ralph_git.templates import render

# "round" works on a task, "probe" only asks its gate, and the others are one session's question.
Role = Literal["round", "probe", "reflect", "propose", "build"]
BUILT = "skill/"  # where the builder writes


class Spec(Record, frozen=True):
    role: Role
    goal: str
    settings: dict[str, Any]
    tree: str
    directory: str = ""
    packed: bytes = b""


class Result(Record, frozen=True):
    verified: bool = False
    rounds: int = 0
    usage: Usage = Usage()
    feedback: str = ""  # the checks' output and the rounds' reflections
    message: str = ""
    files: dict[str, bytes] = msgspec.field(default_factory=dict)
    is_cut: bool = False  # by the share of the search's budget that it was given
    is_refused: bool = False
    error: str = ""  # it says nothing of the candidate, so it is never a score


def execute(spec: bytes) -> bytes:
    """The child ends when its input closes, and so when this process dies."""
    command = [sys.executable, "-P", "-m", __spec__.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as child:
        assert child.stdin and child.stdout
        child.stdin.write(spec + b"\n")
        child.stdin.flush()
        result = child.stdout.read()
    return result or msgspec.json.encode(Result(error=f"it died with status {child.returncode}"))


def _run(spec: Spec, directory: Path, interrupted: interrupt.Interrupt) -> Result:
    repo = experiments.unpack(directory, spec.packed, spec.tree)
    project = Project(repo, repo.top / spec.directory)
    request = Request(spec.goal, spec.settings, name="rollout", needs_setup=True)
    with begin(project, request, interrupted, Audience()) as job:
        if spec.role == "probe":
            reports = (check.report for check in job.run.verdict.failures)
            return Result(verified=job.run.verdict.verified, feedback="\n".join(reports))
        run_loop(replace(job, role=spec.role))
        return _result(job, spec.role)


def _result(job: Job, role: Role) -> Result:
    run = job.run
    is_cut = not run.done and bool(stop.overspent(run.settings, run.usage, 0))
    result = Result(run.verified, len(run.rounds), run.usage, is_cut=is_cut)
    fault = run.rounds[-1].fault if run.rounds else None
    has_failed = fault and fault.kind in ("failed", "transient", "interrupted")
    if run.end and not (run.done or is_cut) and (has_failed or run.end.outcome in _NO_SCORE):
        return msgspec.structs.replace(
            result, error=run.end.reason or (fault.words if fault else run.end.outcome)
        )
    if role == "round":
        return msgspec.structs.replace(result, feedback=render("evolve/trajectory.md.j2", run=run))
    return msgspec.structs.replace(result, message=_message(job), files=_built(job))


_NO_SCORE = ("agent-error", "budget", "interrupted")


def _message(job: Job) -> str:
    with archives.open_file(job.history.files, 1, MESSAGE) as stream:
        said = stream.read().decode(errors="replace") if stream else ""
    return said.replace(job.run.start.goal, "")


def _built(job: Job) -> dict[str, bytes]:
    repo, tree = job.history.repo, job.history.repo.tree_of(job.run.tip)
    paths = (path for path in trees.paths(repo, tree) if path.startswith(BUILT))
    return {p.removeprefix(BUILT): trees.read(repo, tree, p) for p in paths}


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    spec = msgspec.json.decode(sys.stdin.buffer.readline(), type=Spec)
    with (
        interrupt.catching() as interrupted,
        tempfile.TemporaryDirectory(prefix="ralph-rollout-", ignore_cleanup_errors=True) as place,
    ):
        threading.Thread(target=_end_with_the_caller, daemon=True).start()
        try:
            result = _run(spec, Path(place).resolve(), interrupted)
        except Refusal as refusal:
            result = Result(error=str(refusal))
            if spec.role == "probe":  # a commit may be older than its project's tests
                result = Result(feedback=str(refusal), is_refused=True)
        except (StorageError, OSError, Cut) as error:
            result = Result(error=error.fault.words if isinstance(error, Cut) else str(error))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.buffer.write(msgspec.json.encode(result))


if __name__ == "__main__":
    main()
