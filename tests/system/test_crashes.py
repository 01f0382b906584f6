"""SIGKILL at random moments, and a full disk. For more kills: scripts/test -k kill --kills 200"""

import os
import random
import re
import shlex
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest
from harness import BIN, PROMISE, Project, needs_bubblewrap, running_in, wait_for

KILLS_IN_A_REPOSITORY = 6
# Every round edits a test and promises, so each has checks, a swap and, every other, a checkpoint.
AGENT = """name="$RALPH_RUN-$RALPH_ROUND-$$"
echo "work $name." > "work-$name" && echo "work $name." >> "{seen}/written"
echo "$name" >> tests/a.txt
echo "<decision>- constraint: $name</decision>"; echo '<promise>DONE</promise>'"""


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        repositories = -(-metafunc.config.getoption("--kills") // KILLS_IN_A_REPOSITORY)
        metafunc.parametrize("seed", range(repositories))


def flags(project):
    agent = project.agent(AGENT.format(seen=project.seen))
    return [*agent, "--verify", "test -e tests/a.txt", "--checkpoint-interval", 2, "-n", 10_000]


def assert_nothing_is_lost(project):
    assert not re.search("error|missing|broken", project.call("git", "fsck", "--strict").text)
    noted = project.git("notes", "--ref", "ralph", "list").split()
    marks = "--format=%(trailers:key=Ralph-Run,key=Ralph-Round,separator=%x20)"
    seen = Counter(line for line in project.git("log", "--all", marks).splitlines() if line)
    assert set(seen.values()) == {1}
    for run in project.json("runs"):
        log = project.log("--run", run["run"])
        assert [round["round"] for round in log] == list(range(1, len(log) + 1))
        assert all(round["commit"] in noted for round in log)
    kept, written = project.reachable(), (project.seen / "written").read_text().splitlines()
    assert written and [line for line in written if line not in kept] == []
    assert not project.dirty


def kill_during(project, arguments, rng, within):
    """Once the command is past Python's start-up, which has nothing to lose."""
    stamp = project.dir / ".git/ralph"
    before = stamp.exists() and stamp.stat().st_mtime_ns
    process = project.start(*arguments)
    wait_for(
        lambda: (
            process.poll() is not None or (stamp.exists() and stamp.stat().st_mtime_ns != before)
        )
    )
    time.sleep(rng.uniform(0, within))
    # The loop alone, or with its agent, checks and git, as the end of a container would.
    victims = running_in(project.dir) if rng.random() < 0.5 else []
    for pid in (process.pid, *(victim.pid for victim in victims)):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    code, output = process.wait(), process.stdout.read()
    assert code in (0, 6, -9) or "no checkpoint" in output or "no rollback" in output, output
    wait_for(lambda: not running_in(project.dir))
    return code == -9  # or it had ended by itself


def test_kills_at_random_moments_lose_nothing(project, seed):
    rng = random.Random(seed)
    project.commit({"tests/a.txt": "first\n"})
    # The baseline tests never pass, so each run swaps twice and then ends blocked.
    command = ["run", *flags(project), "--verify", "grep -q - tests/a.txt", "--min-iterations", 3]
    kills = 0
    while kills < KILLS_IN_A_REPOSITORY:
        if rng.random() < 0.3 and project.git("tag"):
            kills += kill_during(
                project, ["rollback", *rng.choice([[], [0], ["--undo"]])], rng, 0.08
            )
        else:
            kills += kill_during(project, command, rng, 0.45)
    project.ralph(*command, code=6)
    assert_nothing_is_lost(project)


@needs_bubblewrap
@pytest.mark.parametrize("kilobytes", [24, 100, 180, 256, 260, 264])
def test_a_full_disk_loses_nothing(tmp_path, kilobytes):
    """A small tmpfs holds the repository until it is full, and then gets more room."""
    outer = Project(tmp_path, "small", init=False)
    run = shlex.join(map(str, [BIN / "ralph", "run", *flags(outer), "--min-iterations"]))
    script = f"""
        git init -q -b main; mkdir tests; echo a > tests/a.txt; echo Goal > PROMPT.md
        git add .; git commit -qm first
        free=$(df -k . | awk 'NR == 2 {{print $4}}')
        head -c $(((free - {kilobytes}) * 1024)) /dev/zero > .git/ballast
        {run} 99 || echo "exit $?"
        rm .git/ballast
        {run} 9
        cp -a . ../copy"""
    small = ["bwrap", "--dev-bind", "/", "/", "--size", 8_000_000, "--tmpfs", outer.dir]
    done = outer.call(*small, "--chdir", outer.dir, "sh", "-ec", script)
    assert "exit 74" in done.stdout and "Traceback" not in done.text
    assert_nothing_is_lost(Project(tmp_path, "copy", init=False))


@needs_bubblewrap
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("ending", ["exit 1", "true"])
def test_a_full_disk_under_the_work_trees_ends_the_run_and_its_work_is_resumed(
    project, jobs, ending
):
    project.commit({"PRD.md": "- [ ] a\n"})
    (state := project.base / "state").mkdir()
    first = f"echo kept > kept; cat /dev/zero > {state}/ballast; {ending}"
    then = f"test -s kept && touch more && sed -i 's/ ]/x]/' PRD.md && {PROMISE}"
    agent = project.agent(f"if [ -e {project.seen}/freed ]; then {then}; else {first}; fi")
    run = shlex.join(map(str, [BIN / "ralph", "run", *agent, "-j", jobs, "--verify", "true"]))
    script = f'{run} || echo "exit $?"; rm {state}/ballast; touch {project.seen}/freed; {run}'
    small = ["bwrap", "--dev-bind", "/", "/", "--size", 4_000_000, "--tmpfs", state]
    done = project.call(*small, "sh", "-ec", script, env={"XDG_STATE_HOME": str(state)})
    assert "exit 74" in done.stdout and "Traceback" not in done.text, done.text
    assert project.read("kept") == "kept\n"
