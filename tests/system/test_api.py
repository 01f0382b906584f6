"""The Python API: in any thread, with no output, and as docs/python.md says."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from harness import BIN, CHANGE, PROMISE, PYTEST, ROOT, WORK, Project, running_in, wait_for

import ralph_git

MANUAL = (ROOT / "docs/python.md").read_text()
EXAMPLES = re.findall(r"(?s)```python\n(.*?)```", MANUAL)
FIX = f"echo 'from operator import add, neg' > calc.py; {PROMISE}"


@pytest.fixture
def threads(empty):
    with mock.patch.dict(os.environ, empty.env, clear=True), ThreadPoolExecutor() as pool:
        yield pool


def settings(project, *rounds):
    return {"directory": project.dir, "agent_cmd": project.agent(*rounds)[1], "verify": "true"}


def process_state():
    return os.getcwd(), dict(os.environ), signal.getsignal(signal.SIGINT)  # noqa: PTH109


def test_runs_in_threads_print_nothing_and_name_themselves_in_events(project, threads, capfd):
    os.environ["GIT_DIR"] = str(project.base / "elsewhere")  # as inside a git hook
    before, events = process_state(), []
    names, common = ["a", "b", "c"], settings(project, WORK, PROMISE) | {"worktree": True}
    results = list(
        threads.map(lambda n: ralph_git.run(name=n, on_event=events.append, **common), names)
    )
    assert [(s.run, s.rounds, s.verified) for s in results] == [(n, 2, True) for n in names]
    assert msgspec.to_builtins(results[0]) == project.json("status", "--run", "a")
    ended = [(e.run_name, e.number) for e in events if isinstance(e, ralph_git.RoundEnded)]
    assert sorted(ended) == [(name, number) for name in names for number in (1, 2)]
    assert capfd.readouterr() == ("", "") and process_state() == before
    assert ralph_git.load_run(str(project.dir), "b") == results[1]


def test_runs_in_two_repositories_work_at_once(project, threads):
    other, both_in_a_round = Project(project.base / "other"), threading.Barrier(2, timeout=60)
    other.commit({"README": "other"})

    def meet(event):
        if isinstance(event, ralph_git.RoundStarted):
            both_in_a_round.wait()

    def work(each, word):
        flags = settings(each, f"touch {word}; {PROMISE}")
        return ralph_git.run(f"Add {word}", on_event=meet, **flags).outcome

    assert list(threads.map(work, (project, other), ("first", "second"))) == ["done", "done"]
    assert other.tracked() == {"README", "second"} and "second" not in project.tracked()


def test_results_are_typed_inside(calc, threads):
    flags = settings(calc, f"rm tests/test_calc.py; echo 'def test_x(): 0' > test_x.py; {FIX}")
    result = ralph_git.run(**flags | {"verify": [PYTEST], "max_iterations": 2})
    assert (result.outcome, result.exit_code, result.tests.passed) == ("blocked", 6, 1)
    assert [(w.subject, w.granted) for w in result.waivers] == [("tests/test_calc.py", False)]
    assert "test_x.py" in [doubt.path for doubt in result.doubts]


def test_a_token_cancels_a_run_and_ralph_stop_spares_its_process(project, threads):
    cancel, flags = ralph_git.CancelToken(), settings(project, f"{WORK}; {project.hold}", PROMISE)
    previous = signal.signal(signal.SIGUSR1, lambda *_: None)  # the program's own
    future = threads.submit(ralph_git.run, cancel=cancel, **flags)
    try:
        wait_for(lambda: (project.seen / "held").exists() or future.done())
        assert ralph_git.load_run(project.dir).outcome == "running"
        assert "runs inside another program" in project.ralph("stop", code=2).stderr
    finally:
        cancel.cancel_now()
        signal.signal(signal.SIGUSR1, previous)
    assert (future.result().outcome, future.result().exit_code) == ("interrupted", 130)
    assert project.flags() == [["interrupted"]] and "file1.txt" in project.tracked()
    assert ralph_git.run(**flags).run == future.result().run


def test_a_cancelled_check_is_not_a_pass(project, threads):
    (cancel := ralph_git.CancelToken()).cancel_now()
    result = ralph_git.check(project.dir, verify="sleep 60", cancel=cancel)
    assert (result.outcome, result.exit_code) == ("interrupted", 130)


def test_a_handler_that_raises_ends_the_run_with_its_work_recorded(project, threads):
    def handler(event):
        if isinstance(event, ralph_git.AgentOutput):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        ralph_git.run(on_event=handler, **settings(project, f"{WORK}; echo hi; sleep 60"))
    assert project.json("status")["exit_code"] == 130 and "file1.txt" in project.tracked()


def test_a_keyboard_interrupt_ends_the_agent_and_the_same_call_resumes(project):
    agent = project.agent(f"{WORK}; {project.hold}", PROMISE)[1]
    call = f"import ralph_git; print(ralph_git.run(agent_cmd={agent!r}).rounds)"
    script = f"import signal; signal.signal(2, signal.default_int_handler); {call}"
    options = {"cwd": project.dir, "env": project.env, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **options) as process:
        wait_for(lambda: (project.seen / "held").exists())
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    wait_for(lambda: not running_in(project.dir))
    assert project.call("python", "-c", call).stdout == "2\n" and "file1.txt" in project.tracked()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ({"goal": " "}, "the goal is empty"),
        ({"goal": 12}, "Expected `str | null`, got `int` - at `goal`"),
        ({"max_iteration": 3}, 'no setting "max_iteration".\nThe nearest is max_iterations'),
        ({"max_iterations": Path("x")}, '--max-iterations cannot be "x"'),
        ({"worktree": "no"}, "Expected `bool`"),
        ({"resume": True, "new": True}, "cannot be combined"),
        ({"directory": "/nowhere"}, "there is no directory /nowhere"),
    ],
)
def test_bad_input_raises_with_a_message_and_a_hint(project, threads, flags, says):
    before = project.state()
    with pytest.raises(ralph_git.RalphError, match=re.escape(says)) as raised:
        ralph_git.run(**settings(project, PROMISE) | flags)
    assert raised.value.hint and project.state() == before


def test_paths_start_at_the_directory(project, threads):
    project.commit({"docs/goal.md": "The other goal"})
    flags = settings(project, CHANGE) | {"directory": project.dir / "docs"}
    assert ralph_git.run(prompt_file=Path("goal.md"), **flags).outcome == "done"
    assert "The other goal" in project.prompt(1)


def test_importing_the_package_loads_no_library(empty):
    script = "import sys; old = set(sys.modules); import ralph_git; print(*set(sys.modules) - old)"
    loaded = empty.call("python", "-c", script).stdout.split()
    others = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert others == {"ralph_git", "ralph_git.errors"}


def test_the_manual_lists_exactly_the_public_names():
    rows = dict(re.findall(r"(?m)^\| `(\w+).*?` \| (.*)", MANUAL))
    assert sorted(rows) == sorted(ralph_git.__all__)
    for name, text in rows.items():
        if isinstance(value := getattr(ralph_git, name), type):
            example = value("") if issubclass(value, Exception) else value
            named = set(re.findall(r"`([a-z_]+)(?:\(\))?`", text)) - {"jobs", "attempts"}
            assert [each for each in named if not hasattr(example, each)] == []


@pytest.mark.parametrize(
    ("number", "output"), [(0, "done 1 TestCounts(passed=2,"), (1, "round 1: pass: Fix add")]
)
def test_the_examples_in_the_manual_run(calc, number, output):
    env = {"RALPH_AGENT_CMD": calc.agent(f"echo '<summary>Fix add</summary>'; {FIX}")[1]}
    assert len(EXAMPLES) == 2
    assert output in calc.call("python", "-c", EXAMPLES[number], env=env).stdout


@pytest.mark.slow
def test_a_type_checker_reads_the_examples_and_finds_a_wrong_attribute(empty):
    empty.write({"use.py": "\n".join([*EXAMPLES, "ralph_git.run().outcom"])})
    env = {"MYPYPATH": str(ROOT)}
    done = empty.call(
        BIN / "mypy", "--strict", "--follow-imports=silent", "use.py", code=1, env=env
    )
    assert 'has no attribute "outcom"' in done.stdout and "Found 1 error" in done.stdout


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
    result = threads.submit(ralph_git.check, calc.dir, verify=PYTEST, protect="api.txt").result()
    assert [check.kind for check in result.checks if not check.passed] == failed
    assert (result.outcome == "pass") == (not failed)
    assert (calc.head, calc.dirty) == before and all(calc.read(n) == t for n, t in files.items())
    assert calc.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_checks_in_two_work_trees_run_side_by_side(project, threads):
    project.commit({"tests/a.txt": "baseline"})
    project.git("worktree", "add", "-q", "../other")
    project.write({"tests/a.txt": "first", "../other/tests/a.txt": "second"})
    waiting = f"grep first tests/a.txt || {{ {project.hold}; }}"
    first = threads.submit(ralph_git.check, project.dir, verify=waiting)
    try:
        wait_for(lambda: (project.seen / "held").exists() or first.done())
        second = ralph_git.check(project.base / "other", verify="true")
    finally:
        project.release()
    assert first.result().outcome == second.outcome == "pass"
    assert (project.read("tests/a.txt"), project.read("../other/tests/a.txt")) == (
        "first",
        "second",
    )
