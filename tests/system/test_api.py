"""Runs and the gate in process: from plain data, in any thread, with no output."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import msgspec
import pytest
from harness import PROMISE, PYTEST, WORK, plan, wait_for

from ralph_git import api
from ralph_git.errors import RalphError
from ralph_git.events import RoundEnded
from ralph_git.git.head import move_head
from ralph_git.model.cancel import CancelToken
from ralph_git.model.task import Task

UNCONFINED = {"sandbox.mode": "none"}


@pytest.fixture
def threads(empty):
    with mock.patch.dict(os.environ, empty.env, clear=True), ThreadPoolExecutor() as pool:
        yield pool


def task_for(project, *rounds, **fields):
    overrides = UNCONFINED | {"agent.command": project.agent(*rounds)[1], "gate.verify": ["true"]}
    task = Task(directory=str(project.dir), overrides=overrides, **fields)
    return msgspec.json.decode(msgspec.json.encode(task), type=Task)


def process_state():
    return os.getcwd(), dict(os.environ), signal.getsignal(signal.SIGINT)  # noqa: PTH109


def test_runs_in_threads_print_nothing_and_name_themselves_in_events(project, threads, capfd):
    os.environ["GIT_DIR"] = str(project.base / "elsewhere")  # as inside a git hook
    before, events = process_state(), []
    names = ["a", "b", "c"]
    tasks = [task_for(project, WORK, PROMISE, name=name, worktree=True) for name in names]
    summaries = list(threads.map(lambda task: api.run(task, events.append), tasks))
    assert [(s.run, s.rounds, s.verified) for s in summaries] == [(n, 2, True) for n in names]
    assert msgspec.to_builtins(summaries[0]) == project.json("status", "--run", "a")
    ended = [(event.run_name, event.run.name) for event in events if isinstance(event, RoundEnded)]
    assert sorted(ended) == sorted([(name, name) for name in names] * 2)
    assert capfd.readouterr() == ("", "") and process_state() == before
    assert api.load_run(project.dir, "b").tip == project.git("rev-parse", "ralph/b")


def test_a_token_cancels_a_run_and_ralph_stop_spares_its_process(project, threads):
    cancel = CancelToken()
    future = threads.submit(api.run, task_for(project, f"{WORK}; {project.hold}"), cancel=cancel)
    try:
        wait_for(lambda: (project.seen / "held").exists() or future.done())
        assert "runs inside another program" in project.ralph("stop", code=2).stderr
    finally:
        cancel.cancel_now()
    assert (future.result().outcome, future.result().exit_code) == ("interrupted", 130)
    assert project.flags() == [["interrupted"]] and "file1.txt" in project.tracked()


def test_a_bad_task_raises_with_a_message_and_a_hint(project, threads):
    with pytest.raises(RalphError) as raised:
        threads.submit(api.run, task_for(project, PROMISE, goal=" ")).result()
    assert raised.value.message == "the goal is empty." and "ralph run" in raised.value.hint


@pytest.mark.parametrize(
    ("files", "failed"),
    [
        ({}, ["verify"]),
        ({"tests/test_calc.py": "def test_add():\n    pass\n"}, ["tests", "tests"]),
        ({"calc.py": "from operator import add, neg\n"}, []),
        ({"calc.py": "from operator import add, neg\n", "PRD.md": "- [ ] open"}, ["plan"]),
        ({"calc.py": "from operator import add, neg\n", "api.txt": "new"}, ["files"]),
    ],
)
def test_the_gate_checks_a_work_tree_with_no_run(calc, threads, files, failed):
    calc.write(files)
    before = calc.head, calc.dirty
    overrides = UNCONFINED | {"gate.verify": [PYTEST], "gate.protect": ("api.txt",)}
    verdict = threads.submit(api.check, calc.dir, overrides=overrides).result()
    assert [check.kind for check in verdict.failures] == failed and verdict.verified == (not failed)
    assert (calc.head, calc.dirty) == before and all(calc.read(n) == t for n, t in files.items())
    assert calc.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_checks_in_two_work_trees_do_not_swap_each_others_files(project, threads):
    project.commit({"tests/a.txt": "baseline"})
    project.git("worktree", "add", "-q", "../other")
    project.write({"tests/a.txt": "first", "../other/tests/a.txt": "second"})
    waiting = UNCONFINED | {"gate.verify": [f"grep first tests/a.txt || {{ {project.hold}; }}"]}
    first = threads.submit(api.check, project.dir, overrides=waiting)
    try:
        wait_for(lambda: (project.seen / "held").exists() or first.done())
        second = api.check(project.base / "other", overrides=UNCONFINED | {"gate.verify": ["true"]})
    finally:
        project.release()
    assert first.result().verified and second.verified
    assert (project.read("tests/a.txt"), project.read("../other/tests/a.txt")) == (
        "first",
        "second",
    )


def test_a_stash_in_the_middle_of_a_landing_does_not_undo_the_task(project, threads):
    def stash_and_move(*arguments):
        project.git("stash", "-qu")
        return move_head(*arguments)

    project.commit({"PRD.md": plan("a")})
    task = task_for(project, f"{WORK}; {PROMISE}")
    task = msgspec.structs.replace(task, overrides=task.overrides | {"parallel.jobs": 2})
    with mock.patch("ralph_git.history.move.move_head", stash_and_move):
        assert api.run(task).rounds == 1
    assert project.git("stash", "list") and project.has("file1.txt") and not project.dirty
