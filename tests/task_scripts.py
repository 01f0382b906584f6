"""Scripts for agents that work side by side, and what must hold of the run afterwards."""

import tempfile

from harness import PROMISE

SEEN = '"$HOME/../seen"'
FINISH = f'echo "$RALPH_TASK" > "$RALPH_TASK.txt"; {PROMISE}'


def by_task(otherwise=FINISH, key="$RALPH_TASK", **scripts):
    """One script for all rounds. A task with a list of scripts runs the next in each session."""

    def case(name, sessions):
        *first, last = [sessions] if isinstance(sessions, str) else sessions
        cases = "".join(f"{n}) {script}\n;;\n" for n, script in enumerate(first, 1))
        return f"{name.strip('_')}) case $n in\n{cases}*) {last}\n;;\nesac;;\n"

    count = f'echo >> {SEEN}/"began-{key}"; n=$(($(wc -l < {SEEN}/"began-{key}")))'
    cases = "".join(case(*each) for each in scripts.items())
    return f'{count}\ncase "{key}" in\n{cases}*) {otherwise}\n;;\nesac'


def by_attempt(*scripts):
    return by_task(key="$RALPH_ATTEMPT", **{f"_{n}": each for n, each in enumerate(scripts, 1)})


def until(condition):
    return f"until {condition}; do sleep 0.05; done"


def until_begun(*tasks):
    return "; ".join(until(f"test -e {SEEN}/began-{task}") for task in tasks)


def until_landed(task):
    return until(f"git log --format=%s main | grep -qx 'Merge task: {task}'")


def until_state(task, state):
    """Wait until the journal says so. Its entries are the messages of commits."""
    entry = f'\'"title":"{task}".*"state":"{state}"\''
    return until(f"git log --format=%b --glob=refs/ralph/runs | grep -q {entry}")


def landed(project, branch="HEAD"):
    subjects = project.git("log", "--first-parent", "--reverse", "--format=%s", branch)
    lines = (line.partition("Merge task: ")[2] for line in subjects.splitlines())
    return list(filter(None, lines))


def states(project):
    return {job["task"] or job["attempt"]: job["state"] for job in project.json("status")["jobs"]}


def prompts_of(project, task):
    return [project.prompt(round["round"]) for round in project.log() if round["task"] == task]


def assert_each_commit_passes(project, check, since):
    commits = project.git("rev-list", "--first-parent", f"{since}..HEAD").split()
    assert commits
    with tempfile.TemporaryDirectory() as clone:
        project.git("clone", "-q", "--no-checkout", ".", clone)
        for commit in commits:
            project.git("checkout", "-q", commit, cwd=clone)
            project.sh(check, cwd=clone, env={"PYTHONDONTWRITEBYTECODE": "1"})


def assert_tidy(project):
    assert len(project.git("worktree", "list").splitlines()) == 1 and not project.dirty
    assert not project.git("for-each-ref", "refs/ralph/pins")
