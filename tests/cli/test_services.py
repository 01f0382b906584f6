"""--service: a server for the agent and for the checks, on the code that each has."""

import socket

import pytest
from harness import CHANGE, PROMISE, WORK, needs_bubblewrap, plan, running_in, wait_for


@pytest.fixture
def served(project):
    """The flags for a server, and for a check that needs it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    project.commit(
        {
            "serve.py": "import os, socket\n"
            "os.makedirs('data', exist_ok=True); open('data/pid', 'w').write(str(os.getpid()))\n"
            f"server = socket.create_server(('127.0.0.1', {port}))\n"
            "while True: server.accept()\n",
        }
    )
    check = f"bash -c ': < /dev/tcp/127.0.0.1/{port}'"
    return "--service", "python -S serve.py", "--verify", check


KILL = 'kill -9 "$(cat data/pid)"; sleep 0.2'


@needs_bubblewrap
def test_a_service_runs_for_agent_and_checks_and_ends_with_the_run(project, served):
    agent = f"{served[3]} && touch data/work && {PROMISE}"
    flags = ("--sandbox", "bwrap", "--worktree", "-n", 1, "--agent-cmd", agent)
    project.ralph("run", *served, *flags)
    assert not running_in(project.home)
    project.commit({"app.txt": "two"})
    project.ralph("apply")
    assert project.tracked() & {"data/pid", "data/work"} == {"data/work"} and not running_in(
        project.home
    )


def test_a_service_that_dies_is_restarted_and_no_check_fails_for_it(project, served):
    text = project.run([f"{WORK}; {KILL}", f"{served[3]} && {CHANGE}"], *served, "-n", 2).stdout
    assert "FAIL" not in text and "data/pid" not in project.tracked()


@pytest.mark.parametrize("where", [[], ["--worktree"], ["--in-checkout"]])
def test_the_checks_reach_a_service_that_runs_the_commits_code(project, served, where):
    work = f"sed -i 's/server.accept()/server.accept()[0].send(b\"new\")/' serve.py; {PROMISE}"
    check = served[3].replace(": <", "timeout 1 head -c 3 <") + " | grep -q new"
    project.run([work], *served[:3], check, *where, "-n", 1)


def test_a_service_that_stays_down_ends_the_run_and_is_named_as_the_cause(project, served):
    text = project.run(
        [f"echo 'raise SystemExit(\"no space\")' > serve.py; {KILL}", WORK], *served, code=6
    ).stdout
    assert "could not be checked: the service" in project.prompt(2)
    assert (
        "blocked after 2 iterations: the service `python -S serve.py` died (exit 1: no space)"
        in text
    )
    assert "FAIL" not in text and "ralph feedback" not in text
    project.refused(
        "run", *served, "--agent-cmd", "true", says=["died (exit 1: no space)", "foreground"]
    )


def test_the_error_of_a_service_is_named_even_if_much_follows_it(project):
    service = ["--service", "echo Error: port taken; seq 9; exit 1"]
    project.refused("run", *service, "--agent-cmd", "true", says="Error: port taken / 7 / 8 / 9")


@pytest.mark.parametrize("held", ["agent", "kept agent", "check"])
def test_a_killed_run_leaves_no_temporary_directory(project, held):
    project.env["TMPDIR"] = str(temporary := project.base / "tmp")
    temporary.mkdir()
    flags = {"agent": [], "kept agent": ["--session", "keep"], "check": ["--verify", project.hold]}
    process = project.start_held([project.hold], *flags[held])
    assert list(temporary.iterdir())
    process.kill()
    wait_for(lambda: not list(temporary.iterdir()))


def test_a_service_does_not_outlive_a_killed_run(project, served):
    project.start_held([project.hold], *served).kill()
    wait_for(lambda: not running_in(project.base))


def test_each_slot_has_its_port_to_itself(project, served):
    project.sh("sed -i \"s/1', /1', int(os.environ['RALPH_SLOT']) - 1 + /\" serve.py")
    project.commit({"PRD.md": plan("a")})
    assert "died" not in project.run([CHANGE], *served, "-j", 2).stdout
